//! From the name of a type to its place in the API.
//!
//! Aggregated discovery describes every group in one answer, from the API server's own memory. So a group
//! whose server is down delays nothing: it is only marked stale. kube's `Discovery` drops that mark, and
//! the short names and categories.

use std::collections::BTreeSet;

use kube::core::{
    ApiResource, GroupVersion,
    discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIResourceDiscovery},
};
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};

use super::{
    api::{Api, ResourceType, decode},
    error::ReadError,
    target::{Target, TypeName},
};
use crate::util::text;

/// The core group comes first, as in kubectl, which spares most commands the larger answer.
const ROOTS: [&str; 2] = ["/api", "/apis"];

pub(super) enum Lookup {
    Found(ResourceType),
    /// The name is a category's. These are the same selection for each of its types.
    Category(Vec<Target>),
    /// The cluster has no such type; this says so in words.
    Missing(String),
}

/// Lets targets that are looked up together share the server's answers.
#[derive(Default)]
pub(super) struct Discovery(Mutex<[Option<Answer>; 2]>);

/// With the time when it came.
type Answer = (Result<Served, ReadError>, Instant);
type ServedType = (ResourceType, APIResourceDiscovery);

#[derive(Default)]
struct Served {
    /// In the server's order of preference.
    types: Vec<ServedType>,
    stale: Vec<GroupVersion>,
}

impl Discovery {
    /// Looks the target's type up in answers received after `since`.
    pub(super) async fn find(&self, api: &Api, target: &Target, since: Instant) -> Result<Lookup, ReadError> {
        let (name, mut types, mut stale) = (&target.kind, Vec::new(), None);
        let mut answers = self.0.lock().await;
        for (root, slot) in ROOTS.into_iter().zip(answers.iter_mut()) {
            let answer = match slot.take().filter(|(_, received)| *received > since) {
                Some(answer) => answer,
                None => (fetch(api, root).await, Instant::now()),
            };
            let served = slot.insert(answer).0.as_ref().map_err(ReadError::clone)?;
            types.extend(
                served.types.iter().filter(|(one, _)| allows(name, &one.api.group, &one.api.version)),
            );
            stale = stale.or(served.stale.iter().find(|one| allows(name, &one.group, &one.version)));
            let ranked = types.iter().filter_map(|one| Some((rank(name, one)?, &one.0)));
            if let Some((_, resource)) = ranked.min_by_key(|(rank, _)| *rank) {
                return match target.name().filter(|_| resource.namespaced && target.namespace.is_none()) {
                    Some(object) => Err(ReadError::Usage(format!(
                        "{name}/{object} cannot be found by name in all namespaces; use -n in place of -A"
                    ))),
                    None => Ok(Lookup::Found(resource.clone())),
                };
            }
        }
        if let Some(members) = category(target, &types) {
            let usage =
                || ReadError::Usage(format!("{name} is a category; give -l or --all in place of a name"));
            return target.name().is_none().then_some(Lookup::Category(members)).ok_or_else(usage);
        }
        let mut missing = format!("the cluster has no type {name}");
        if let Some(GroupVersion { group, .. }) = stale {
            // If its own group is down, nothing is known yet.
            if !matches!(name, TypeName::Typed(typed) if !typed.contains('.')) {
                return Err(ReadError::transient(format!("the API group {group} is unavailable")));
            }
            missing += &format!(", unless in the unavailable API group {group}");
        }
        if let Some(nearest) = text::nearest(name.short(), types.iter().map(|(one, _)| &*one.api.plural)) {
            missing += &format!(" (the nearest is {nearest})");
        }
        if api.is_warming_up() { Err(ReadError::transient(missing)) } else { Ok(Lookup::Missing(missing)) }
    }
}

async fn fetch(api: &Api, root: &str) -> Result<Served, ReadError> {
    /// kube's own list type has no `kind`, which is all that tells it from an older server's answer.
    #[derive(Deserialize)]
    struct Groups {
        kind: String,
        items: Option<Vec<APIGroupDiscovery>>,
    }
    let groups = match api.get_path(root, ACCEPT_AGGREGATED_DISCOVERY_V2).await {
        Err(ReadError::NoType) => None,
        body => decode::<Groups>(&body?).ok().filter(|groups| groups.kind == "APIGroupDiscoveryList"),
    };
    let Some(Groups { items, .. }) = groups else {
        let remedy = "check the server's address, and that it runs Kubernetes 1.27 or later";
        return Err(ReadError::Fatal(format!(
            "the server offers no aggregated discovery at {root}; {remedy}"
        )));
    };
    let mut served = Served::default();
    for group in items.unwrap_or_default() {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for version in group.versions {
            let both = GroupVersion::gv(&name, &version.version.unwrap_or_default());
            served.types.extend(version.resources.into_iter().filter_map(|entry| {
                let kind = both.clone().with_kind(entry.response_kind.as_ref()?.kind.as_ref()?);
                let api = ApiResource::from_gvk_with_plural(&kind, entry.resource.as_ref()?);
                Some((ResourceType { api, namespaced: entry.scope.as_deref() == Some("Namespaced") }, entry))
            }));
            served.stale.extend((version.freshness.as_deref() == Some("Stale")).then_some(both));
        }
    }
    Ok(served)
}

/// A declared version is only a preference, since all versions of a kind show the same objects.
fn allows(name: &TypeName, group: &str, version: &str) -> bool {
    match name {
        TypeName::Declared { group: wanted, .. } => wanted == group,
        TypeName::Typed(typed) => typed.to_lowercase().split_once('.').is_none_or(|(_, suffix)| {
            let versioned = format!("{version}.{group}");
            // As in kubectl, the start of a group will do: `certificates.cert-manager`.
            let abbreviates = !suffix.is_empty() && group.starts_with(suffix);
            abbreviates || [group, &versioned, versioned.trim_end_matches('.')].contains(&suffix)
        }),
    }
}

/// How loosely `name` names the type, if at all. The lowest wins, and among equals the server's first.
fn rank(name: &TypeName, (ResourceType { api, .. }, entry): &ServedType) -> Option<(bool, bool)> {
    let word = name.short().split('.').next()?;
    let is = |known: &String| known.eq_ignore_ascii_case(word);
    let is_second_choice = match name {
        TypeName::Declared { version, .. } => is(&api.kind).then_some(api.version != *version)?,
        _ if is(&api.kind) || is(&api.plural) || entry.singular_resource.iter().any(is) => false,
        _ => entry.short_names.iter().any(is).then_some(true)?,
    };
    let is_abbreviated = name.short().contains('.') && !name.short().to_lowercase().ends_with(&api.group);
    Some((is_abbreviated, is_second_choice))
}

/// If `target` names a category, the same for each of its types, at the preferred version.
fn category(target: &Target, types: &[&ServedType]) -> Option<Vec<Target>> {
    let TypeName::Typed(wanted) = &target.kind else { return None };
    let (mut members, mut seen) = (Vec::new(), BTreeSet::new());
    for (ResourceType { api, .. }, entry) in types {
        let is_member = entry.categories.contains(wanted) && entry.verbs.iter().any(|verb| verb == "list");
        if is_member && seen.insert((&api.group, &api.kind)) {
            let ApiResource { group, version, kind, .. } = api.clone();
            let kind = TypeName::Declared { group, version, kind };
            members.push(Target { kind, category: Some(target.describe(true)), ..target.clone() });
        }
    }
    Some(members).filter(|members| !members.is_empty())
}
