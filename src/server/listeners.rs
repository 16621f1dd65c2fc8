//! The routes that inspect and steer listeners.

use std::{borrow::Cow, sync::Arc};

use http::StatusCode;

use super::reply::{self, Refusal, Reply};
use crate::{
    model::api::BacklogReply,
    notifier::{ListenerStatus, Listeners, Resyncs},
};

pub(super) fn report(listeners: &Listeners, query: &str) -> Result<Reply, Refusal> {
    Parameters::parse(query, &[])?;
    Ok(reply::json(StatusCode::OK, &listeners.report()))
}

pub(super) async fn resync(listeners: &Listeners, resyncs: &Resyncs, query: &str) -> Result<Reply, Refusal> {
    let chosen = Parameters::parse(query, &["listener"])?.listeners(listeners)?;
    let outcome = resyncs.on_demand(chosen).await;
    Ok(reply::json(if outcome.complete { StatusCode::OK } else { StatusCode::GATEWAY_TIMEOUT }, &outcome))
}

pub(super) fn backlog(listeners: &Listeners, query: &str) -> Result<Reply, Refusal> {
    let chosen = Parameters::parse(query, &["listener"])?.listeners(listeners)?;
    Ok(reply::json_list("events", chosen.into_iter().flat_map(|listener| listener.backlog())))
}

pub(super) async fn skip(listeners: &Listeners, query: &str) -> Result<Reply, Refusal> {
    let parameters = Parameters::parse(query, &["listener", "uid", "all"])?;
    let unclear = || bad("give one `listener`, and either one `uid` or `all=true`".into());
    let uid = match (&parameters.get("listener")[..], &parameters.get("uid")[..], &parameters.get("all")[..])
    {
        ([_], [uid], []) if !uid.is_empty() => Some(uid.to_string()),
        ([_], [], ["true"]) => None,
        _ => return Err(unclear()),
    };
    let listener = parameters.listeners(listeners)?.pop().ok_or_else(unclear)?;
    let name = &listener.name;
    let nothing = || {
        let of = uid
            .as_ref()
            .map(|uid| format!(" of a pod with the UID {uid:?}, and does not hold it"))
            .unwrap_or_default();
        let cause = format!(
            "{name} has no pending event{of}, so nothing was skipped; `podbell backlog` lists what is pending, and `podbell pods --listener {name}` its pods"
        );
        Refusal(StatusCode::NOT_FOUND, cause)
    };
    // Before the first list nothing is pending, and its task would not answer.
    if listener.backlog().is_empty() && listener.pods().is_empty() {
        return Err(nothing());
    }
    match listener.skip(uid.clone()).await {
        None => Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{name} is stopping; try again"))),
        Some(skipped) if skipped.events.is_empty() => Err(nothing()),
        Some(skipped) if skipped.unsaved => Err(Refusal(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the events are skipped, but the state cannot be saved, so a restart may bring them back; see the agent's logs".into(),
        )),
        Some(skipped) => Ok(reply::json(StatusCode::OK, &BacklogReply { events: skipped.events })),
    }
}

struct Parameters<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Parameters<'a> {
    fn parse(query: &'a str, known: &[&str]) -> Result<Self, Refusal> {
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        match pairs.iter().find(|(key, _)| !known.contains(&key.as_ref())) {
            Some((key, _)) if known.is_empty() => {
                Err(bad(format!("unknown parameter `{key}`; this route takes none")))
            }
            Some((key, _)) => Err(bad(format!("unknown parameter `{key}`; use `{}`", known.join("`, `")))),
            None => Ok(Self(pairs)),
        }
    }

    fn get(&self, wanted: &str) -> Vec<&str> {
        self.0.iter().filter(|(key, _)| key == wanted).map(|(_, value)| value.as_ref()).collect()
    }

    /// Those that `listener` names, or else all.
    fn listeners(&self, listeners: &Listeners) -> Result<Vec<Arc<ListenerStatus>>, Refusal> {
        named(listeners, &self.get("listener"))
    }
}

/// The `wanted` listeners, or with no name all.
pub(super) fn named(listeners: &Listeners, wanted: &[&str]) -> Result<Vec<Arc<ListenerStatus>>, Refusal> {
    let mut all = listeners.all();
    let known: Vec<&str> = all.iter().map(|listener| listener.name.as_str()).collect();
    if let Some(name) = wanted.iter().find(|name| !known.contains(name)) {
        let cause = format!("no listener is named {name:?}; there are: {}", known.join(", "));
        return Err(Refusal(StatusCode::NOT_FOUND, cause));
    }
    all.retain(|listener| wanted.is_empty() || wanted.contains(&listener.name.as_str()));
    Ok(all)
}

fn bad(cause: String) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, cause)
}
