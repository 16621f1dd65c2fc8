//! A ledger's row: one pod with one set of tracked values, and what the listener knows of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{EventKind, Pod, Reason, Time};

pub(crate) type RowId = u64;

/// Numbers a listener's resyncs, from 1.
pub(crate) type ResyncId = u32;

/// A resync is complete once nothing holds its token.
pub(super) type ResyncToken = Arc<ResyncId>;

pub(super) struct Row {
    pub id: RowId,
    pub pod: Arc<Pod>,
    pub state: DeliveryState,
    /// The reason that its next create will give.
    pub reason: Reason,
    /// When that create became pending.
    pub stamp: Stamp,
    pub mark: Option<Mark>,
    /// The record that let it into the view, which tells an edit of `match` from the pod's own change.
    /// `None` once a create may have had an effect, since it must then get its delete.
    pub first_match: Option<Arc<Pod>>,
    /// Only where creates run nothing. Elsewhere each first call would need another sync, to take it back.
    pub saves_first_match: bool,
    /// Whether this very record and mark have been handed out for saving.
    pub saved: bool,
    /// Where its latest create came in the order of all that this run has planned; 0 for none.
    pub turn: u64,
    /// The earliest resync that waits for this row.
    pub awaited: Option<ResyncToken>,
}

/// Whether the listener knows of a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DeliveryState {
    /// It has been in no plan.
    New,
    /// Planned and saved, but its create has yet to be sent. After a restart it counts as `Maybe`.
    Held,
    /// Its create is under way, and no later plan has asked for another.
    Sending,
    Maybe,
    Sure,
}

/// When an event became pending, and why.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub since: Time,
    /// The pod changed while podbell watched; else the event is from a start, a reload or a resync.
    pub live: bool,
}

/// What a restart must know of a row besides its record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Mark {
    /// A listener with `once` has confirmed its create.
    Confirmed,
    /// An operator has skipped its create.
    Skipped,
    /// An operator has made the listener forget the pod, so it gets no more events.
    Forgotten,
    Failing {
        event: EventKind,
        since: Time,
    },
}

/// A row as the disk holds it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SavedRow {
    pub id: RowId,
    pub pod: Arc<Pod>,
    pub mark: Option<Mark>,
    pub first_match: Option<Arc<Pod>>,
}

/// What the disk has yet to learn.
#[derive(Default)]
pub(crate) struct Unsaved {
    pub rows: Vec<SavedRow>,
    pub forget: Vec<RowId>,
    /// Whether it must outlast a power loss. Otherwise losing it only repeats an event.
    pub sync: bool,
}

impl Row {
    pub(super) fn new(id: RowId, pod: Arc<Pod>, reason: Reason, stamp: Stamp) -> Self {
        let state = DeliveryState::New;
        Self {
            id,
            pod,
            state,
            reason,
            stamp,
            mark: None,
            first_match: None,
            saves_first_match: true,
            saved: false,
            turn: 0,
            awaited: None,
        }
    }

    pub(super) fn restore(SavedRow { id, pod, mark, first_match }: SavedRow, stamp: Stamp) -> Self {
        let mut row = Self { mark, first_match, saved: true, ..Self::new(id, pod, Reason::Resync, stamp) };
        row.state = if row.is_settled() { DeliveryState::Sure } else { DeliveryState::Maybe };
        row
    }

    pub(super) fn is_unsent(&self) -> bool {
        matches!(self.state, DeliveryState::New | DeliveryState::Held)
    }

    /// Whether only a requested resync announces it again, and no start, reload or timer.
    pub(super) fn is_settled(&self) -> bool {
        matches!(self.mark, Some(Mark::Confirmed | Mark::Skipped))
    }

    pub(super) fn failing_since(&self, kind: EventKind) -> Option<Time> {
        match self.mark {
            Some(Mark::Failing { event, since }) if event == kind => Some(since),
            _ => None,
        }
    }

    pub(super) fn refresh(&mut self, pod: &Arc<Pod>) {
        self.saved = self.saved && (Arc::ptr_eq(&self.pod, pod) || self.pod == *pod);
        self.pod = pod.clone();
    }

    pub(super) fn drop_first_match(&mut self) {
        self.saved &= self.first_match.take().is_none() || !self.saves_first_match;
    }

    pub(super) fn heap_size(&self) -> usize {
        let first = self.first_match.iter().filter(|first| !Arc::ptr_eq(first, &self.pod));
        first.chain([&self.pod]).map(|pod| pod.heap_size()).sum()
    }

    pub(super) fn to_saved(&self) -> SavedRow {
        let first_match = self.first_match.clone().filter(|_| self.saves_first_match);
        SavedRow { id: self.id, pod: self.pod.clone(), mark: self.mark, first_match }
    }
}

impl Unsaved {
    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.forget.is_empty()
    }

    /// Adds `row`, unless the disk has it as it is.
    pub(super) fn add(&mut self, row: &mut Row, sync: bool) {
        if !row.saved {
            row.saved = true;
            self.rows.push(row.to_saved());
            self.sync |= sync;
        }
    }

    /// Saves a new mark at once; a record that has merely changed waits for its next create.
    pub(super) fn mark(&mut self, row: &mut Row, mark: Option<Mark>, sync: bool) {
        if row.mark != mark {
            (row.mark, row.saved) = (mark, false);
            self.add(row, sync);
        }
    }
}
