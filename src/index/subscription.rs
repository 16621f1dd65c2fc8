//! One reader's end of the index: its scheduler, behind a lock and with the time filled in.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{Level, debug, warn};

use super::clock::Clock;
use crate::{
    model::{Pod, Time, cgroup::Reading},
    reconcile::{
        Action, Cache, Change, Counters, Disposition, Key, Outcome, PendingEvent, Policy, ResyncId, SavedRow,
        Scheduler, StopReport, Summary, Unsaved, WhenFailure,
    },
};

/// The index keeps it up to date for as long as the reader holds it. See [`Scheduler`] for its methods.
pub(crate) struct Subscription {
    /// The listener's name; a socket subscriber has none, and stays out of the log.
    name: Option<String>,
    pub clock: Clock,
    scheduler: Mutex<Scheduler>,
    changed: Notify,
    /// A pod may have begun to stop.
    departed: Notify,
}

impl Subscription {
    pub(super) fn new(name: Option<String>, scheduler: Scheduler, clock: Clock) -> Self {
        Self { name, clock, scheduler: scheduler.into(), changed: Notify::new(), departed: Notify::new() }
    }

    pub(crate) fn next(&self) -> Action {
        self.scheduler.lock().next(self.clock.now())
    }

    /// Completes when `next` may have something new to say, at `until` at the latest.
    pub(crate) async fn wait(&self, until: Option<Time>) {
        tokio::select! {
            () = self.changed.notified() => {}
            () = self.clock.sleep_until(until) => {}
        }
    }

    pub(crate) fn finish(&self, sequence: u64, outcome: Outcome<'_>) -> Disposition {
        self.scheduler.lock().finish(sequence, outcome, self.clock.now())
    }

    pub(crate) fn request_resync(&self) -> ResyncId {
        let id = self.scheduler.lock().request_resync(self.clock.now());
        self.changed.notify_one();
        id
    }

    pub(crate) fn skip(&self, uid: Option<&str>) -> Vec<PendingEvent> {
        self.scheduler.lock().skip(uid, self.clock.now())
    }

    pub(crate) fn drain(&self) {
        self.scheduler.lock().drain(self.clock.now());
    }

    pub(crate) fn close(&self) -> Unsaved {
        self.scheduler.lock().close(self.clock.now())
    }

    pub(crate) fn backlog(&self) -> Vec<PendingEvent> {
        self.scheduler.lock().backlog(self.clock.now())
    }

    pub(crate) fn summary(&self) -> Summary {
        self.scheduler.lock().summary()
    }

    pub(crate) fn counters(&self) -> Counters {
        self.scheduler.lock().counters()
    }

    pub(crate) fn resynced(&self) -> ResyncId {
        self.scheduler.lock().resynced()
    }

    pub(crate) fn awaited(&self, id: ResyncId) -> Vec<Arc<Pod>> {
        self.scheduler.lock().awaited(id)
    }

    pub(crate) fn pods(&self) -> Vec<Arc<Pod>> {
        self.scheduler.lock().pods()
    }

    pub(crate) fn start_waiting(&self) {
        self.scheduler.lock().start_waiting();
    }

    pub(crate) fn stopping_pods(&self) -> Vec<Arc<Pod>> {
        self.scheduler.lock().stopping_pods()
    }

    /// Completes when `stopping_pods` may have a new one.
    pub(crate) async fn departure(&self) {
        self.departed.notified().await;
    }

    pub(crate) fn record_reading(&self, pod: &Pod, reading: Reading) -> Option<StopReport> {
        self.scheduler
            .lock()
            .record_reading(pod, reading, self.clock.now())
            .inspect(|_| self.changed.notify_one())
    }

    pub(crate) fn saved_rows(&self) -> Vec<SavedRow> {
        self.scheduler.lock().saved_rows()
    }

    pub(super) fn attach(&self, policy: Policy, cache: &Cache) {
        let mut scheduler = self.scheduler.lock();
        scheduler.attach(policy, cache, self.clock.now());
        for pod in scheduler.take_excluded() {
            warn!(
                listener = self.name,
                pod = pod.title(),
                uid = pod.uid,
                "pod forgotten; an edit of match excludes it, so it gets no delete"
            );
        }
        for (key, pod) in cache.entries() {
            pod.inspect(|pod| self.explain(&scheduler, key, pod));
        }
        self.report_when_failures(&mut scheduler);
        self.announce(&mut scheduler);
    }

    pub(super) fn apply(&self, changes: &[Change], cache: &Cache, now: Time) {
        let mut scheduler = self.scheduler.lock();
        let news = scheduler.apply(changes, cache, now);
        for change in changes {
            if let Change::Present(key, pod) = change {
                self.explain(&scheduler, key, pod);
            }
            if !matches!(change, Change::Present(_, pod) if !pod.finished()) {
                self.departed.notify_one();
            }
        }
        self.report_when_failures(&mut scheduler);
        if news {
            self.announce(&mut scheduler);
        }
    }

    fn announce(&self, scheduler: &mut Scheduler) {
        let before = scheduler.counters().dropped;
        for (pod, dropped) in scheduler.shed().iter().zip(before + 1..) {
            if let Some(listener) = &self.name {
                warn!(
                    listener,
                    pod = pod.title(),
                    uid = pod.uid,
                    dropped,
                    "dropped a pod that came and went while the listener was too far behind"
                );
            }
        }
        self.changed.notify_one();
    }

    fn report_when_failures(&self, scheduler: &mut Scheduler) {
        for WhenFailure { pod, key, cause } in scheduler.take_when_failures() {
            warn!(
                listener = self.name,
                pod = pod.title(),
                uid = pod.uid,
                cause,
                remedy = "make the match allow for this pod's values",
                "match.{key} failed; the pod stays in or out of the view as it was"
            );
        }
    }

    fn explain(&self, scheduler: &Scheduler, key: &Key, pod: &Pod) {
        if tracing::enabled!(Level::DEBUG)
            && let Some(listener) = &self.name
            && let Some(excluded_by) = scheduler.excludes(key, pod)
        {
            debug!(listener, pod = pod.title(), uid = pod.uid, excluded_by, "pod does not match");
        }
    }
}
