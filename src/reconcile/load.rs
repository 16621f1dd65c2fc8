//! The bounds on what a ledger holds of pods that have left.

use std::sync::Arc;

use super::{
    cache::Key,
    ledger::{Ledger, Load},
    row::{DeliveryState, Row},
};
use crate::model::Pod;

/// A row that is gone or stopping.
struct Leaver<'a> {
    key: &'a Key,
    row: &'a Row,
    order: u64,
    bytes: usize,
}

impl Ledger {
    /// Whether so many deletes are pending that no new pod may be announced.
    pub(super) fn is_full(&self) -> bool {
        self.reaches_limit(1)
    }

    /// Whether the pending deletes have reached the limit so many `times`.
    pub(super) fn reaches_limit(&self, times: usize) -> bool {
        self.pending_deletes()
            .reaches(Load { rows: times * self.limit.rows, bytes: times * self.limit.bytes })
    }

    /// Where, in the order of departures, a plan must stop taking in pods that have already left, since each
    /// adds a delete. `None` if there is room for all.
    pub(super) fn cutoff(&self) -> Option<u64> {
        let mut pending = self.pending_deletes();
        if pending.reaches(self.limit) {
            return Some(0);
        }
        for leaver in oldest_first(self.unannounced()) {
            if pending.reaches(self.limit) {
                return Some(leaver.order);
            }
            pending = pending.plus(leaver.bytes);
        }
        None
    }

    /// Forgets and returns the oldest departed pods that were never attempted, if there are too many.
    pub(super) fn shed(&mut self) -> Vec<Arc<Pod>> {
        let mut load = Load::of(self.unannounced());
        if !load.exceeds(self.limit) {
            return Vec::new();
        }
        let mut dropped = Vec::new();
        for Leaver { key, row, bytes, .. } in oldest_first(self.unannounced()) {
            if load.exceeds(self.limit) {
                load = Load { rows: load.rows - 1, bytes: load.bytes - bytes };
                dropped.push(((key.clone(), row.id), row.stamp));
            }
        }
        let forget = |(id, stamp): ((Key, _), _)| {
            if !self.gone.contains_key(&id) {
                self.release(&id.0, stamp);
            }
            self.gone.remove(&id).map(|gone| gone.row.pod)
        };
        dropped.into_iter().filter_map(forget).collect()
    }

    fn pending_deletes(&self) -> Load {
        Load::of(self.leavers().filter(|leaver| leaver.row.state != DeliveryState::New))
    }

    fn unannounced(&self) -> impl Iterator<Item = Leaver<'_>> {
        self.leavers().filter(|leaver| leaver.row.state == DeliveryState::New)
    }

    fn leavers(&self) -> impl Iterator<Item = Leaver<'_>> {
        let gone = self.gone.iter().map(|((key, _), gone)| (key, &*gone.row, gone.order, gone.bytes));
        let stopping = self.stopping_rows().map(|(key, row, wait)| (key, row, wait.order, wait.bytes));
        gone.chain(stopping).map(|(key, row, order, bytes)| Leaver { key, row, order, bytes })
    }
}

fn oldest_first<'a>(leavers: impl Iterator<Item = Leaver<'a>>) -> Vec<Leaver<'a>> {
    let mut leavers: Vec<Leaver<'a>> = leavers.collect();
    leavers.sort_unstable_by_key(|leaver| leaver.order);
    leavers
}

impl Load {
    fn of<'a>(rows: impl Iterator<Item = Leaver<'a>>) -> Self {
        rows.fold(Self::default(), |sum, leaver| sum.plus(leaver.bytes))
    }

    /// With one more row of that size.
    fn plus(self, bytes: usize) -> Self {
        Self { rows: self.rows + 1, bytes: self.bytes + bytes }
    }

    fn reaches(self, limit: Self) -> bool {
        self.rows >= limit.rows || self.bytes >= limit.bytes
    }

    fn exceeds(self, limit: Self) -> bool {
        self.rows > limit.rows || self.bytes > limit.bytes
    }
}
