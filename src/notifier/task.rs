//! One listener's task: it does what its scheduler says, and tells it how each call ended.

use std::sync::Arc;

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};
use tracing::warn;

use super::{
    calls::{Calls, Ended},
    cgroup_poller::CgroupPoller,
    k8s_events::DeliveryEvents,
    report::{self, Reporter},
    saver::Saver,
    status::{ListenerStatus, SkipRequest, Skipped},
};
use crate::{
    index::PodIndex,
    listener::Sink,
    model::{Origin, Time},
    reconcile::{Action, Outcome, Policy},
};

/// Tells a notifier to end. Calls still under way at `deadline` are cut off.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    /// The agent is ending, so deliver what is pending first, without waiting for the limiter.
    pub drain: bool,
    pub deadline: Instant,
}

/// What passes from a notifier to its successor when the listener's settings change.
pub(super) struct Handover {
    pub status: Arc<ListenerStatus>,
    pub saver: Saver,
    pub skips: mpsc::Receiver<SkipRequest>,
}

pub(super) struct Notifier {
    origin: Origin,
    status: Arc<ListenerStatus>,
    saver: Saver,
    skips: mpsc::Receiver<SkipRequest>,
    calls: Calls,
    reporter: Reporter,
    per_event: bool,
}

impl Notifier {
    pub(super) fn new(
        Handover { status, saver, skips }: Handover,
        sink: Sink,
        origin: Origin,
        k8s_events: DeliveryEvents,
    ) -> Self {
        status.history.lock().kind = sink.kind;
        let (calls, reporter) = (Calls::new(sink), Reporter::new(status.clone(), k8s_events));
        Self { origin, status, saver, skips, calls, reporter, per_event: false }
    }

    /// Runs until it is told to stop.
    pub(super) async fn run(
        mut self,
        index: Arc<PodIndex>,
        mut policy: Policy,
        mut poller: CgroupPoller,
        stop: oneshot::Receiver<Stop>,
    ) -> Handover {
        self.per_event = policy.per_event.is_some();
        let mut stop =
            std::pin::pin!(async { stop.await.unwrap_or(Stop { drain: false, deadline: Instant::now() }) });
        tokio::select! {
            biased;
            waits = poller.prepare() => policy.view.waits_for_stop = waits,
            _ = &mut stop => return self.hand_over(),
        }
        index.attach(&self.status.subscription, policy);
        tokio::select! {
            biased;
            () = self.work(stop) => self.hand_over(),
            never = poller.run() => match never {},
        }
    }

    /// Delivers until `stop`, winds down and saves.
    async fn work(&mut self, stop: impl Future<Output = Stop>) {
        let Stop { drain, deadline } = tokio::select! {
            biased;
            stop = stop => stop,
            () = self.deliver(None) => unreachable!("with no deadline, it goes on for ever"),
        };

        let _ = timeout_at(deadline, self.wind_down(drain, deadline)).await;
        self.calls.cancel(None);
        let cause = if drain { "podbell is shutting down" } else { "its listener was changed or removed" };
        while let Some(ended) = self.calls.next().await {
            self.finish(ended, cause);
        }
        self.saver.close().await;
        let summary = self.status.subscription.summary();
        let backlog = summary.backlog + summary.stopping;
        if drain && backlog > 0 {
            let remembered = self.saver.is_saved() && summary.all_planned;
            warn!(listener = self.status.name, backlog, remembered, "stopping with events undelivered");
        }
    }

    /// Follows the scheduler; with `until`, only while it has something to do before that time.
    async fn deliver(&mut self, until: Option<Time>) {
        loop {
            let next = self.catch_up().await;
            if self.calls.is_empty() && until.is_some_and(|until| next.is_none_or(|next| next >= until)) {
                return;
            }
            tokio::select! {
                Some(ended) = self.calls.next() => self.finish(ended, "its event was skipped"),
                Some(request) = self.skips.recv() => self.skip(request).await,
                () = self.status.subscription.wait(next) => {}
                () = self.saver.retry() => {}
            }
        }
    }

    /// Does all that is due now, and returns when more will be.
    async fn catch_up(&mut self) -> Option<Time> {
        loop {
            self.saver.flush().await;
            match self.status.subscription.next() {
                Action::Save(unsaved) => self.saver.start(unsaved),
                Action::Call(call) => {
                    self.calls.start(call.into_notification(&self.origin, &self.status.name))
                }
                Action::Blocked(events) => events.iter().for_each(|blocked| self.reporter.blocked(blocked)),
                Action::Wait(until) => {
                    let resynced = self.status.subscription.resynced();
                    self.status
                        .resynced
                        .send_if_modified(|known| std::mem::replace(known, resynced) != resynced);
                    return until;
                }
            }
        }
    }

    async fn wind_down(&mut self, drain: bool, deadline: Instant) {
        if drain {
            let subscription = &self.status.subscription;
            subscription.drain();
            let left = deadline.saturating_duration_since(Instant::now());
            self.deliver(Some(subscription.clock.now() + left)).await;
        }
        while let Some(ended) = self.calls.next().await {
            self.finish(ended, "its event was skipped");
        }
    }

    /// `cause` says why the call was cut off, if it was.
    fn finish(&mut self, Ended { notification, result }: Ended, cause: &str) {
        let finish = |outcome| self.status.subscription.finish(notification.sequence, outcome);
        match &result {
            Some(Ok(delivery)) => {
                self.reporter.confirmed(&notification, *delivery, &finish(Outcome::Confirmed))
            }
            Some(Err(failure)) => {
                let verdict =
                    finish(Outcome::Failed { cause: &failure.cause, retry_after: failure.retry_after });
                self.reporter.failed(&notification, failure, &verdict);
            }
            None => {
                finish(Outcome::Interrupted);
                report::cut_off(&notification, cause);
            }
        }
    }

    async fn skip(&mut self, SkipRequest { uid, reply }: SkipRequest) {
        let skipped = self.status.subscription.skip(uid.as_deref());
        skipped.iter().for_each(|pending| self.reporter.skipped(pending));
        // A whole notification has other events too.
        if self.per_event {
            self.calls.cancel(uid.as_deref());
        }
        self.catch_up().await;
        let events = skipped.into_iter().map(|pending| self.status.describe(pending)).collect();
        // The caller may have hung up.
        let _ = reply.send(Skipped { events, unsaved: self.saver.is_failing() });
    }

    fn hand_over(self) -> Handover {
        Handover { status: self.status, saver: self.saver, skips: self.skips }
    }
}
