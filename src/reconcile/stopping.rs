//! When the readings of an ended pod's cgroup show that it has stopped.

use std::{mem, time::Duration};

use super::row::Row;
use crate::model::{Event, EventKind, Pod, Reason, Time, cgroup::Reading};

/// A kubelet that lags may yet make the cgroup of a pod that was never seen to start.
const NEVER_MADE_AFTER: Duration = Duration::from_secs(30);
/// An empty cgroup gets processes again when a container restarts, which backs off for up to 5 minutes.
const LEAKED_AFTER: Duration = Duration::from_secs(10 * 60);
const OVERDUE_AFTER: Duration = Duration::from_secs(5 * 60);

/// The wait for one pod.
pub(super) struct Stopping {
    /// The reason that its delete will give.
    pub reason: Reason,
    pub since: Time,
    pub order: u64,
    /// The size of its records.
    pub bytes: usize,
    /// The cgroup is known to have been made, or never will be.
    pub existed: bool,
    /// The latest reading, and since when all have been the same.
    reading: Option<(Reading, Time)>,
    overdue: bool,
}

/// What is worth logging of a wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StopProgress {
    Waiting,
    Overdue,
    Stopped,
    /// Its cgroup is still there, but has long been empty.
    Leaked,
}

pub(crate) struct StopReport {
    /// The delete that waits.
    pub event: Event,
    pub progress: StopProgress,
    pub waited: Duration,
}

impl Stopping {
    pub(super) fn new(reason: Reason, since: Time, order: u64) -> Self {
        Self { reason, since, order, bytes: 0, existed: false, reading: None, overdue: false }
    }

    /// A static pod that `runs_on` under a new mirror is never overdue.
    pub(super) fn read(
        &mut self,
        reading: Reading,
        pod: &Pod,
        runs_on: bool,
        now: Time,
    ) -> Option<StopProgress> {
        let since = self.reading.filter(|(last, _)| *last == reading).map_or(now, |(_, since)| since);
        let is_first = self.reading.replace((reading, since)).is_none();
        self.existed |= matches!(reading, Reading::Empty | Reading::Present);
        // A stuck unmount also keeps the cgroup, and a VM may run outside it. The kubelet writes the last
        // phase before it unmounts, and lets the pod be deleted only after.
        let is_done = pod.is_terminal() && self.reason != Reason::Unmatched;
        match reading {
            Reading::Absent if self.existed || now >= since + NEVER_MADE_AFTER => Some(StopProgress::Stopped),
            Reading::Empty if is_done && now >= since + LEAKED_AFTER => Some(StopProgress::Leaked),
            _ if is_first => Some(StopProgress::Waiting),
            Reading::Present | Reading::Empty if !runs_on && now >= self.since + OVERDUE_AFTER => {
                (!mem::replace(&mut self.overdue, true)).then_some(StopProgress::Overdue)
            }
            _ => None,
        }
    }

    pub(super) fn event(&self, row: &Row) -> Event {
        Event { kind: EventKind::Deleted, reason: self.reason, pod: row.pod.clone() }
    }
}
