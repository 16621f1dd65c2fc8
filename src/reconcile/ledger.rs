//! What one listener may know, kept up to date as pods change. `plan` turns it into events.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    ops::RangeInclusive,
    sync::{Arc, Weak},
};

use super::{
    addresses::Addresses,
    cache::{Cache, Change, Key, Observed},
    matcher::Matcher,
    row::{DeliveryState, Mark, ResyncId, Row, RowId, SavedRow, Stamp, Unsaved},
    stopping::Stopping,
    view::View,
};
use crate::model::{Pod, Reason, Time};

/// Bounds both the pending deletes and the departed pods never attempted.
const LIMIT: Load = Load { rows: 1000, bytes: 8 << 20 };

/// One row per pod and tracked values. No operation on one pod walks the view.
pub(super) struct Ledger {
    pub view: View,
    pub matcher: Matcher,
    /// Confirmed creates are marked, so that they are not announced again.
    pub once: bool,
    /// Rows are boxed because a B-tree leaves half of its slots empty.
    pub present: BTreeMap<Key, Box<Row>>,
    pub gone: BTreeMap<(Key, RowId), Departed>,
    /// The living pods that an operator has made it forget.
    pub forgotten: BTreeMap<Key, SavedRow>,
    /// The pods that an edit of `match` has made it forget, until that is reported.
    pub excluded: Vec<Arc<Pod>>,
    /// The present rows whose pods have ended, but may still run.
    pub stopping: BTreeMap<Key, Stopping>,
    /// The present rows that are not `Sure`.
    pub due: BTreeSet<Key>,
    /// The present rows by address, where addresses are tracked.
    pub addresses: Addresses,
    /// A followed record has changed since the last plan.
    pub stale: bool,
    pub resync_requested: ResyncId,
    pub resync_announced: ResyncId,
    /// The tokens of announced resyncs, the oldest first.
    pub resyncs: Vec<Weak<ResyncId>>,
    pub unsaved: Unsaved,
    pub limit: Load,
    /// Source of row IDs, turns and the order of departures.
    counter: u64,
}

pub(super) struct Departed {
    pub row: Box<Row>,
    pub reason: Reason,
    pub stamp: Stamp,
    pub order: u64,
    /// The size of its record, which no longer changes.
    pub bytes: usize,
    /// Its containers are known to have stopped.
    pub stopped: bool,
}

/// An amount of departed rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub rows: usize,
    pub bytes: usize,
}

