//! A ledger's row: one pod with one set of tracked values, and what the listener knows of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stopping::Wait;
use crate::model::{Event, EventKind, Pod, Reason, Time};

pub(crate) type RowId = u64;

pub(super) struct Row {
    pub id: RowId,
    pub pod: Arc<Pod>,
    pub presence: Presence,
    delivery: Delivery,
    /// The reason that its next create will give.
    pub reason: Reason,
    /// When that create became pending.
    pub stamp: Stamp,
    /// Where its latest create came in the order of all that this run has planned; 0 for none.
    pub turn: u64,
    /// The record that let it into the view, which tells an edit of `match` from the pod's own change.
    /// `None` once a create may have had an effect, since it must then get its delete.
    pub first_match: Option<Arc<Pod>>,
    /// Only where creates run nothing. Elsewhere each first call would need another sync, to take it back.
    saves_first_match: bool,
    /// The event that fails, and since when. After a restart, that keeps it behind the healthy ones.
    failing: Option<(EventKind, Time)>,
    /// Whether the row has been handed out for saving as it is now.
    is_saved: bool,
}

/// Where a row is. Most are present, so the other cases are boxed.
pub(super) enum Presence {
    Present,
    /// Its pod has ended, but it stays in the view until the containers have stopped.
    Stopping(Box<Departure>, Box<Wait>),
    /// It has left the view, and its delete is pending.
    Gone(Box<Departure>),
    /// Its pod lives, but an operator has said that it gets no more events.
    Forgotten,
}

pub(super) struct Departure {
    /// The reason that its delete will give.
    pub reason: Reason,
    pub stamp: Stamp,
    pub order: u64,
    /// The size of its records.
    pub bytes: usize,
    /// Its containers are known to have stopped.
    pub has_stopped: bool,
}

/// Whether the listener knows of a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    /// It has been in no plan, and is not saved.
    New,
    /// Saved, but its create has yet to be sent. After a restart it counts as `Maybe`.
    Planned,
    /// Its create is under way, and no later plan has asked for another.
    Sending,
    Maybe,
    /// Its create is confirmed, and any resync repeats it.
    Sure,
    /// The same with `once`, so that only a requested resync repeats it.
    Once,
    /// An operator has skipped its create, and only a requested resync repeats it.
    Skipped,
}

/// When an event became pending, and why.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub since: Time,
    /// The pod changed while podbell watched; else the event is from a start, a reload or a resync.
    pub live: bool,
}

/// A row as the disk holds it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SavedRow {
    pub id: RowId,
    pub pod: Arc<Pod>,
    pub mark: Option<Mark>,
    pub first_match: Option<Arc<Pod>>,
}

/// What a restart must know of a row's presence and delivery. With none, the listener may know the row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Mark {
    Confirmed,
    Skipped,
    Forgotten,
    Failing { event: EventKind, since: Time },
}

/// What the disk has yet to learn.
#[derive(Default)]
pub(crate) struct Unsaved {
    /// In order, so that the last one for a row counts. `None` removes the row.
    pub rows: Vec<(RowId, Option<SavedRow>)>,
    /// Whether it must outlast a power loss. Otherwise losing it only repeats an event.
    pub sync: bool,
}

impl Row {
    pub(super) fn new(id: RowId, pod: Arc<Pod>, stamp: Stamp, saves_first_match: bool) -> Self {
        Self {
            id,
            first_match: Some(pod.clone()),
            pod,
            presence: Presence::Present,
            delivery: Delivery::New,
            reason: Reason::Resync,
            stamp,
            turn: 0,
            saves_first_match,
            failing: None,
            is_saved: false,
        }
    }

    /// It counts as missed until its pod is found.
    pub(super) fn restore(SavedRow { id, pod, mark, first_match }: SavedRow, stamp: Stamp) -> Self {
        let mut row = Self {
            first_match,
            delivery: Delivery::Maybe,
            is_saved: true,
            ..Self::new(id, pod, stamp, true)
        };
        row.presence = Presence::Gone(row.departing(Reason::Missed, stamp, id));
        match mark {
            Some(Mark::Confirmed) => row.delivery = Delivery::Once,
            Some(Mark::Skipped) => row.delivery = Delivery::Skipped,
            Some(Mark::Forgotten) => row.presence = Presence::Forgotten,
            Some(Mark::Failing { event, since }) => row.failing = Some((event, since)),
            None => {}
        }
        row
    }

