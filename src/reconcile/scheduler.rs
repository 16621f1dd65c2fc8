//! One listener's scheduler: a state machine that says what to do next, and is told how each call ended.
//!
//! A driver asks `next` until it is told to wait. It asks again once that time has come, or after `apply`,
//! `finish` or any request.

use std::{mem, sync::Arc, time::Duration};

use governor::Quota;

use super::{
    cache::{Cache, Change, Key},
    ledger::Ledger,
    limiter::Limiter,
    matcher::WhenFailure,
    plan::{Plan, Step},
    queue::{Blocked, Queue},
    retries::{Retries, Subject},
    row::{ResyncId, SavedRow, Unsaved},
    stopping::StopReport,
    view::View,
};
use crate::model::{Event, Notification, Origin, Pod, Time, cgroup::Reading};

/// What a listener hears of, and how.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Policy {
    pub view: View,
    /// How often changes are admitted; `None` for no limit.
    pub quota: Option<Quota>,
    pub resync_every: Option<Duration>,
    /// `None` for one call per notification, and one at a time.
    pub per_event: Option<PerEvent>,
    /// Whether calls carry the view. Gathering it is the one cost that grows with it.
    pub wants_pods: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PerEvent {
    pub concurrency: usize,
    pub give_up_after: Option<Duration>,
    pub once: bool,
}

pub(crate) enum Action {
    /// Write this to the disk before asking again.
    Save(Unsaved),
    /// Start this call, and `finish` it when it ends.
    Call(Call),
    /// These events wait for related ones, which is worth logging.
    Blocked(Vec<Blocked>),
    /// There is nothing to do until that time.
    Wait(Option<Time>),
}

pub(crate) struct Call {
    /// Names the call.
    pub sequence: u64,
    pub dropped: u64,
    pub events: Vec<Event>,
    pub resync: bool,
    pub pods: Arc<[Arc<Pod>]>,
}

/// How a call ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome<'a> {
    Confirmed,
    Failed {
        cause: &'a str,
        retry_after: Option<Duration>,
    },
    /// It was cut off through no fault of its own.
    Interrupted,
}

/// What became of a call's events.
#[derive(Debug, PartialEq)]
pub(crate) enum Disposition {
    /// `recovered` counts the failures before it, and `delay` is the time since the change.
    Confirmed {
        recovered: Option<u32>,
        delay: Option<Duration>,
    },
    Failed {
        attempt: u32,
        retry_in: Duration,
    },
    Abandoned {
        attempts: u32,
        after: Duration,
    },
    Interrupted,
}

/// The numbers in a payload that never go back while the agent runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub sequence: u64,
    pub dropped: u64,
}

pub(crate) struct Scheduler {
    pub(super) ledger: Ledger,
    /// `None` until it is attached; the restored rows mean nothing before that.
    pub(super) policy: Option<Policy>,
    pub(super) retries: Retries,
    pub(super) counters: Counters,
    /// The steps of a per-event listener.
    queue: Queue,
    /// The notification under way of any other, with the time of its oldest change.
    batch: Option<(Plan, Time)>,
    limiter: Limiter,
    /// The time of the oldest change that is in no plan yet.
    changed_at: Option<Time>,
    /// The latest plan left new pods out.
    partial: bool,
    /// A plan was made since the last wait. Its calls start before another is, or saves could crowd them out.
    just_planned: bool,
    /// The view as of the latest plan.
    pods: Arc<[Arc<Pod>]>,
    /// A call that has begun, and waits only for its save.
    prepared: Option<Call>,
    blocked: Vec<Blocked>,
    /// The end of a receiver's `Retry-After`.
    throttled_until: Time,
    resync_at: Option<Time>,
}

impl Call {
    /// The payload, dated now.
    pub(crate) fn into_notification(self, origin: &Origin, listener: &str) -> Notification {
        let Self { sequence, dropped, events, resync, pods } = self;
        Notification { dropped, events, resync, pods, ..origin.notification(listener, sequence) }
    }
}

impl Default for PerEvent {
    fn default() -> Self {
        Self { concurrency: 1, give_up_after: None, once: false }
    }
}

