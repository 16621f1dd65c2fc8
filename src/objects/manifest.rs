//! The objects in a file: YAML or JSON, with any number of documents and lists.

use std::{
    error::Error,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    error::InputError,
    files,
    object::text,
    rules::Readers,
    snapshot::ObjectStatus,
    target::{self, Selection, Target, TypeName},
};
use crate::{
    model::Selector,
    util::{file, yaml},
};

/// Parsed, a file takes about ten times its size.
const LARGEST_MIB: u64 = 64;

/// An object that has a kind, and perhaps nothing else.
pub(crate) struct Manifest {
    /// Such as `app.yaml, document 2, item 3`.
    place: String,
    object: Value,
}

/// The objects in all that `-f` names.
pub(crate) fn read(arguments: &[PathBuf], recursive: bool) -> Result<Vec<Manifest>, InputError> {
    let mut files = Vec::new();
    for argument in arguments {
        for path in files::expand(argument, recursive)? {
            let unreadable = |error| InputError::Unreadable(origin(&path), error);
            let Some(bytes) = file::read_argument(&path, LARGEST_MIB << 20).map_err(unreadable)? else {
                let cause = format!("it is over {LARGEST_MIB} MiB; split it, or use a selector");
                return Err(InputError::At(origin(&path), cause.into()));
            };
            files.extend(parse(&origin(&path), &bytes)?);
        }
    }
    // Helm writes empty files, but nothing at all is more likely a failed command ahead of a pipe.
    match arguments {
        [first, ..] if files.is_empty() => Err(InputError::Empty(origin(first))),
        _ => Ok(files.into_iter().flatten().collect()),
    }
}

fn origin(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// `None` if it has no document.
fn parse(origin: &str, bytes: &[u8]) -> Result<Option<Vec<Manifest>>, InputError> {
    // As in kubectl, a comment in Latin-1 does no harm.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let objects = yaml::objects(&text).map_err(|cause| InputError::At(origin.into(), cause.into()))?;
    objects
        .map(|objects| objects.into_iter().map(|object| Manifest::new(origin, object)).collect())
        .transpose()
}

impl Manifest {
    fn new(origin: &str, yaml::FileObject { place, value }: yaml::FileObject) -> Result<Self, InputError> {
        let manifest = Self { place: format!("{origin}, {place}"), object: value };
        match text(&manifest.object["kind"]) {
            "" => Err(manifest.fault("it has no `kind`; it must be a Kubernetes object")),
            kind if kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => Ok(manifest),
            _ => Err(manifest.fault("`kind` has odd characters; write it like Deployment")),
        }
    }

    fn fault(&self, cause: impl Into<Box<dyn Error + Send + Sync>>) -> InputError {
        InputError::At(self.place.clone(), cause.into())
    }

    /// Judges the object as it is written.
    pub(crate) fn row(&self) -> ObjectStatus {
        let group = self.api_version().map(|(group, _)| group);
        ObjectStatus::judge(&Readers::default(), group, text(&self.object["kind"]), &self.object)
    }

    pub(crate) fn has_labels(&self, selector: &Selector) -> bool {
        let labels = self.object["metadata"]["labels"].as_object().into_iter().flatten();
        selector.matches(&labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect())
    }

    /// Its counterpart in the cluster. `flag` is the value of `-n`; `fallback` is the context's.
    pub(crate) fn target(&self, flag: Option<&str>, fallback: &str) -> Result<Target, InputError> {
        let field = |key: &str| match &self.object["metadata"][key] {
            value @ (Value::Null | Value::String(_)) => Ok(text(value)),
            _ => Err(self.fault(format!("metadata.{key} is not a string; put it in quotes"))),
        };
        let namespace = match (field("namespace")?, flag) {
            ("", _) => flag.unwrap_or(fallback),
            (own, Some(flag)) if own != flag => {
                return Err(self.fault(format!("it is in the namespace {own}, not {flag}; leave out -n")));
            }
            (own, _) => own,
        };
        target::check_dns_name(namespace).map_err(|cause| self.fault(format!("the namespace {cause}")))?;
        let kind = text(&self.object["kind"]).to_owned();
        let kind = match self.api_version() {
            Some((group, version)) => {
                TypeName::Declared { group: group.into(), version: version.into(), kind }
            }
            None => TypeName::Typed(kind),
        };
        let name = Selection::Named(field("name")?.into());
        Target::new(kind, Some(namespace.into()), name).map_err(|cause| self.fault(cause))
    }

    fn api_version(&self) -> Option<(&str, &str)> {
        let both = text(&self.object["apiVersion"]);
        (!both.is_empty()).then(|| both.split_once('/').unwrap_or(("", both)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<String, InputError> {
        let targets = parse("f", text.as_bytes())?
            .into_iter()
            .flatten()
            .map(|m| Ok(m.target(None, "ns")?.describe(true)));
        Ok(targets.collect::<Result<Vec<_>, InputError>>()?.join(", "))
    }

    #[test]
    fn errors_name_the_place_and_quote_no_value() {
        for (text, cause) in [
            ("kind: Pod\n---\na: hunter2", "f, document 2: it has no `kind`"),
            ("kind: List\nitems: [{kind: Pod}, {}]", "document 1, item 2: it has no `kind`"),
            ("kind: Pod.", "`kind` has odd characters"),
            ("kind: Pod", "set metadata.name"),
            ("kind: Pod\nmetadata: {name: a, namespace: [7]}", "metadata.namespace is not a string"),
        ] {
            let error = names(text).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
