//! What the rest of the agent sees of a listener. It outlasts reloads of the listener's settings.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    index::Subscription,
    metrics::ListenerMetrics,
    model::{
        Pod,
        api::{BacklogEvent, ListenerReport},
        time::rfc3339,
    },
    reconcile::{PendingEvent, ResyncId},
};

pub(crate) struct ListenerStatus {
    pub name: String,
    pub(super) subscription: Arc<Subscription>,
    pub(super) metrics: ListenerMetrics,
    /// The newest resync that is confirmed in full, and saved.
    pub(super) resynced: watch::Sender<ResyncId>,
    pub(super) history: Mutex<History>,
    skips: mpsc::Sender<SkipRequest>,
}

#[derive(Clone, Default)]
pub(super) struct History {
    pub kind: &'static str,
    pub last_success: Option<String>,
    pub last_error: Option<String>,
    pub last_error_time: Option<String>,
}

/// Goes to the listener's task, which alone may cut a call off and write the state file.
pub(super) struct SkipRequest {
    pub uid: Option<String>,
    pub reply: oneshot::Sender<Skipped>,
}

pub(crate) struct Skipped {
    pub events: Vec<BacklogEvent>,
    /// The state file could not be written, so a restart would bring them back.
    pub unsaved: bool,
}

impl ListenerStatus {
    pub(super) fn new(
        name: &str,
        subscription: Arc<Subscription>,
        metrics: ListenerMetrics,
    ) -> (Arc<Self>, mpsc::Receiver<SkipRequest>) {
        let (skips, requests) = mpsc::channel(1);
        let (resynced, history) = (watch::Sender::new(0), Mutex::default());
        (Arc::new(Self { name: name.to_owned(), subscription, metrics, resynced, history, skips }), requests)
    }

    pub(crate) fn report(&self) -> ListenerReport {
        let History { kind, last_success, last_error, last_error_time } = self.history.lock().clone();
        let summary = self.subscription.summary();
        ListenerReport {
            name: self.name.clone(),
            kind: kind.to_owned(),
            pods: summary.pods,
            backlog: summary.backlog,
            backlog_since: summary.since.map(rfc3339),
            dropped: self.subscription.counters().dropped,
            failing: summary.failing,
            last_success,
            last_error,
            last_error_time,
        }
    }

    /// Its view, by namespace and name.
    pub(crate) fn pods(&self) -> Vec<Arc<Pod>> {
        self.subscription.pods()
    }

    pub(crate) fn backlog(&self) -> Vec<BacklogEvent> {
        self.subscription.backlog().into_iter().map(|pending| self.describe(pending)).collect()
    }

    /// Abandons the events of the pod `uid`, or else all. `None` if the listener has stopped.
    pub(crate) async fn skip(&self, uid: Option<String>) -> Option<Skipped> {
        let (reply, skipped) = oneshot::channel();
        self.skips.send(SkipRequest { uid, reply }).await.ok()?;
        skipped.await.ok()
    }

    /// Brings the series that mirror the scheduler up to date.
    pub(crate) fn refresh_metrics(&self) {
        let Self { subscription, metrics, .. } = self;
        let (summary, now) = (subscription.summary(), subscription.clock.now());
        metrics.view.set(summary.pods as i64);
        metrics.backlog.set(summary.backlog as i64);
        metrics.backlog_age.set(summary.since.map_or(0, |since| now.saturating_sub(since).as_secs() as i64));
        metrics.stopping.set(summary.stopping as i64);
        metrics.failing.set(summary.failing.into());
        metrics.dropped.inc_by(subscription.counters().dropped.saturating_sub(metrics.dropped.get()));
    }

    pub(super) fn has_resynced(&self, id: ResyncId) -> bool {
        *self.resynced.borrow() >= id
    }

    pub(super) fn describe(&self, pending: PendingEvent) -> BacklogEvent {
        let PendingEvent { event, state, since, attempts, blocked_by, last_error } = pending;
        BacklogEvent {
            listener: self.name.clone(),
            kind: event.kind,
            reason: event.reason,
            namespace: event.pod.namespace.clone(),
            name: event.pod.name.clone(),
            uid: event.pod.uid.clone(),
            state,
            since: rfc3339(since),
            attempts,
            blocked_by: blocked_by.map(|pod| pod.uid.clone()),
            last_error,
        }
    }
}
