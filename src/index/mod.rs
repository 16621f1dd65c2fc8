//! Where the informer meets its readers: the cache, and a subscription for each listener.
//!
//! A change is recorded in every subscription under one lock, so a reader that joins has no gap. Nothing
//! is queued or delivered under that lock; each reader is only woken.

mod clock;
mod subscription;
mod writer;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use subscription::Subscription;
pub(crate) use writer::Writer;

use crate::{
    model::{Match, Pod, Reason, Time, cgroup::Layout},
    reconcile::{Cache, Change, Counters, Key, Observed, Policy, SavedRow, Scheduler},
};
use clock::Clock;

#[derive(Default)]
pub(crate) struct PodIndex {
    inner: Mutex<Inner>,
    clock: Clock,
    listed: watch::Sender<bool>,
    /// The latest cause and remedy of a failed request.
    last_failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Inner {
    cache: Cache,
    subscriptions: Vec<Weak<Subscription>>,
}

impl PodIndex {
    pub(crate) fn new(node: &str) -> Self {
        let inner = Inner { cache: Cache::new(node), subscriptions: Vec::new() };
        Self { inner: inner.into(), ..Self::default() }
    }

    /// Says where the node keeps its pods' cgroups, which is in each record.
    pub(crate) fn set_layout(&self, layout: Option<Layout>) {
        let mut inner = self.inner.lock();
        let changes = inner.cache.set_layout(layout);
        self.publish(&inner, &changes);
    }

    pub(crate) fn update(&self, observed: Observed) {
        let mut inner = self.inner.lock();
        let change = inner.cache.update(observed);
        self.publish(&inner, change.as_slice());
    }

    pub(crate) fn delete(&self, observed: Observed) {
        let mut inner = self.inner.lock();
        let change = inner.cache.delete(observed, Reason::Removed, self.clock.now());
        self.publish(&inner, change.as_slice());
    }

    /// Commits a whole list, and returns how many pods differed.
    pub(crate) fn replace(&self, list: Vec<Observed>) -> usize {
        let mut inner = self.inner.lock();
        let changes = inner.cache.replace(list, Reason::Missed, self.clock.now());
        self.publish(&inner, &changes);
        self.listed.send_replace(true);
        changes.len()
    }

    /// Makes an item of a list share what it can with the records that are held already.
    pub(crate) fn share(&self, observed: Observed) -> Observed {
        self.inner.lock().cache.prepare(observed)
    }

    /// The same for a record from a state file, since each listener's file has its own copy.
    pub(crate) fn share_saved(&self, pod: Arc<Pod>) -> Arc<Pod> {
        self.inner.lock().cache.share(&Key::of(&pod), pod)
    }

    /// Lets later state files and the first list share the records of `rows`.
    pub(crate) fn restore(&self, rows: &[SavedRow]) {
        if !self.is_listed() {
            let cache = &mut self.inner.lock().cache;
            rows.iter().for_each(|row| cache.restore(row.pod.clone()));
        }
    }

    /// A subscription with the rows of an earlier run. It hears nothing until it is attached.
    pub(crate) fn subscribe(
        &self,
        name: Option<String>,
        rows: Vec<SavedRow>,
        counters: Counters,
    ) -> Arc<Subscription> {
        Arc::new(Subscription::new(name, Scheduler::new(rows, counters, self.clock.now()), self.clock))
    }

    /// Starts or restarts a subscription with a replay of its view. Only once listed: an empty cache would
    /// delete every restored pod.
    pub(crate) fn attach(&self, subscription: &Arc<Subscription>, policy: Policy) {
        debug_assert!(self.is_listed());
        let mut inner = self.inner.lock();
        inner
            .subscriptions
            .retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(subscription));
        inner.subscriptions.push(Arc::downgrade(subscription));
        subscription.attach(policy, &inner.cache);
    }

    pub(crate) fn is_listed(&self) -> bool {
        *self.listed.borrow()
    }

    pub(crate) async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    pub(crate) fn set_last_failure(&self, cause: String) {
        *self.last_failure.lock() = Some(cause);
    }

    pub(crate) fn last_failure(&self) -> Option<String> {
        self.last_failure.lock().clone()
    }

    pub(crate) fn pods(&self, matching: &Match) -> Vec<Arc<Pod>> {
        self.inner.lock().cache.find(matching).cloned().collect()
    }

    /// The pods that were deleted a short while ago, with when, the newest first.
    pub(crate) fn recent(&self, matching: &Match) -> Vec<(Arc<Pod>, Time)> {
        let inner = self.inner.lock();
        let found = inner.cache.recent(self.clock.now()).filter(|(pod, _)| matching.excludes(pod).is_none());
        found.map(|(pod, at)| (pod.clone(), at)).collect()
    }

    /// Whether the pod is still on the node.
    pub(crate) fn contains(&self, pod: &Pod) -> bool {
        self.inner.lock().cache.contains(&Key::of(pod))
    }

    pub(crate) fn pod_count(&self) -> usize {
        self.inner.lock().cache.entries().len()
    }

    fn publish(&self, inner: &Inner, changes: &[Change]) {
        if !changes.is_empty() {
            let now = self.clock.now();
            inner
                .subscriptions
                .iter()
                .filter_map(Weak::upgrade)
                .for_each(|reader| reader.apply(changes, &inner.cache, now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_records_from_state_files_and_the_list_are_held_once() {
        let (index, record) = (PodIndex::default(), || Pod { uid: "a".into(), ..Pod::default() });
        let restored = [record(), record()].map(|pod| {
            let pod = index.share_saved(pod.into());
            index.restore(&[SavedRow { id: 1, pod: pod.clone(), mark: None, first_match: None }]);
            pod
        });
        index.replace(vec![index.share(record().into())]);
        assert!(restored.iter().all(|pod| Arc::ptr_eq(pod, &index.pods(&Match::default())[0])));
        assert_eq!(Arc::strong_count(&restored[0]), 3);
    }
}
