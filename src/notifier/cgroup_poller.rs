//! Reads the cgroups of the pods that a listener with `waitForStop` waits for.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use tokio::time::sleep;
use tracing::{error, info};

use super::{cgroups::Cgroups, report, status::ListenerStatus};

/// With the default rate limit, a delete then follows its cgroup's removal within a second.
const POLL_EVERY: Duration = Duration::from_millis(200);
const BLIND_EVERY: Duration = Duration::from_secs(1);

pub(super) struct CgroupPoller {
    status: Arc<ListenerStatus>,
    cgroups: Arc<Cgroups>,
    mode: Mode,
    /// Whether trouble with the tree has been logged, and has not ended since.
    troubled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Off,
    /// The listener waits by default, but not until the cgroups can be seen.
    Blind,
    Waiting,
}

impl CgroupPoller {
    pub(super) fn new(
        status: Arc<ListenerStatus>,
        cgroups: Arc<Cgroups>,
        waits: bool,
        must_wait: bool,
    ) -> Self {
        let mode = match (waits, must_wait) {
            (false, _) => Mode::Off,
            (true, false) => Mode::Blind,
            (true, true) => Mode::Waiting,
        };
        Self { status, cgroups, mode, troubled: false }
    }

    /// Completes after the first list, with whether the listener waits.
    pub(super) async fn prepare(&mut self) -> bool {
        self.cgroups.surveyed().await;
        if self.mode == Mode::Blind {
            self.cgroups.survey(self.status.subscription.stopping_pods()).await;
            if self.cgroups.can_wait() {
                self.mode = Mode::Waiting;
            }
        }
        // So that the resync already tells the pods that have stopped from those that may still run.
        if self.mode == Mode::Waiting {
            self.poll().await;
        }
        self.mode == Mode::Waiting
    }

    /// Polls only while some pod is awaited.
    pub(super) async fn run(&mut self) -> Infallible {
        match self.mode {
            Mode::Off => pending().await,
            Mode::Blind => {
                while !self.cgroups.can_wait() {
                    sleep(BLIND_EVERY).await;
                }
                info!(
                    listener = self.status.name,
                    "the node's cgroups are found, so deletes wait for containers to stop"
                );
                self.status.subscription.start_waiting();
            }
            Mode::Waiting => {}
        }
        loop {
            if self.poll().await {
                sleep(POLL_EVERY).await;
            } else {
                self.status.subscription.departure().await;
            }
        }
    }

    /// Returns whether any pod was awaited.
    async fn poll(&mut self) -> bool {
        let (listener, subscription) = (&self.status.name, &self.status.subscription);
        let pods = subscription.stopping_pods();
        if pods.is_empty() {
            return false;
        }
        let Some(found) = self.cgroups.read(pods.clone()).await else { return false };
        match (std::mem::replace(&mut self.troubled, found.trouble.is_some()), found.trouble) {
            (false, Some(cause)) => error!(
                listener,
                cause,
                remedy = "check that host.cgroups is the node's /sys/fs/cgroup",
                "cannot tell whether deleted pods have stopped; their deletes are held"
            ),
            (true, None) => info!(listener, "the cgroup tree can be read again"),
            _ => {}
        }
        for (pod, reading) in pods.iter().zip(found.readings) {
            subscription.record_reading(pod, reading).inspect(|stop| report::stopping(listener, stop));
        }
        true
    }
}
