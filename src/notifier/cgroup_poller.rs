//! Reads the cgroups of the pods that a listener with `waitForStop` waits for.

use std::{convert::Infallible, future::pending, mem, sync::Arc, time::Duration};

use tokio::time::sleep;
use tracing::{error, info};

use super::{cgroups::Cgroups, settings::ListenerSettings};
use crate::{index::Subscription, model::Pod};

/// With the default rate limit, a delete then follows its cgroup's removal within a second.
const POLL_EVERY: Duration = Duration::from_millis(200);

pub(super) struct CgroupPoller<'a> {
    subscription: &'a Subscription,
    cgroups: &'a Cgroups,
    /// A listener that waits by default does not, until the cgroups can be seen.
    is_blind: bool,
    /// Whether trouble with the tree has been logged, and has not ended since.
    is_troubled: bool,
}

impl<'a> CgroupPoller<'a> {
    pub(super) fn new(subscription: &'a Subscription, cgroups: &'a Cgroups) -> Self {
        Self { subscription, cgroups, is_blind: false, is_troubled: false }
    }

    /// Completes after the first list, with whether the listener waits.
    pub(super) async fn prepare(&mut self, settings: &ListenerSettings) -> bool {
        self.cgroups.surveyed().await;
        if settings.policy.view.waits_for_stop && !settings.must_wait {
            self.cgroups.survey(self.awaited()).await;
            self.is_blind = !self.cgroups.can_wait();
        }
        let waits = settings.policy.view.waits_for_stop && !self.is_blind;
        // So that the resync already tells the pods that have stopped from those that may still run.
        if waits {
            self.poll().await;
        }
        waits
    }

    /// Polls only while some pod is awaited.
    pub(super) async fn run(&mut self, settings: &ListenerSettings) -> Infallible {
        if !settings.policy.view.waits_for_stop {
            return pending().await;
        }
        loop {
            if !settings.must_wait && self.is_blind == self.cgroups.can_wait() {
                self.is_blind = !self.is_blind;
                self.subscription.with(|scheduler, now| scheduler.handle_cgroups(!self.is_blind, now));
                self.subscription.wakers.changed.notify_one();
                if !self.is_blind {
                    info!("the node's cgroups are found, so deletes wait for containers to stop");
                }
            }
            if self.is_blind {
                self.cgroups.next_survey().await;
            } else if self.poll().await {
                sleep(POLL_EVERY).await;
            } else {
                self.subscription.wakers.ended.notified().await;
            }
        }
    }

    fn awaited(&self) -> Vec<Arc<Pod>> {
        self.subscription.with(|scheduler, _| scheduler.stopping_pods())
    }

    /// Returns whether any pod was awaited.
    async fn poll(&mut self) -> bool {
        let pods = self.awaited();
        if pods.is_empty() {
            return false;
        }
        let Some(found) = self.cgroups.read(pods.clone()).await else { return false };
        match (mem::replace(&mut self.is_troubled, found.trouble.is_some()), found.trouble) {
            (false, Some(cause)) => error!(
                %cause,
                remedy = "check that host.cgroups is the node's /sys/fs/cgroup",
                "cannot tell whether deleted pods have stopped; their deletes are held"
            ),
            (true, None) => info!("the cgroup tree can be read again"),
            _ => {}
        }
        for (pod, reading) in pods.iter().zip(found.readings) {
            if self.subscription.with(|scheduler, now| scheduler.handle_reading(pod, reading, now)) {
                self.subscription.wakers.changed.notify_one();
            }
        }
        true
    }
}