impl Scheduler {
    pub(crate) fn new(rows: Vec<SavedRow>, counters: Counters, now: Time) -> Self {
        Self {
            ledger: Ledger::restore(rows, now),
            policy: None,
            retries: Retries::default(),
            counters,
            queue: Queue::default(),
            batch: None,
            limiter: Limiter::default(),
            changed_at: None,
            partial: false,
            just_planned: false,
            pods: Arc::default(),
            prepared: None,
            blocked: Vec::new(),
            throttled_until: now,
            resync_at: None,
        }
    }

    /// Starts following `cache`, with no call under way. The resync is planned at once, so that no later
    /// change gets into it.
    pub(crate) fn attach(&mut self, policy: Policy, cache: &Cache, now: Time) {
        let once = policy.per_event.is_some_and(|per_event| per_event.once);
        self.ledger.attach(policy.view.clone(), once, cache, now);
        self.limiter = Limiter::new(policy.quota, now);
        self.resync_at = policy.resync_every.map(|every| now + every);
        (self.policy, self.queue, self.throttled_until) = (Some(policy), Queue::default(), now);
        self.retries.reset(self.per_event().is_some(), now);
        self.wake(now);
        self.admit(now);
    }

    /// Records the `changes` that led to `cache`. Returns whether `next` may have something new to say.
    pub(crate) fn apply(&mut self, changes: &[Change], cache: &Cache, now: Time) -> bool {
        let mut news = false;
        for change in changes {
            news |= self.ledger.apply(change, now);
        }
        news |= self.ledger.follow_ip(cache, now);
        if news {
            self.wake(now);
        }
        news
    }

    /// The pods on which `when` has begun to fail since the last call.
    pub(crate) fn take_when_failures(&mut self) -> Vec<WhenFailure> {
        mem::take(&mut self.ledger.matcher.failures)
    }

    /// The pods that an edit of `match` has made it forget since the last call.
    pub(crate) fn take_excluded(&mut self) -> Vec<Arc<Pod>> {
        mem::take(&mut self.ledger.excluded)
    }

    /// The view, sorted by namespace and name.
    pub(crate) fn pods(&self) -> Vec<Arc<Pod>> {
        self.ledger.pods().cloned().collect()
    }

    /// Turns `waitForStop` on, for the pods that end from now on.
    pub(crate) fn start_waiting(&mut self) {
        self.ledger.view.waits_for_stop = true;
    }

    /// The pods whose cgroups a driver with `waitForStop` must read: once before `attach`, then over and over.
    pub(crate) fn stopping_pods(&self) -> Vec<Arc<Pod>> {
        self.ledger.stopping_pods()
    }

    pub(crate) fn record_reading(&mut self, pod: &Pod, reading: Reading, now: Time) -> Option<StopReport> {
        self.ledger.record_reading(&Key::of(pod), reading, now).inspect(|_| self.wake(now))
    }

    /// Forgets and returns the pods that came and went while the listener was too far behind.
    pub(crate) fn shed(&mut self) -> Vec<Arc<Pod>> {
        let dropped = self.ledger.shed();
        self.counters.dropped += dropped.len() as u64;
        dropped
    }

    pub(crate) fn next(&mut self, now: Time) -> Action {
        if !self.just_planned && self.prepared.is_none() {
            self.admit(now);
        }
        if self.prepared.is_none() && self.ledger.unsaved.is_empty() {
            self.prepared = self.begin_event(now);
        }
        if !self.ledger.unsaved.is_empty() {
            Action::Save(mem::take(&mut self.ledger.unsaved))
        } else if let Some(call) = self.prepared.take() {
            Action::Call(call)
        } else if !self.blocked.is_empty() {
            Action::Blocked(mem::take(&mut self.blocked))
        } else {
            self.just_planned = false;
            Action::Wait(self.next_deadline(now))
        }
    }

    pub(crate) fn finish(&mut self, sequence: u64, outcome: Outcome<'_>, now: Time) -> Disposition {
        if let Outcome::Failed { retry_after: Some(wait), .. } = outcome {
            self.throttled_until = self.throttled_until.max(now + wait);
        }
        let disposition = match self.batch.take() {
            Some((plan, changed_at)) => self.finish_batch(plan, changed_at, outcome, now),
            None => self.finish_event(sequence, outcome, now),
        };
        if self.partial && !self.ledger.is_full() {
            self.wake(now);
        }
        self.just_planned = false;
        disposition
    }

