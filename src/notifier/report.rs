//! Tells what became of each call: in the log, the metrics, the listener's status and Kubernetes Events.

use std::{mem, num::NonZeroU32, sync::Arc, time::Duration};

use governor::Quota;
use tracing::{debug, error, info, warn};

use super::{k8s_events::DeliveryEvents, status::ListenerStatus};
use crate::{
    listener::{Delivery, Failure},
    model::{Event, Notification, Reason, api::EventState, time},
    reconcile::{Blocked, Disposition, Limiter, PendingEvent, StopProgress, StopReport},
    util::duration,
};

/// Every attempt of one or two failing pods fits in this budget; those of a hundred would flood.
const LOG_EVERY: Duration = Duration::from_secs(5);
const LOG_BURST: NonZeroU32 = NonZeroU32::new(20).unwrap();
/// How many pods a message names.
pub(super) const NAMED_PODS: usize = 10;

/// Logs a line about `events` with the fields that all such lines have, so that a search for a UID finds them all.
macro_rules! about {
    ($log:ident, $listener:expr, $events:expr, $($rest:tt)+) => {{
        let events: &[Event] = $events;
        $log!(
            listener = $listener,
            pod = list(events, |event| event.pod.title()),
            uid = list(events, |event| event.pod.uid.clone()),
            event = list(events, |event| event.kind.to_string()),
            reason = list(events, |event| event.reason.to_string()),
            $($rest)+
        )
    }};
}

pub(super) struct Reporter {
    status: Arc<ListenerStatus>,
    k8s_events: DeliveryEvents,
    log_budget: Limiter,
    unlogged: u64,
}

impl Reporter {
    pub(super) fn new(status: Arc<ListenerStatus>, k8s_events: DeliveryEvents) -> Self {
        let quota = Quota::with_period(LOG_EVERY).map(|quota| quota.allow_burst(LOG_BURST));
        Self {
            log_budget: Limiter::new(quota, status.subscription.clock.now()),
            status,
            k8s_events,
            unlogged: 0,
        }
    }

    pub(super) fn confirmed(&self, call: &Notification, delivery: Delivery, disposition: &Disposition) {
        let Disposition::Confirmed { recovered, delay } = *disposition else { return };
        let Notification { listener, events, sequence, resync, .. } = call;
        about!(debug, listener, events, sequence, events = events.len(), resync, "delivered");
        if let Some(failed_attempts) = recovered {
            about!(info, listener, events, failed_attempts, "delivery recovered");
            self.k8s_events.recovered(listener, events, failed_attempts);
        }
        self.status.metrics.notifications.inc();
        delay.inspect(|delay| self.status.metrics.delay.observe(delay.as_secs_f64()));
        if delivery == Delivery::Sent {
            self.status.history.lock().last_success = Some(time::now());
        }
    }

    pub(super) fn failed(
        &mut self,
        call: &Notification,
        Failure { cause, .. }: &Failure,
        disposition: &Disposition,
    ) {
        let Notification { listener, events, .. } = call;
        match *disposition {
            Disposition::Failed { attempt, retry_in } => {
                self.k8s_events.failed(listener, events, attempt);
                let retry_in = duration::show(retry_in);
                if attempt == 1 || self.log_budget.take(self.status.subscription.clock.now()) {
                    let unlogged_retries = Some(mem::take(&mut self.unlogged)).filter(|count| *count > 0);
                    about!(
                        warn,
                        listener,
                        events,
                        attempt,
                        cause,
                        retry_in,
                        unlogged_retries,
                        "delivery failed"
                    );
                } else {
                    self.unlogged += 1;
                    about!(debug, listener, events, attempt, cause, retry_in, "delivery failed");
                }
            }
            Disposition::Abandoned { attempts, after } => {
                let after = duration::show(after);
                self.k8s_events.abandoned(listener, events, &format!("after failing for {after}"));
                about!(
                    error,
                    listener,
                    events,
                    attempts,
                    after,
                    cause,
                    "event abandoned; it has failed for giveUpAfter"
                );
                self.status.metrics.abandoned.inc();
            }
            Disposition::Confirmed { .. } | Disposition::Interrupted => {}
        }
        self.status.metrics.failures.inc();
        let mut history = self.status.history.lock();
        (history.last_error, history.last_error_time) = (Some(cause.clone()), Some(time::now()));
    }

    pub(super) fn skipped(&self, PendingEvent { event, state, .. }: &PendingEvent) {
        let forgotten = if *state == EventState::Held { "; the pod is forgotten" } else { "" };
        about!(
            warn,
            self.status.name,
            std::slice::from_ref(event),
            "event abandoned by podbell skip{forgotten}"
        );
        self.k8s_events.abandoned(&self.status.name, std::slice::from_ref(event), "by podbell skip");
        self.status.metrics.abandoned.inc();
    }

    pub(super) fn blocked(&self, Blocked { event, by }: &Blocked) {
        about!(
            info,
            self.status.name,
            std::slice::from_ref(event),
            blocked_by = by.pod.uid,
            blocked_by_pod = by.pod.title(),
            blocked_by_event = by.kind.to_string(),
            "event blocked behind one that shares its name or IP"
        );
    }
}

pub(super) fn still_running(call: &Notification, running_for: Duration) {
    about!(info, call.listener, &call.events, duration = duration::show(running_for), "call still running");
}

pub(super) fn cut_off(call: &Notification, cause: &str) {
    about!(warn, call.listener, &call.events, cause, "call cut off");
}

pub(super) fn stopping(listener: &str, StopReport { event, progress, waited }: &StopReport) {
    let (events, cgroup, waited) = (std::slice::from_ref(event), &event.pod.cgroup, duration::show(*waited));
    let ended = if event.reason == Reason::Unmatched { "finished" } else { "deleted" };
    match progress {
        StopProgress::Waiting => about!(info, listener, events, cgroup, "waiting for a {ended} pod to stop"),
        StopProgress::Stopped => about!(info, listener, events, waited, "a {ended} pod has stopped"),
        StopProgress::Overdue => about!(
            warn,
            listener,
            events,
            cgroup,
            waited,
            remedy = "look at the node's kubelet, its runtime and the pod's mounts, or give the delete up with podbell skip",
            "a {ended} pod has still not stopped"
        ),
        StopProgress::Leaked => about!(
            warn,
            listener,
            events,
            cgroup,
            waited,
            "a deleted pod's cgroup has leaked; it has long been empty, so the pod counts as stopped"
        ),
    }
}

/// One value of each of the first few events, with commas.
fn list(events: &[Event], value: fn(&Event) -> String) -> Option<String> {
    let mut values: Vec<String> = events.iter().take(NAMED_PODS).map(value).collect();
    values.dedup();
    if events.len() > NAMED_PODS {
        values.push(format!("and {} more", events.len() - NAMED_PODS));
    }
    (!values.is_empty()).then(|| values.join(","))
}
