//! The routes that find pods.

use std::sync::Arc;

use http::StatusCode;

use super::{
    backend::Backend,
    filter::{self, Query},
    listeners,
    reply::{self, Refusal, Reply},
};
use crate::{
    index::PodIndex,
    model::{LookUps, Match, Pod, api::FoundPod, cgroup, time::rfc3339},
};

/// Of a cgroup's path. Each costs a pass over the node's pods, and a real path has a few.
const MAX_PARTS: usize = 32;

pub(super) async fn list(backend: &Backend, query: &str) -> Result<Reply, Refusal> {
    let Query { matching, recent, listener, .. } = resolve(backend, query).await?;
    let mut pods = backend.index.pods(&matching);
    if let Some(name) = listener {
        if recent {
            return Err(bad(
                "recent",
                "a listener holds no pod whose delete it has had; leave one of the two out",
            ));
        }
        // Its view also has the deleted pods that it waits for, but none of those owns an address.
        let is_found = |pod: &Arc<Pod>| match matching.look_ups.ip {
            Some(_) => pods.iter().any(|owner| owner.uid == pod.uid),
            None => matching.excludes(pod).is_none(),
        };
        let view =
            listeners::named(&backend.listeners, &[&name])?.into_iter().flat_map(|listener| listener.pods());
        pods = view.filter(is_found).collect();
    }
    let living = pods.into_iter().map(|pod| FoundPod { pod, deleted_at: None });
    let deleted = if recent { backend.index.recent(&matching) } else { Vec::new() };
    let deleted = deleted.into_iter().map(|(pod, at)| FoundPod { pod, deleted_at: Some(rfc3339(at)) });
    Ok(reply::json_list("pods", living.chain(deleted)))
}

/// The view of a subscriber.
pub(super) async fn view(backend: &Backend, query: &str) -> Result<Match, Refusal> {
    match resolve(backend, query).await? {
        Query { recent: true, .. } => {
            Err(bad("recent", "a watch has no deleted pods; ask /v1/pods for those"))
        }
        Query { listener: Some(_), .. } => {
            Err(bad("listener", "a watch has a view of its own; ask /v1/pods"))
        }
        Query { matching, .. } => Ok(matching),
    }
}

/// Reads the query, and settles what its look-ups stand for on this node.
async fn resolve(Backend { index, readiness, proc, .. }: &Backend, query: &str) -> Result<Query, Refusal> {
    let mut query = filter::parse(query).map_err(|cause| Refusal(StatusCode::BAD_REQUEST, cause))?;
    let look_ups = &mut query.matching.look_ups;
    if let Some(pid) = query.pid {
        let remedy =
            "needs host.proc; set that to a mount of the node's /proc (in the chart, host.proc: true)";
        let lines = proc.as_ref().ok_or_else(|| bad("pid", remedy))?.cgroups_of(pid).await;
        let lines = lines.map_err(|cause| Refusal(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
        look_ups.cgroup = Some(cgroup::identifiers(&lines));
    }
    if let Some(why) = readiness.unready() {
        return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}")));
    }
    // A whole ID is found however short it is.
    if let Some(cause) = look_ups.short_prefix()
        && !is_known(index, LookUps { container: look_ups.container.clone(), ..LookUps::default() })
    {
        return Err(bad("container", &cause));
    }
    // The outermost pod counts, since a container may name its own cgroups after any other.
    if let Some(parts) = &mut look_ups.cgroup {
        parts.truncate(MAX_PARTS);
        let alone = |part: &&String| LookUps { cgroup: Some(vec![(*part).clone()]), ..LookUps::default() };
        if let Some(outermost) = parts.iter().find(|part| is_known(index, alone(part))) {
            *parts = vec![outermost.clone()];
        }
    }
    Ok(query)
}

fn is_known(index: &PodIndex, look_ups: LookUps) -> bool {
    let matching = Match { look_ups, ..Match::default() };
    !index.pods(&matching).is_empty() || !index.recent(&matching).is_empty()
}

fn bad(filter: &str, cause: &str) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("filter `{filter}`: {cause}"))
}
