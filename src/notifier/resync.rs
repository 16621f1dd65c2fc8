//! Waiting until listeners have confirmed a resync: at startup, and on demand.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};
use tracing::{error, info, warn};

use super::{
    readiness::{Phase, Readiness, STARTUP},
    status::ListenerStatus,
};
use crate::{
    index::{NAMED_PODS, PodIndex},
    metrics::Metrics,
    model::api::{ResyncProgress, ResyncReply},
    reconcile::ResyncId,
    util::duration,
};

type Awaited = Vec<(Arc<ListenerStatus>, ResyncId)>;

#[derive(Clone)]
pub(crate) struct Resyncs {
    pub index: Arc<PodIndex>,
    /// `resync.timeout`.
    pub timeout: Duration,
}

impl Resyncs {
    /// Holds readiness until `listeners` have confirmed their first resync, or the timeout after `started`.
    pub(crate) async fn startup(
        &self,
        listeners: Vec<Arc<ListenerStatus>>,
        started: Instant,
        readiness: &Readiness,
        metrics: &Metrics,
    ) {
        let deadline = started + self.timeout;
        if timeout_at(deadline, self.index.listed()).await.is_ok() {
            readiness.enter(Phase::Resyncing(listeners.clone()));
            let awaited = listeners.into_iter().map(|listener| (listener, STARTUP)).collect();
            let reply = self.wait("startup resync", awaited, started).await;
            metrics.resync_capped.set((!reply.complete).into());
        } else {
            metrics.resync_capped.set(1);
            let cause = self.index.last_failure.lock().clone().unwrap_or_else(|| {
                "the API server has not answered yet; check its address and the network".into()
            });
            let after = duration::show(started.elapsed());
            error!(after, cause, "no list of pods has succeeded; staying unready, and trying on");
            self.index.listed().await;
            info!(duration = duration::show(started.elapsed()), "a list has succeeded at last; serving");
        }
        metrics.resync_duration.set(started.elapsed().as_secs_f64());
        readiness.enter(Phase::Ready);
    }

    /// Resyncs `listeners` now, and waits for at most the timeout.
    pub(crate) async fn on_demand(&self, listeners: Vec<Arc<ListenerStatus>>) -> ResyncReply {
        let request = |listener: Arc<ListenerStatus>| {
            let id = listener.request_resync();
            (listener, id)
        };
        self.wait("requested resync", listeners.into_iter().map(request).collect(), Instant::now()).await
    }

    async fn wait(&self, what: &str, awaited: Awaited, started: Instant) -> ResyncReply {
        let all = async {
            self.index.listed().await;
            for (listener, id) in &awaited {
                // The sender lives in the status, so the wait cannot fail.
                let _ = listener.resynced.subscribe().wait_for(|done| done >= id).await;
            }
        };
        let complete = timeout_at(started + self.timeout, all).await.is_ok();
        let listeners: Vec<ResyncProgress> =
            awaited.iter().map(|(listener, id)| progress(listener, *id)).collect();

        let duration = duration::show(started.elapsed());
        if complete {
            info!(pods = self.index.pod_count(), listeners = listeners.len(), duration, "{what} complete");
        }
        for late in listeners.iter().filter(|listener| !listener.complete) {
            let cause = late.last_error.as_deref().unwrap_or("it has not answered yet");
            warn!(
                listener = late.name,
                pending = late.pending,
                pods = late.pods.join(","),
                cause,
                duration,
                "{what} capped; serving anyway, and still retrying"
            );
        }
        ResyncReply { complete, listeners }
    }
}

fn progress(listener: &ListenerStatus, id: ResyncId) -> ResyncProgress {
    let complete = listener.has_resynced(id);
    let awaited =
        if complete { Vec::new() } else { listener.subscription.with(|scheduler, _| scheduler.awaited(id)) };
    ResyncProgress {
        name: listener.name.clone(),
        complete,
        pending: awaited.len(),
        pods: awaited.iter().take(NAMED_PODS).map(|pod| pod.title()).collect(),
        last_error: listener.history.lock().last_error.clone().filter(|_| !complete),
    }
}
