//! A scheduler's pending events, as an operator sees them, and skipping some.

use std::{collections::HashSet, sync::Arc};

use super::{
    ledger::Ledger,
    plan::Step,
    queue::{blockers, roots, without_running_deletes},
    row::{DeliveryState, ResyncId, ResyncToken, Stamp},
    scheduler::Scheduler,
};
use crate::model::{Event, EventKind, Pod, Reason, Time, api::EventState};

pub(crate) struct PendingEvent {
    pub event: Event,
    pub state: EventState,
    pub since: Time,
    pub attempts: u32,
    pub blocked_by: Option<Arc<Pod>>,
    pub last_error: Option<String>,
}

pub(crate) struct Summary {
    pub pods: usize,
    /// How many rows have an event to come.
    pub backlog: usize,
    /// Since when the oldest of those events has been pending.
    pub since: Option<Time>,
    pub failing: bool,
    /// How many deleted pods it waits for, less the old mirrors of static pods that run on.
    pub stopping: usize,
    /// Whether all of them have a place in the state file.
    pub all_planned: bool,
}

impl PendingEvent {
    fn untried(event: Event, state: EventState, since: Time) -> Self {
        Self { event, state, since, attempts: 0, blocked_by: None, last_error: None }
    }
}

impl Scheduler {
    /// The calls under way, then all else in the ledger's order, admitted or not, then the stopping pods.
    pub(crate) fn backlog(&self, now: Time) -> Vec<PendingEvent> {
        let (steps, running, per_event) =
            (self.pending(now), self.running().count(), self.per_event().is_some());
        let roots = roots(&blockers(&steps));
        let describe = |(position, step): (usize, &Step)| {
            let retry = self.retries.get(per_event.then(|| step.id()));
            let blocked_by = roots[position].filter(|_| per_event).map(|root| steps[root].event.pod.clone());
            PendingEvent {
                event: step.event.clone(),
                state: match (&blocked_by, retry) {
                    _ if position < running => EventState::Running,
                    (Some(_), _) => EventState::Blocked,
                    (None, Some(_)) => EventState::Retrying,
                    (None, None) => EventState::Queued,
                },
                since: pending_since(step.stamp, step.failing_since),
                attempts: retry.map_or(0, |retry| retry.attempts),
                blocked_by,
                last_error: retry.and_then(|retry| retry.last_error.clone()),
            }
        };
        let stopping = self.ledger.stopping_rows();
        let stopping = stopping
            .map(|(_, row, wait)| PendingEvent::untried(wait.event(row), EventState::Stopping, wait.since));
        steps.iter().enumerate().map(describe).chain(stopping).collect()
    }

    /// Abandons the events of the pod `uid`, or else all, and returns them as they were. A held pod is forgotten.
    /// Their calls should be cut off; related events wait until those are finished.
    pub(crate) fn skip(&mut self, uid: Option<&str>, now: Time) -> Vec<PendingEvent> {
        let mut skipped = self.backlog(now);
        skipped.retain(|pending| uid.is_none_or(|uid| pending.event.pod.uid == uid));
        let stamp = Stamp { since: now, live: true };
        if let Some(pod) = uid.and_then(|uid| self.ledger.forget_held(uid, !skipped.is_empty(), stamp)) {
            let event = Event { kind: EventKind::Deleted, reason: Reason::Removed, pod };
            skipped.push(PendingEvent::untried(event, EventState::Held, now));
        }
        // A delete that no longer waits would be followed by creates, which nobody asked to skip.
        let chosen: HashSet<_> =
            skipped.iter().map(|pending| (&pending.event.pod.uid, pending.event.kind)).collect();
        self.ledger.release_all(uid, stamp);
        for step in
            self.pending(now).iter().filter(|step| chosen.contains(&(&step.event.pod.uid, step.event.kind)))
        {
            self.ledger.skip(step);
        }
        if !skipped.is_empty() {
            self.replan(now);
        }
        skipped
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary {
            pods: self.ledger.present.len(),
            backlog: self.ledger.due.len() + self.ledger.gone.len(),
            since: self.oldest_pending(),
            failing: !self.retries.is_empty(),
            stopping: self.ledger.stopping.keys().filter(|key| !self.ledger.runs_on(key)).count(),
            all_planned: self.ledger.pending().all(|row| row.state != DeliveryState::New),
        }
    }

    /// The pods that the resync `id` still waits for.
    pub(crate) fn awaited(&self, id: ResyncId) -> Vec<Arc<Pod>> {
        let awaits = |token: &Option<ResyncToken>| token.as_deref().is_some_and(|first| *first <= id);
        let sending: HashSet<_> =
            self.running().filter(|step| awaits(&step.awaited)).map(|step| step.id().0).collect();
        let unannounced = self.ledger.resync_announced < id;
        let rows = self
            .ledger
            .pending()
            .filter(|row| unannounced || awaits(&row.awaited) || sending.contains(&row.id));
        rows.map(|row| row.pod.clone()).collect()
    }

    /// From the rows, because drafting a long backlog is too costly for each scrape.
    fn oldest_pending(&self) -> Option<Time> {
        let Ledger { present, due, gone, .. } = &self.ledger;
        let running = self.running().map(|step| pending_since(step.stamp, step.failing_since));
        let deletes =
            gone.values().map(|gone| pending_since(gone.stamp, gone.row.failing_since(EventKind::Deleted)));
        let unsent = gone.values().map(|gone| &gone.row).filter(|row| row.is_unsent());
        let creates = due.iter().filter_map(|key| present.get(key)).chain(unsent);
        let creates = creates.map(|row| pending_since(row.stamp, row.failing_since(EventKind::Created)));
        running.chain(deletes).chain(creates).min().filter(|_| self.policy.is_some())
    }

    fn pending(&self, now: Time) -> Vec<Step> {
        let mut steps: Vec<Step> = self.running().cloned().collect();
        if self.policy.is_some() {
            steps.extend(without_running_deletes(self.ledger.draft_with(None, now).steps, &steps));
        }
        steps
    }
}

/// An event may have begun to fail in an earlier run.
fn pending_since(stamp: Stamp, failing_since: Option<Time>) -> Time {
    failing_since.map_or(stamp.since, |since| since.min(stamp.since))
}