    /// Announces every pod again, settled ones too, and retries at once: someone is waiting.
    pub(crate) fn request_resync(&mut self, now: Time) -> ResyncId {
        self.ledger.unsettle();
        self.retries.hurry(now);
        self.wake(now);
        self.ledger.request_resync()
    }

    /// From now on, sends what is pending without waiting for the limiter.
    pub(crate) fn drain(&mut self, now: Time) {
        (self.limiter, self.resync_at) = (Limiter::default(), None);
        self.retries.hurry(now);
        self.wake(now);
    }

    /// Ends a driver's work, once all its calls are finished. Returns the last save.
    pub(crate) fn close(&mut self, now: Time) -> Unsaved {
        if let Some(call) = self.prepared.take() {
            self.finish(call.sequence, Outcome::Interrupted, now);
        }
        self.ledger.save_all();
        mem::take(&mut self.ledger.unsaved)
    }

    /// The newest resync that the listener has confirmed in full.
    pub(crate) fn resynced(&self) -> ResyncId {
        self.ledger.resynced()
    }

    /// All that the disk must hold.
    pub(crate) fn saved_rows(&self) -> Vec<SavedRow> {
        self.ledger.saved_rows()
    }

    /// The `match` key that keeps a pod out of the view.
    pub(crate) fn excludes(&self, key: &Key, pod: &Pod) -> Option<&'static str> {
        self.ledger.excludes(key, pod)
    }

    pub(crate) fn counters(&self) -> Counters {
        self.counters
    }

    pub(super) fn per_event(&self) -> Option<PerEvent> {
        self.policy.as_ref()?.per_event
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Step> + Clone {
        self.batch.iter().flat_map(|(plan, _)| &plan.steps).chain(self.queue.running())
    }

    /// Plans afresh, ahead of the limiter and of any backoff of a whole notification.
    pub(super) fn replan(&mut self, now: Time) {
        self.limiter = Limiter::new(self.policy.as_ref().and_then(|policy| policy.quota), now);
        self.retries.remove(None);
        self.wake(now);
        self.admit(now);
    }

    fn wake(&mut self, now: Time) {
        self.changed_at.get_or_insert(now);
    }

    /// When the changes that wait may be planned.
    fn next_admission(&self) -> Option<Time> {
        let wanted = self.changed_at.is_some() && self.policy.is_some() && self.batch.is_none();
        let backoff = self.retries.get(None).map(|retry| retry.at.max(self.throttled_until));
        wanted.then(|| self.limiter.next_token().max(backoff.unwrap_or_default()))
    }

    fn next_deadline(&self, now: Time) -> Option<Time> {
        let call = match self.throttled_until {
            until if until > now && !self.queue.is_empty() => Some(until),
            _ => self.queue.next_retry(),
        };
        [self.next_admission(), call, self.resync_at].into_iter().flatten().min()
    }

    /// Plans the changes that wait, if the limiter allows.
    fn admit(&mut self, now: Time) {
        if self.resync_at.is_some_and(|at| at <= now) {
            self.resync_at = self.policy.as_ref().and_then(|policy| Some(now + policy.resync_every?));
            self.ledger.request_resync();
            self.wake(now);
        }
        // Checked before drafting, so that a burst costs no more than recording it.
        if self.next_admission().is_none_or(|at| at > now) {
            return;
        }
        let mut plan = self.ledger.draft(now);
        let admitted = plan.is_idle() || self.limiter.take(now);
        if !admitted {
            return;
        }
        let changed_at = self.changed_at.take().unwrap_or(now);
        (self.partial, self.just_planned) = (plan.partial, true);
        self.ledger.commit(&plan);
        let wants_pods = !plan.is_idle() && self.policy.as_ref().is_some_and(|policy| policy.wants_pods);
        self.pods = if wants_pods { self.ledger.pods().cloned().collect() } else { Arc::default() };

        if self.per_event().is_some() {
            self.retries.follow(self.queue.running().chain(&plan.steps), now);
            self.blocked.extend(self.queue.replace(plan.steps, &self.retries));
        } else if plan.is_idle() {
            self.retries.remove(None);
        } else {
            plan.steps.iter_mut().for_each(|step| self.ledger.begin(step));
            let events = plan.steps.iter().map(|step| step.event.clone()).collect();
            self.prepared = Some(self.call(events, plan.resync.is_some()));
            self.batch = Some((plan, changed_at));
        }
    }

    fn begin_event(&mut self, now: Time) -> Option<Call> {
        let concurrency = self.per_event().filter(|_| self.throttled_until <= now)?.concurrency;
        loop {
            let (position, class) = self.queue.pick(concurrency, &self.retries, now)?;
            let Some(event) = self.ledger.current(self.queue.step(position)) else {
                self.queue.remove(position, &self.retries);
                continue;
            };
            if self.queue.can_carry(position, &event.pod) {
                self.queue.step(position).event = event;
            }
            let step = self.queue.step(position);
            self.ledger.begin(step);
            self.retries.started(Some(step.id()));
            let (events, resync) = (vec![step.event.clone()], step.resync);
            let call = self.call(events, resync);
            self.queue.start(position, class, call.sequence);
            return Some(call);
        }
    }

    fn call(&mut self, events: Vec<Event>, resync: bool) -> Call {
        self.counters.sequence += 1;
        let Counters { sequence, dropped } = self.counters;
        Call { sequence, dropped, events, resync, pods: self.pods.clone() }
    }

    fn finish_batch(
        &mut self,
        mut plan: Plan,
        changed_at: Time,
        outcome: Outcome<'_>,
        now: Time,
    ) -> Disposition {
        self.pods = Arc::default();
        let disposition = self.judge(None, Some(changed_at), outcome, now);
        if matches!(disposition, Disposition::Confirmed { .. }) {
            plan.steps.iter().for_each(|step| self.ledger.confirm(step));
        } else {
            plan.steps.iter_mut().for_each(|step| _ = self.ledger.fail(step));
            self.ledger.take_back(&plan);
            self.changed_at = Some(changed_at);
        }
        disposition
    }

    fn finish_event(&mut self, sequence: u64, outcome: Outcome<'_>, now: Time) -> Disposition {
        let Some(position) = self.queue.stop(sequence) else { return Disposition::Interrupted };
        let Step { stamp, .. } = *self.queue.step(position);
        let subject = Some(self.queue.step(position).id());
        let disposition = self.judge(subject, stamp.live.then_some(stamp.since), outcome, now);
        let (step, mut again) = (self.queue.step(position), false);
        match disposition {
            Disposition::Confirmed { .. } => self.ledger.confirm(step),
            Disposition::Abandoned { .. } => self.ledger.abandon(step),
            Disposition::Failed { .. } | Disposition::Interrupted => {
                again = self.ledger.fail(step);
                match self.retries.get(subject).filter(|_| self.ledger.current(step).is_some()) {
                    Some(retry) => self.ledger.mark_failing(step, retry.since),
                    None => drop(self.retries.remove(subject)),
                }
            }
        }
        if again {
            self.queue.unblock(position, &self.retries);
            // A fresh plan may put those behind it first, or find that they no longer share its address.
            if self.queue.blocks_others(position) {
                self.wake(now);
            }
        } else {
            self.queue.remove(position, &self.retries);
        }
        if self.queue.is_empty() {
            self.pods = Arc::default();
        }
        disposition
    }

    /// Records `outcome` among the retries.
    fn judge(
        &mut self,
        subject: Subject,
        changed_at: Option<Time>,
        outcome: Outcome<'_>,
        now: Time,
    ) -> Disposition {
        let give_up_after = self.per_event().and_then(|per_event| per_event.give_up_after);
        match outcome {
            Outcome::Interrupted => Disposition::Interrupted,
            Outcome::Confirmed => Disposition::Confirmed {
                recovered: self.retries.remove(subject).map(|retry| retry.attempts),
                delay: changed_at.map(|at| now.saturating_sub(at)),
            },
            Outcome::Failed { cause, retry_after } => {
                let retry = self.retries.failed(subject, cause, retry_after.unwrap_or_default(), now);
                let (attempts, after) = (retry.attempts, now.saturating_sub(retry.since));
                if give_up_after.is_some_and(|limit| after >= limit) {
                    self.retries.remove(subject);
                    return Disposition::Abandoned { attempts, after };
                }
                // The last attempt comes at the limit, not a backoff later.
                retry.at = give_up_after.map_or(retry.at, |limit| retry.at.min(retry.since + limit));
                Disposition::Failed { attempt: attempts, retry_in: retry.at.max(self.throttled_until) - now }
            }
        }
    }
}
