//! Where the informer meets its readers: the cache and every scheduler, behind one lock.
//!
//! A change is recorded in all schedulers at once, so a reader that joins has no gap. Nothing is saved or
//! delivered under the lock; each reader is only woken.

mod clock;
mod reader;
mod subscription;
mod writer;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use reader::{NAMED_PODS, events_span, listener_span};
pub(crate) use subscription::Subscription;
pub(crate) use writer::Writer;

use crate::{
    model::{Match, Pod, Reason, Time, cgroup::Layout},
    reconcile::{Cache, Change, Counters, Key, Observed, SavedRow, Scheduler},
};
use clock::Clock;
use reader::{Reader, Wakers};

#[derive(Default)]
pub(crate) struct PodIndex {
    inner: Mutex<Inner>,
    pub clock: Clock,
    listed: watch::Sender<bool>,
    /// The latest cause and remedy of a failed request.
    pub last_failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Inner {
    cache: Cache,
    readers: BTreeMap<u64, Reader>,
}

impl PodIndex {
    pub(crate) fn new(node: &str) -> Self {
        Self { inner: Inner { cache: Cache::new(node), readers: BTreeMap::new() }.into(), ..Self::default() }
    }

    /// Says where the node keeps its pods' cgroups, which is in each record.
    pub(crate) fn set_layout(&self, layout: Option<Layout>) {
        self.change(|cache, _| cache.set_layout(layout));
    }

    pub(crate) fn update(&self, observed: Observed) {
        self.change(|cache, _| Vec::from_iter(cache.update(observed)));
    }

    pub(crate) fn delete(&self, observed: Observed) {
        self.change(|cache, now| Vec::from_iter(cache.delete(observed, Reason::Removed, now)));
    }

    /// Commits a whole list, and returns how many pods differed.
    pub(crate) fn replace(&self, list: Vec<Observed>) -> usize {
        let differences = self.change(|cache, now| cache.replace(list, Reason::Missed, now));
        self.listed.send_replace(true);
        differences
    }

    /// Makes an item of a list share what it can with the records that are held already.
    pub(crate) fn share(&self, observed: Observed) -> Observed {
        self.inner.lock().cache.prepare(observed)
    }

    /// A subscription with the rows of an earlier run. It hears nothing until it is attached.
    pub(crate) fn subscribe(self: &Arc<Self>, listener: Option<String>, rows: Vec<SavedRow>) -> Subscription {
        let Inner { cache, readers } = &mut *self.inner.lock();
        rows.iter().for_each(|row| cache.restore(row.pod.clone()));
        let (id, wakers) =
            (readers.last_key_value().map_or(0, |(last, _)| last + 1), Arc::<Wakers>::default());
        let scheduler = Scheduler::new(rows, Counters::default(), self.clock.now());
        readers.insert(id, Reader { listener, scheduler, wakers: wakers.clone() });
        Subscription { index: self.clone(), id, wakers }
    }

    /// All that the disk must hold, by listener.
    pub(crate) fn saved_rows(&self) -> BTreeMap<String, Vec<SavedRow>> {
        let rows = |reader: &Reader| Some((reader.listener.clone()?, reader.scheduler.saved_rows()));
        self.inner.lock().readers.values().filter_map(rows).collect()
    }

    pub(crate) fn is_listed(&self) -> bool {
        *self.listed.borrow()
    }

    pub(crate) async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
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

    /// Returns how many pods changed.
    fn change(&self, edit: impl FnOnce(&mut Cache, Time) -> Vec<Change>) -> usize {
        let (Inner { cache, readers }, now) = (&mut *self.inner.lock(), self.clock.now());
        let changes = edit(cache, now);
        if !changes.is_empty() {
            readers.values_mut().for_each(|reader| reader.handle_changes(&changes, cache, now));
        }
        changes.len()
    }

    fn with_reader<T>(&self, id: u64, work: impl FnOnce(&mut Reader, &Cache, Time) -> T) -> T {
        let Inner { cache, readers } = &mut *self.inner.lock();
        let reader = readers.get_mut(&id).expect("a reader stays until its subscription is dropped");
        let result = work(reader, cache, self.clock.now());
        reader.log_notices();
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_record_and_its_equal_in_the_list_are_held_once() {
        let (index, record) = (Arc::new(PodIndex::default()), || Pod { uid: "a".into(), ..Pod::default() });
        let pod = Arc::new(record());
        let _listener =
            index.subscribe(None, vec![SavedRow { id: 1, pod: pod.clone(), mark: None, first_match: None }]);
        index.replace(vec![index.share(record().into())]);
        assert!(Arc::ptr_eq(&pod, &index.pods(&Match::default())[0]));
        assert_eq!(Arc::strong_count(&pod), 3);
    }
}
