//! Turning a ledger into events: draft a plan and commit it; then begin each step, and record its end.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    cache::Key,
    ledger::{Departed, Ledger},
    row::{DeliveryState, Mark, ResyncId, ResyncToken, Row, RowId, Stamp},
};
use crate::model::{Event, EventKind, Reason, Time};

/// Names a step from one plan to the next.
pub(super) type StepId = (RowId, EventKind);

/// A listener's pending events, in a safe order. Creates that are under way are left out.
pub(super) struct Plan {
    pub steps: Vec<Step>,
    /// The first of the merged resyncs that this plan carries out.
    pub resync: Option<ResyncToken>,
    /// Too many deletes are pending, so new pods and resyncs were left for a later plan.
    pub partial: bool,
    stale: bool,
}

#[derive(Clone)]
pub(super) struct Step {
    pub event: Event,
    pub key: Key,
    pub stamp: Stamp,
    /// Whether a resync waits for it.
    pub resync: bool,
    /// When it first failed, perhaps in an earlier run.
    pub failing_since: Option<Time>,
    /// A create under way has its row's token, so that the row can wait for a later resync.
    pub awaited: Option<ResyncToken>,
    row: RowId,
    /// A create whose delete follows in the same plan.
    paired: bool,
    /// Its pod competes with another for an address.
    contested: bool,
}

impl Ledger {
    /// What may be sent now.
    pub(super) fn draft(&self, now: Time) -> Plan {
        self.draft_with(self.cutoff(), now)
    }

    /// The pending deletes, then the pods that came and went, then the creates. With a `cutoff`, the only new
    /// pods are those that departed before it.
    pub(super) fn draft_with(&self, cutoff: Option<u64>, now: Time) -> Plan {
        let partial = cutoff.is_some();
        let admitted = |row: &Row, departure: Option<u64>| {
            !partial || row.state != DeliveryState::New || departure.is_some_and(|order| Some(order) < cutoff)
        };
        // A resync announces every pod, so it waits until new ones may be told of.
        let resync = !partial && self.resync_requested > self.resync_announced;
        let contested = self.contested();
        let step = |key: &Key, row: &Row, kind: EventKind, reason: Reason, stamp: Stamp| Step {
            event: Event { kind, reason, pod: row.pod.clone() },
            key: key.clone(),
            stamp,
            resync: resync || row.awaited.is_some(),
            failing_since: row.failing_since(kind),
            awaited: None,
            row: row.id,
            paired: false,
            contested: contested.contains(key),
        };

        let mut gone: Vec<(&Key, &Departed)> = self.gone.iter().map(|((key, _), gone)| (key, gone)).collect();
        gone.retain(|(_, gone)| admitted(&gone.row, Some(gone.order)));
        gone.sort_unstable_by_key(|(_, gone)| (gone.row.is_unsent(), gone.order));
        let mut steps = Vec::new();
        for &(key, Departed { row, reason, stamp, .. }) in &gone {
            if row.is_unsent() {
                steps
                    .push(Step { paired: true, ..step(key, row, EventKind::Created, row.reason, row.stamp) });
            }
            steps.push(step(key, row, EventKind::Deleted, *reason, *stamp));
        }

        let wanted = |key: &Key, row: &Row| {
            admitted(row, self.stopping.get(key).map(|wait| wait.order)) && row.mark != Some(Mark::Skipped)
        };
        for (key, row) in self.creates(&gone, resync, wanted) {
            let stamp = match row.state {
                DeliveryState::Sure | DeliveryState::Sending => Stamp { since: now, live: !resync },
                _ => row.stamp,
            };
            steps.push(step(key, row, EventKind::Created, row.reason, stamp));
        }
        Plan {
            steps,
            resync: resync.then(|| Arc::new(self.resync_announced + 1)),
            partial,
            stale: self.stale,
        }
    }