impl Ledger {
    /// A ledger with the rows of an earlier run, each taken for gone until `attach` finds its pod.
    pub(super) fn restore(rows: Vec<SavedRow>, now: Time) -> Self {
        let stamp = Stamp { since: now, live: false };
        let departed = |saved: SavedRow| {
            let row = Box::new(Row::restore(saved, stamp));
            let (id, order) = ((Key::of(&row.pod), row.id), row.id);
            (id, Departed::new(row, Reason::Missed, stamp, order))
        };
        let counter = rows.iter().map(|row| row.id).max().unwrap_or(0);
        let (forgotten, rows): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.mark == Some(Mark::Forgotten));
        Self {
            view: View::default(),
            matcher: Matcher::default(),
            once: false,
            present: BTreeMap::new(),
            counter,
            gone: rows.into_iter().map(departed).collect(),
            forgotten: forgotten.into_iter().map(|row| (Key::of(&row.pod), row)).collect(),
            excluded: Vec::new(),
            due: BTreeSet::new(),
            stopping: BTreeMap::new(),
            addresses: Addresses::default(),
            stale: false,
            resync_requested: 0,
            resync_announced: 0,
            resyncs: Vec::new(),
            unsaved: Unsaved::default(),
            limit: LIMIT,
        }
    }

    /// Starts following `cache` through `view`, with a resync: at startup, for a late joiner, and
    /// after a reload.
    pub(super) fn attach(&mut self, view: View, once: bool, cache: &Cache, now: Time) {
        let stamp = Stamp { since: now, live: false };
        self.matcher = Matcher::new(&view.matching, cache);
        (self.view, self.once, self.addresses) = (view, once, Addresses::default());
        for (key, row) in mem::take(&mut self.present) {
            self.insert(key, row);
        }
        self.unsaved
            .forget
            .extend(self.forgotten.extract_if(.., |key, _| !cache.contains(key)).map(|(_, row)| row.id));
        self.follow_edit(cache, stamp);
        // All of them first, so that a change of address finds the pods that share it.
        for (key, pod) in cache.entries() {
            if pod.is_some_and(|pod| !self.view.has_ended(pod)) {
                self.resume_holding(key, stamp);
            }
        }
        for (key, pod) in cache.entries() {
            let saved = || self.gone.range(rows_of(key)).next_back().map(|(_, gone)| gone.row.pod.clone());
            if let Some(pod) = pod {
                self.observe(key, pod, stamp);
            } else if let Some(saved) = saved().filter(|_| !self.present.contains_key(key)) {
                // It does not decode, but is still there. Its saved record may lack what `match` asks for.
                self.keep(key, &saved, stamp);
            }
            self.cancel_deletes_if_held(key);
        }
        self.resume_waiting(cache, stamp);
        let contested = self.contested();
        for (key, row) in self.present.iter_mut().filter(|(_, row)| row.state == DeliveryState::Sure) {
            if row.mark != Some(Mark::Skipped) {
                self.unsaved.mark(row, (once && !contested.contains(key)).then_some(Mark::Confirmed), true);
            }
        }
        self.request_resync();
    }

    /// Returns whether there is something new to send or to save.
    pub(super) fn apply(&mut self, change: &Change, now: Time) -> bool {
        let stamp = Stamp { since: now, live: true };
        let (Observed { key, pod }, reason) = match change {
            Change::Present(key, pod) => return self.observe(key, pod, stamp),
            Change::Gone(observed, reason) => (observed, *reason),
        };
        self.matcher.forget(key);
        if let Some(row) = self.forgotten.remove(key) {
            self.unsaved.forget.push(row.id);
            return true;
        }
        if self.view.waits_for_stop {
            return self.wait_for_stop(key, pod.as_ref(), reason, stamp);
        }
        self.reword(key, Reason::Unmatched, reason);
        self.retire(key, pod.as_ref(), reason, stamp)
    }

    /// Asks for the view to be announced again. Requests that no plan has carried yet merge.
    pub(super) fn request_resync(&mut self) -> ResyncId {
        self.resync_requested = self.resync_requested.saturating_add(1);
        self.resync_requested
    }

    /// Lets the next resync announce the rows that `once` or a skip had settled.
    pub(super) fn unsettle(&mut self) {
        self.present
            .values_mut()
            .filter(|row| row.is_settled())
            .for_each(|row| self.unsaved.mark(row, None, true));
    }

    /// Saves every row as it is now, because there will be no more plans. New pods may pass the limit
    /// here, but not twice over, or restarts would grow the state without end.
    pub(super) fn save_all(&mut self) {
        let has_room = !self.reaches_limit(2);
        let rows = self.present.values_mut().chain(self.gone.values_mut().map(|gone| &mut gone.row));
        for row in rows.filter(|row| has_room || row.state != DeliveryState::New) {
            if row.state == DeliveryState::New {
                row.state = DeliveryState::Held;
            }
            self.unsaved.add(row, true);
        }
    }

    /// The view, sorted by namespace and name.
    pub(super) fn pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.present.values().map(|row| &row.pod)
    }

    /// The `match` key that keeps a pod out of the view.
    pub(super) fn excludes(&self, key: &Key, pod: &Pod) -> Option<&'static str> {
        (!self.present.contains_key(key)).then(|| self.view.matching.excludes(pod).unwrap_or("when"))
    }

    /// Every row that has been in a plan: all that the disk must hold.
    pub(super) fn saved_rows(&self) -> Vec<SavedRow> {
        let rows = self.present.values().chain(self.gone.values().map(|gone| &gone.row));
        let rows = rows.filter(|row| row.state != DeliveryState::New).map(|row| row.to_saved());
        rows.chain(self.forgotten.values().cloned()).collect()
    }

    /// The rows that have an event to come.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Row> {
        let due = self.due.iter().filter_map(|key| self.present.get(key));
        self.gone.values().map(|gone| &gone.row).chain(due).map(Box::as_ref)
    }

    pub(super) fn observe(&mut self, key: &Key, pod: &Arc<Pod>, stamp: Stamp) -> bool {
        if self.forgotten.contains_key(key) {
            return false;
        }
        let (is_held, has_ended) = (self.holds(key), self.view.has_ended(pod));
        if is_held && has_ended && self.may_run(key) {
            return self.wait_for_finished(key, pod, stamp);
        }
        // A restored etcd can bring a pod back.
        self.stopping.remove(key);
        if if is_held { !has_ended } else { self.matches(key, pod) } {
            self.share_first_match(key, pod);
            return self.keep(key, pod, stamp);
        }
        self.reword(key, Reason::Missed, Reason::Unmatched);
        self.retire(key, Some(pod), Reason::Unmatched, stamp)
    }

    fn matches(&mut self, key: &Key, pod: &Arc<Pod>) -> bool {
        // A restored row counts as missed until its pod is found.
        let is_restored = || self.gone.range(rows_of(key)).any(|(_, gone)| gone.reason == Reason::Missed);
        let was_in = || self.present.contains_key(key) || is_restored();
        self.matcher.matches(&self.view.matching, key, pod).unwrap_or_else(was_in)
    }

    /// Puts the pod in the view with this record. Returns whether there is something new to send or to save.
    pub(super) fn keep(&mut self, key: &Key, pod: &Arc<Pod>, stamp: Stamp) -> bool {
        let resumed = self.resume_holding(key, stamp);
        let with_last_ips = self.with_last_ips(key, pod);
        let pod = with_last_ips.as_ref().unwrap_or(pod);
        self.stale |= self.view.follows;
        let Some(row) = self.present.get_mut(key).filter(|row| self.view.same(&row.pod, pod)) else {
            if self.holds(key) {
                self.announce_change(key, pod, stamp);
            } else {
                self.retire(key, None, Reason::Changed, stamp);
                self.enter(key, pod, stamp);
            }
            return true;
        };
        // After a crash, only the saved record tells a removed cgroup from one not yet made, and a leaked one
        // from one still in use.
        let stage = |pod: &Pod| (pod.is_past_its_start(), pod.is_terminal());
        let save =
            self.view.waits_for_stop && row.state != DeliveryState::New && stage(pod) > stage(&row.pod);
        row.refresh(pod);
        if save {
            self.unsaved.add(row, false);
        }
        resumed || save || self.view.follows || self.has_overtaken_owner(pod)
    }

    /// Reuses a row that was never sent, so that a pod that flaps costs nothing.
    pub(super) fn enter(&mut self, key: &Key, pod: &Arc<Pod>, stamp: Stamp) {
        let first_match = self.rows(key).next().map_or(Some(pod.clone()), |row| row.first_match.clone());
        self.gone.extract_if(rows_of(key), |_, gone| gone.row.state == DeliveryState::New).for_each(drop);
        let returned =
            self.gone.extract_if(rows_of(key), |_, gone| self.view.same(&gone.row.pod, pod)).next();
        let reused =
            returned.or_else(|| self.gone.extract_if(rows_of(key), |_, gone| gone.row.is_unsent()).next());
        self.reword(key, Reason::Missed, Reason::Changed);
        let replaces = self.gone.range(rows_of(key)).any(|(_, gone)| gone.reason == Reason::Changed);
        let reason = match (replaces, stamp.live) {
            (true, _) => Reason::Changed,
            (false, true) => Reason::Added,
            (false, false) => Reason::Resync,
        };
        let mut row = match reused {
            Some((_, gone)) => gone.row,
            None => Box::new(Row {
                first_match,
                saves_first_match: self.view.ignores_creates,
                ..Row::new(self.count(), pod.clone(), reason, stamp)
            }),
        };
        row.refresh(pod);
        if row.state != DeliveryState::Sure {
            (row.reason, row.stamp) = (reason, stamp);
        }
        self.insert(key.clone(), row);
    }

    fn insert(&mut self, key: Key, row: Box<Row>) {
        if row.state != DeliveryState::Sure {
            self.due.insert(key.clone());
        }
        if self.view.tracks_ips() {
            self.addresses.add(&key, &row.pod);
        }
        self.present.insert(key, row);
    }

    /// Moves a pod out of the view, if it is in it.
    pub(super) fn retire(
        &mut self,
        key: &Key,
        last: Option<&Arc<Pod>>,
        reason: Reason,
        stamp: Stamp,
    ) -> bool {
        let Some((key, mut row)) = self.present.remove_entry(key) else { return false };
        self.due.remove(&key);
        self.addresses.remove(&key, &row.pod);
        // A delete must carry the tracked values that were announced.
        if let Some(last) = last.filter(|last| self.view.same(&row.pod, last)) {
            row.refresh(last);
        }
        let order = self.count();
        self.gone.insert((key, row.id), Departed::new(row, reason, stamp, order));
        true
    }

    /// Keeps the reasons of a pod's undelivered deletes true to what is known now.
    fn reword(&mut self, key: &Key, from: Reason, to: Reason) {
        for (_, gone) in self.gone.range_mut(rows_of(key)).filter(|(_, gone)| gone.reason == from) {
            gone.reason = to;
        }
    }

    pub(super) fn count(&mut self) -> u64 {
        self.counter = self.counter.wrapping_add(1);
        self.counter
    }
}

impl Departed {
    fn new(row: Box<Row>, reason: Reason, stamp: Stamp, order: u64) -> Self {
        Self { bytes: row.heap_size(), row, reason, stamp, order, stopped: false }
    }
}

pub(super) fn rows_of(key: &Key) -> RangeInclusive<(Key, RowId)> {
    (key.clone(), RowId::MIN)..=(key.clone(), RowId::MAX)
}