    /// `None` while it has been in no plan.
    pub(super) fn to_saved(&self) -> Option<SavedRow> {
        let first_match = self.first_match.clone().filter(|_| self.saves_first_match);
        let saved = SavedRow { id: self.id, pod: self.pod.clone(), mark: self.mark(), first_match };
        (self.delivery != Delivery::New).then_some(saved)
    }

    pub(super) fn is_in_view(&self) -> bool {
        matches!(self.presence, Presence::Present | Presence::Stopping(..))
    }

    /// `None` unless it is stopping or gone.
    pub(super) fn departure(&self) -> Option<&Departure> {
        match &self.presence {
            Presence::Stopping(departure, _) | Presence::Gone(departure) => Some(departure),
            Presence::Present | Presence::Forgotten => None,
        }
    }

    pub(super) fn departing(&self, reason: Reason, stamp: Stamp, order: u64) -> Box<Departure> {
        let first = self.first_match.iter().filter(|first| !Arc::ptr_eq(first, &self.pod));
        let bytes = first.chain([&self.pod]).map(|pod| pod.heap_size()).sum();
        Box::new(Departure { reason, stamp, order, bytes, has_stopped: false })
    }

    pub(super) fn event(&self, kind: EventKind) -> Event {
        let departure = self.departure().filter(|_| kind == EventKind::Deleted);
        Event {
            kind,
            reason: departure.map_or(self.reason, |departure| departure.reason),
            pod: self.pod.clone(),
        }
    }

    pub(super) fn delivery(&self) -> Delivery {
        self.delivery
    }

    pub(super) fn is_unsent(&self) -> bool {
        matches!(self.delivery, Delivery::New | Delivery::Planned)
    }

    /// Whether it is in the view, and its create is pending.
    pub(super) fn is_due(&self) -> bool {
        self.is_in_view() && self.delivery != Delivery::Sure && !self.is_settled()
    }

    /// Whether no start, reload or timer announces it again.
    pub(super) fn is_settled(&self) -> bool {
        matches!(self.delivery, Delivery::Once | Delivery::Skipped)
    }

    pub(super) fn failing_since(&self, kind: EventKind) -> Option<Time> {
        self.failing.filter(|(event, _)| *event == kind).map(|(_, since)| since)
    }

    /// A new mark is saved at once. A stale one that settles the row would lose a create, so its end is synced.
    pub(super) fn set_delivery(&mut self, delivery: Delivery, unsaved: &mut Unsaved) {
        let (mark, was_settled) = (self.mark(), self.is_settled());
        self.delivery = delivery;
        self.failing = self.failing.filter(|_| delivery != Delivery::Sure && !self.is_settled());
        self.is_saved &= self.mark() == mark;
        if self.mark() != mark {
            self.save(was_settled, unsaved);
        }
    }

    pub(super) fn set_failing(&mut self, failing: Option<(EventKind, Time)>, unsaved: &mut Unsaved) {
        if self.failing != failing {
            (self.failing, self.is_saved) = (failing, false);
            self.save(false, unsaved);
        }
    }

    /// A record that has merely changed is saved with the next create.
    pub(super) fn set_record(&mut self, pod: &Arc<Pod>) {
        self.is_saved = self.is_saved && (Arc::ptr_eq(&self.pod, pod) || self.pod == *pod);
        self.pod = pod.clone();
    }

    pub(super) fn set_first_match(&mut self, pod: Option<Arc<Pod>>) {
        self.is_saved &= self.first_match == pod || !self.saves_first_match;
        self.first_match = pod;
    }

    /// Hands it out for saving, unless the disk has it as it is.
    pub(super) fn save(&mut self, sync: bool, unsaved: &mut Unsaved) {
        if let Some(saved) = self.to_saved().filter(|_| !self.is_saved) {
            unsaved.rows.push((self.id, Some(saved)));
            (self.is_saved, unsaved.sync) = (true, unsaved.sync || sync);
        }
    }

    fn mark(&self) -> Option<Mark> {
        match (&self.presence, self.delivery) {
            (Presence::Forgotten, _) => Some(Mark::Forgotten),
            (_, Delivery::Once) => Some(Mark::Confirmed),
            (_, Delivery::Skipped) => Some(Mark::Skipped),
            _ => self.failing.map(|(event, since)| Mark::Failing { event, since }),
        }
    }
}

impl Stamp {
    pub(super) fn live(since: Time) -> Self {
        Self { since, live: true }
    }
}