    /// Records a fresh draft as pending. `unsaved` must reach the disk before any of it is sent.
    pub(super) fn commit(&mut self, plan: &Plan) {
        self.stale = false;
        if let Some(token) = &plan.resync {
            self.resync_announced = self.resync_requested;
            self.resyncs.retain(|token| token.strong_count() > 0);
            self.resyncs.push(Arc::downgrade(token));
        }
        for step in &plan.steps {
            let turn = self.count();
            let Some((row, present)) = find(&mut self.present, &mut self.gone, step) else { continue };
            // A delete that goes out may undo what the listener knew of this row.
            row.state = if row.is_unsent() { DeliveryState::Held } else { DeliveryState::Maybe };
            row.awaited = row.awaited.take().or_else(|| plan.resync.clone());
            if row.is_settled() {
                self.unsaved.mark(row, None, true);
            }
            if step.event.kind == EventKind::Created {
                (row.stamp, row.turn) = (step.stamp, turn);
                self.unsaved.add(row, true);
            }
            if present {
                self.due.insert(step.key.clone());
            }
        }
    }

    /// `plan` failed as a whole, so its resync and its changes of record are pending again.
    pub(super) fn take_back(&mut self, plan: &Plan) {
        self.stale |= plan.stale;
        if let Some(first) = &plan.resync {
            self.resync_announced = **first - 1;
        }
    }

    /// The step's event as it would be planned now, unless a change has overtaken it.
    pub(super) fn current(&self, step: &Step) -> Option<Event> {
        let kind = step.event.kind;
        let present = self.present.get(&step.key).filter(|row| row.id == step.row);
        let (row, reason) = match (kind, present, self.gone.get(&(step.key.clone(), step.row))) {
            (EventKind::Created, Some(row), _) if row.state != DeliveryState::Sure => (row, row.reason),
            (EventKind::Created, _, Some(gone)) if gone.row.is_unsent() => (&gone.row, gone.row.reason),
            (EventKind::Deleted, _, Some(gone)) if !gone.row.is_unsent() => (&gone.row, gone.reason),
            _ => return None,
        };
        self.view.same(&row.pod, &step.event.pod).then(|| Event { kind, reason, pod: row.pod.clone() })
    }

    /// `step` is about to be sent, once `unsaved` has reached the disk.
    pub(super) fn begin(&mut self, step: &mut Step) {
        let Some((row, _)) = find(&mut self.present, &mut self.gone, step) else { return };
        if step.event.kind == EventKind::Deleted {
            return;
        }
        if !self.view.ignores_creates {
            row.drop_first_match();
        }
        self.unsaved.add(row, true);
        if step.paired {
            row.state = DeliveryState::Maybe;
        } else {
            (row.state, step.awaited) = (DeliveryState::Sending, row.awaited.take());
        }
    }

    /// The listener has applied `step`.
    pub(super) fn confirm(&mut self, step: &Step) {
        self.complete(step, (self.once && !step.contested).then_some(Mark::Confirmed));
    }

    /// `step` is not tried again. A create stays on the disk for its delete, and a resync repeats it.
    pub(super) fn abandon(&mut self, step: &Step) {
        self.complete(step, None);
    }

    /// As `abandon`, for any step that is pending, and so that no restart brings it back.
    pub(super) fn skip(&mut self, step: &Step) {
        if let Some((row, true)) = find(&mut self.present, &mut self.gone, step)
            && step.event.kind == EventKind::Created
        {
            (row.state, row.awaited) = (DeliveryState::Sending, None);
        }
        self.complete(step, Some(Mark::Skipped));
        self.unsaved.sync = true;
    }

    /// `step` was not confirmed. Returns whether it is still the one to send for its row.
    pub(super) fn fail(&mut self, step: &mut Step) -> bool {
        let Some((row, _)) = find(&mut self.present, &mut self.gone, step) else { return false };
        let awaited = step.awaited.take().filter(|_| row.state != DeliveryState::Sure);
        row.awaited = awaited.or(row.awaited.take());
        let latest = row.state == DeliveryState::Sending;
        if latest {
            row.state = DeliveryState::Maybe;
        }
        (latest || step.event.kind == EventKind::Deleted) && self.current(step).is_some()
    }

