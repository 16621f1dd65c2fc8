//! What a command is about, named as kubectl names it.

use std::fmt;

use serde_json::Value;

use super::{
    error::InputError,
    object::{items, text},
};
use crate::k8s::Collection;

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) kind: TypeName,
    /// `None` for all namespaces. A kind that has no namespaces ignores it.
    pub(crate) namespace: Option<String>,
    pub(crate) selection: Selection,
    /// The whole selection in words, if this is only one type of a category.
    pub(super) category: Option<String>,
}

#[derive(Clone)]
pub(crate) enum TypeName {
    /// As typed: `po`, `Deployment`, `widgets.example.com`, `jobs.v1.batch`, or a category such as `all`.
    Typed(String),
    /// From an object's `apiVersion` and `kind`.
    Declared { group: String, version: String, kind: String },
}

#[derive(Clone)]
pub(crate) enum Selection {
    Named(String),
    Matching(Filters),
}

#[derive(Clone, Default)]
pub(crate) struct Filters {
    pub(crate) labels: Option<String>,
    pub(crate) fields: Option<String>,
    pub(crate) node: Option<String>,
    /// Leaves out DaemonSet, static and finished pods.
    pub(crate) workloads: bool,
}

/// Splits `TYPE/NAME...`, `TYPE NAME...` or `TYPE,TYPE` into types and their names, if any.
pub(crate) fn parse(words: &[String]) -> Result<Vec<(&str, Option<&str>)>, InputError> {
    if words.iter().any(|word| word.contains('/')) {
        let pairs =
            words.iter().map(|word| word.split_once('/').ok_or_else(|| InputError::NoSlash(word.clone())));
        return pairs.map(|pair| pair.map(|(kind, name)| (kind, Some(name)))).collect();
    }
    Ok(match words {
        [] => Vec::new(),
        [kinds] => kinds.split(',').map(|kind| (kind, None)).collect(),
        [kinds, names @ ..] => {
            kinds.split(',').flat_map(|kind| names.iter().map(move |name| (kind, Some(&**name)))).collect()
        }
    })
}

/// Refuses what no namespace or node can be called.
pub(crate) fn check_dns_name(name: &str) -> Result<(), InputError> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c);
    let is_valid = name.starts_with(char::is_alphanumeric) && name.chars().all(allowed);
    if is_valid { Ok(()) } else { Err(InputError::DnsName(name.into())) }
}

pub(crate) fn is_pod(kind: &str) -> bool {
    matches!(kind.to_lowercase().trim_end_matches('.').trim_end_matches(".v1"), "po" | "pod" | "pods")
}

/// An object as messages name it: `pod/web-0 in shop`.
pub(crate) fn label(kind: &str, namespace: &str, name: &str) -> String {
    let place = if namespace.is_empty() { "" } else { " in " };
    format!("{}/{name}{place}{namespace}", kind.to_lowercase())
}

impl TypeName {
    /// Whether a cluster's lack of this type is more likely an uninstalled extension than a typo.
    /// The group of a custom resource always has a dot.
    pub(super) fn may_be_uninstalled(&self) -> bool {
        matches!(self, Self::Declared { group, .. } if group.contains('.'))
    }

    pub(super) fn short(&self) -> &str {
        let (Self::Typed(kind) | Self::Declared { kind, .. }) = self;
        kind
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Declared { group, kind, .. } if !group.is_empty() => write!(f, "{kind}.{group}"),
            _ => f.write_str(self.short()),
        }
    }
}

impl Target {
    /// Refuses what no type or object can be called, since it would count as gone at once.
    pub(crate) fn new(
        kind: TypeName,
        namespace: Option<String>,
        selection: Selection,
    ) -> Result<Self, InputError> {
        let word = kind.short();
        if word.is_empty() || !word.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) {
            return Err(InputError::Type(word.into()));
        }
        match selection {
            Selection::Named(name) if matches!(&*name, "" | "." | "..") || name.contains(['/', '%']) => {
                Err(InputError::Name(name))
            }
            _ => Ok(Self { kind, namespace, selection, category: None }),
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        match &self.selection {
            Selection::Named(name) => Some(name),
            Selection::Matching(_) => None,
        }
    }

    /// The target in words. `namespaced` is what is known of its kind.
    pub(super) fn describe(&self, namespaced: bool) -> String {
        let namespace = self.namespace.as_deref().filter(|_| namespaced).unwrap_or_default();
        let selector = match &self.selection {
            Selection::Named(name) => return label(self.kind.short(), namespace, name),
            Selection::Matching(selector) => selector,
        };
        let mut words = format!("{}{}", if selector.workloads { "workload " } else { "" }, self.kind);
        let parts = [
            ("with", selector.labels.as_deref()),
            ("where", selector.fields.as_deref()),
            ("on node", selector.node.as_deref()),
            ("in", Some(namespace)),
        ];
        for (joint, part) in parts {
            if let Some(part) = part.filter(|part| !part.is_empty()) {
                words = format!("{words} {joint} {part}");
            }
        }
        words
    }
}

impl Selection {
    /// Sets the selectors that leave the API server to do the selecting.
    pub(super) fn narrow(&self, collection: &mut Collection) {
        let (labels, fields) = match self {
            Self::Named(name) => {
                let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                (None, vec![format!("metadata.name={name}")])
            }
            Self::Matching(Filters { labels, fields, node, workloads }) => {
                let node = node.as_ref().map(|node| format!("spec.nodeName={node}"));
                let unfinished = workloads.then(|| "status.phase!=Succeeded,status.phase!=Failed".to_owned());
                (labels.clone(), [fields.clone(), node, unfinished].into_iter().flatten().collect())
            }
        };
        collection.label_selector = labels.filter(|labels| !labels.is_empty());
        collection.field_selector = Some(fields.join(",")).filter(|fields| !fields.is_empty());
    }

    /// The part of the selecting that no query can express.
    pub(super) fn admits(&self, object: &Value) -> bool {
        if !matches!(self, Self::Matching(Filters { workloads: true, .. })) {
            return true;
        }
        let metadata = &object["metadata"];
        let is_daemon = |owner: &Value| owner["kind"] == "DaemonSet" && owner["controller"] == true;
        text(&metadata["annotations"]["kubernetes.io/config.mirror"]).is_empty()
            && !items(&metadata["ownerReferences"]).iter().any(is_daemon)
    }
}
