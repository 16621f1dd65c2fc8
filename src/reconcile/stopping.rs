//! When the readings of an ended pod's cgroup show that it has stopped.

use std::{mem, time::Duration};

use super::notice::StopProgress;
use crate::model::{Time, cgroup::Reading};

/// A kubelet that lags may yet make the cgroup of a pod that was never seen to start.
const NEVER_MADE_AFTER: Duration = Duration::from_secs(30);
/// An empty cgroup gets processes again when a container restarts, which backs off for up to 5 minutes.
const LEAKED_AFTER: Duration = Duration::from_secs(10 * 60);
const OVERDUE_AFTER: Duration = Duration::from_secs(5 * 60);

/// The wait for one pod.
#[derive(Default)]
pub(super) struct Wait {
    /// The cgroup is known to have been made, or never will be.
    pub existed: bool,
    /// The kubelet is done with the pod. Otherwise an empty cgroup may be kept by a stuck unmount, or its
    /// VM may run outside it.
    pub may_leak: bool,
    /// The latest reading, and since when all have been the same.
    reading: Option<(Reading, Time)>,
    is_reported: bool,
}

impl Wait {
    /// `waited` is how long the pod has been expected to stop, if it is.
    pub(super) fn handle_reading(
        &mut self,
        reading: Reading,
        waited: Option<Duration>,
        now: Time,
    ) -> Option<StopProgress> {
        let since = self.reading.filter(|(last, _)| *last == reading).map_or(now, |(_, since)| since);
        let is_first = self.reading.replace((reading, since)).is_none();
        self.existed |= matches!(reading, Reading::Empty | Reading::Present);
        match reading {
            Reading::Absent if self.existed || now >= since + NEVER_MADE_AFTER => Some(StopProgress::Stopped),
            Reading::Empty if self.may_leak && now >= since + LEAKED_AFTER => Some(StopProgress::Leaked),
            _ if is_first => Some(StopProgress::Waiting),
            Reading::Present | Reading::Empty if waited >= Some(OVERDUE_AFTER) => {
                (!mem::replace(&mut self.is_reported, true)).then_some(StopProgress::Overdue)
            }
            _ => None,
        }
    }
}