    /// Remembers across restarts that `step` fails, so that it stays behind healthy ones.
    pub(super) fn mark_failing(&mut self, step: &Step, since: Time) {
        if let Some((row, _)) = find(&mut self.present, &mut self.gone, step) {
            self.unsaved.mark(row, Some(Mark::Failing { event: step.event.kind, since }), false);
        }
    }

    /// The newest resync that the listener has confirmed in full.
    pub(super) fn resynced(&self) -> ResyncId {
        let earliest = self.resyncs.iter().find_map(|token| token.upgrade());
        earliest.map_or(self.resync_announced, |first| *first - 1)
    }

    fn complete(&mut self, step: &Step, mark: Option<Mark>) {
        if step.event.kind == EventKind::Deleted {
            // A pod that has returned meanwhile keeps its row, which is due again.
            let removed = self.gone.remove(&(step.key.clone(), step.row));
            return self.unsaved.forget.extend(removed.map(|gone| gone.row.id));
        }
        let Some((row, present)) = find(&mut self.present, &mut self.gone, step) else { return };
        if !step.paired {
            row.reason = Reason::Resync;
        }
        if row.state == DeliveryState::Sending {
            row.state = DeliveryState::Sure;
            self.unsaved.mark(row, mark, false);
            if present {
                self.due.remove(&step.key);
            }
        } else if row.failing_since(EventKind::Created).is_some() {
            self.unsaved.mark(row, None, false);
        }
    }

    /// The present rows to announce after the deletes of `gone`, in order.
    fn creates<'a>(
        &'a self,
        gone: &[(&'a Key, &'a Departed)],
        resync: bool,
        wanted: impl Fn(&Key, &Row) -> bool,
    ) -> Vec<(&'a Key, &'a Row)> {
        let row = |key: &'a Key| self.present.get(key).map(Box::as_ref).filter(|row| wanted(key, row));
        let waiting = |key: &&'a Key| row(key).is_some_and(|row| row.state != DeliveryState::Sending);
        let mut keys: BTreeSet<&Key> = self.due.iter().filter(waiting).collect();
        if resync {
            keys.extend(self.present.iter().filter(|(_, row)| !row.is_settled()).map(|(key, _)| key));
        }
        keys.extend(gone.iter().flat_map(|(key, gone)| self.colliding(key, &gone.row.pod)));
        keys.extend(self.overtaken_owners());
        // Each create takes a name or an address from its owner, who must then have the last word.
        let (mut unchecked, mut creates): (Vec<&Key>, _) = (keys.iter().copied().collect(), Vec::new());
        while let Some(key) = unchecked.pop() {
            if let Some(row) = row(key) {
                creates.push((key, row));
                unchecked.extend(self.outranking(key).filter(|owner| keys.insert(owner)));
            }
        }
        creates.sort_by_cached_key(|(key, _)| (self.place(key), *key));
        creates
    }
}

/// A step's row, and whether it is present.
fn find<'a>(
    present: &'a mut BTreeMap<Key, Box<Row>>,
    gone: &'a mut BTreeMap<(Key, RowId), Departed>,
    step: &Step,
) -> Option<(&'a mut Row, bool)> {
    match present.get_mut(&step.key) {
        Some(row) if row.id == step.row => Some((row, true)),
        _ => gone.get_mut(&(step.key.clone(), step.row)).map(|gone| (&mut *gone.row, false)),
    }
}

impl Plan {
    /// Whether there is nothing to send.
    pub(super) fn is_idle(&self) -> bool {
        self.resync.is_none() && !self.stale && self.steps.is_empty()
    }
}

impl Step {
    pub(super) fn id(&self) -> StepId {
        (self.row, self.event.kind)
    }
}
