//! One reader's end of the index.

use std::sync::Arc;

use super::{PodIndex, reader::Wakers};
use crate::{
    model::Time,
    reconcile::{Policy, Scheduler},
};

pub(crate) struct Subscription {
    pub index: Arc<PodIndex>,
    pub(super) id: u64,
    pub wakers: Arc<Wakers>,
}

impl Subscription {
    /// Hands `work` the scheduler and the time, under the index's lock.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Scheduler, Time) -> T) -> T {
        self.index.with_reader(self.id, |reader, _, now| work(&mut reader.scheduler, now))
    }

    /// Starts or restarts it with a resync. Only once listed: an empty cache would delete every restored pod.
    pub(crate) fn attach(&self, policy: Policy) {
        debug_assert!(self.index.is_listed());
        self.index.with_reader(self.id, |reader, cache, now| {
            reader.scheduler.handle_policy(policy, cache, now);
            cache.entries().for_each(|(key, pod)| pod.into_iter().for_each(|pod| reader.explain(key, pod)));
        });
    }

    /// Completes when the scheduler may have a new action, at `until` at the latest.
    pub(crate) async fn wait(&self, until: Option<Time>) {
        tokio::select! {
            () = self.wakers.changed.notified() => {}
            () = self.index.clock.sleep_until(until) => {}
        }
    }
}

impl Drop for Subscription {
    /// A listener's scheduler stays, since a save on another thread must not find its rows missing.
    fn drop(&mut self) {
        self.index.inner.lock().readers.retain(|id, reader| *id != self.id || reader.listener.is_some());
    }
}
