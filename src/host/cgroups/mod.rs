//! The pods' cgroups. No error here ever reads as an absent one.

mod kubepods;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    model::{
        Pod,
        cgroup::{Layout, Reading},
    },
    util::{duration, workers::Workers},
};
use kubepods::Kubepods;

const READ_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct CgroupTree {
    mount: PathBuf,
    /// The user has named the mount. One that podbell only tries must prove to be the node's.
    pub is_named: bool,
    /// It is never locked across a read.
    choice: Mutex<Choice>,
    worker: Workers,
}

/// Why podbell cannot see the pods' cgroups.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum CgroupError {
    #[error("podbell was started without host.cgroups")]
    NoMount,
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, String),
    #[error("{0} has no kubepods directory")]
    NoKubepods(PathBuf),
    #[error("none of the node's running pods has a cgroup in {0}")]
    NoPods(PathBuf),
    #[error("reading {0} took over {time}", time = duration::show(READ_TIMEOUT))]
    Slow(PathBuf),
}

impl CgroupError {
    pub(crate) const REMEDY: &str = "mount the node's /sys/fs/cgroup, and name it with host.cgroups or \
                                     --host-cgroups (in the chart, host.cgroups: true); the kubelet needs cgroupsPerQOS";
}

#[derive(Clone)]
struct Choice {
    /// The directory to read, or why there is none.
    kubepods: Result<Kubepods, CgroupError>,
    /// Whether it has ever shown one of the node's pods; `None` while there were none to show.
    has_shown_pods: Option<bool>,
}

/// One reading for each pod, and why some are `Unknown`.
pub(crate) struct Readings {
    pub readings: Vec<Reading>,
    pub trouble: Option<CgroupError>,
}

impl CgroupTree {
    /// Blocks.
    pub(super) fn open(mount: &Path, is_named: bool) -> Self {
        let choice = Choice { kubepods: Kubepods::choose(mount, &[], &[], None), has_shown_pods: None };
        Self { mount: mount.to_owned(), is_named, choice: choice.into(), worker: Workers::new(1) }
    }

    /// For the records' `cgroup`.
    pub(crate) fn layout(&self) -> Option<Layout> {
        let Choice { kubepods, has_shown_pods } = self.choice.lock().clone();
        kubepods.ok().filter(|_| self.is_named || has_shown_pods == Some(true)).map(|found| found.layout)
    }

    /// Fails if there is no kubepods directory.
    pub(crate) fn exists(&self) -> Result<(), CgroupError> {
        self.choice.lock().kubepods.clone().map(drop)
    }

    /// Fails also if that directory has never shown the node's pods, so that a wait would never end.
    pub(crate) fn is_usable(&self) -> Result<(), CgroupError> {
        let Choice { kubepods, has_shown_pods } = self.choice.lock().clone();
        let path = kubepods?.path();
        match has_shown_pods {
            Some(false) => Err(CgroupError::NoPods(path)),
            _ => Ok(()),
        }
    }

    /// Chooses again, unless the kubepods directory holds the running pods. `others` may have cgroups too.
    pub(crate) async fn survey(self: &Arc<Self>, running: Vec<Arc<Pod>>, others: Vec<Arc<Pod>>) {
        let tree = self.clone();
        // The reads that matter report a tree that hangs.
        let _ = timeout(READ_TIMEOUT, self.worker.run(move |_| tree.survey_now(&running, &others))).await;
    }

    /// `running` are the node's running pods, of which a tree that is the node's must show at least one.
    pub(crate) async fn read(self: &Arc<Self>, pods: Vec<Arc<Pod>>, running: Vec<Arc<Pod>>) -> Readings {
        let (tree, count) = (self.clone(), pods.len());
        let read = self.worker.run(move |_| tree.read_now(&pods, &running));
        timeout(READ_TIMEOUT, read)
            .await
            .unwrap_or_else(|_| Readings::unknown(count, CgroupError::Slow(self.mount.clone())))
    }

    fn survey_now(&self, running: &[Arc<Pod>], others: &[Arc<Pod>]) {
        let Choice { kubepods, has_shown_pods } = self.choice.lock().clone();
        let holds_them = |found: Kubepods| running.is_empty() || running.iter().any(|pod| found.runs(pod));
        if has_shown_pods != Some(true) || !kubepods.is_ok_and(holds_them) {
            self.choose(running, others);
        }
    }

    fn read_now(&self, pods: &[Arc<Pod>], running: &[Arc<Pod>]) -> Readings {
        self.survey_now(running, pods);
        let read = || {
            let kubepods = self.choice.lock().kubepods.clone()?;
            Ok((kubepods.read(pods, running), kubepods))
        };
        let checked = read().and_then(|(found, kubepods): (Readings, Kubepods)| {
            // A directory that holds only some of the running pods may be a stale one, which lacks this pod too.
            if found.readings.contains(&Reading::Absent) && !running.iter().all(|pod| kubepods.runs(pod)) {
                self.choose(running, &[]);
                return Ok(read()?.0);
            }
            Ok(found)
        });
        checked.unwrap_or_else(|cause| Readings::unknown(pods.len(), cause))
    }

    fn choose(&self, running: &[Arc<Pod>], others: &[Arc<Pod>]) {
        let old = self.choice.lock().clone();
        let kubepods = Kubepods::choose(&self.mount, running, others, old.kubepods.as_ref().ok());
        let shows =
            kubepods.as_ref().is_ok_and(|found| running.iter().chain(others).any(|pod| found.shows(pod)));
        // A tree that has worked and now fails is trouble to report, and no reason to stop waiting.
        if shows || old.has_shown_pods != Some(true) {
            let is_open = !shows && self.is_named && running.is_empty();
            *self.choice.lock() = Choice { kubepods, has_shown_pods: (!is_open).then_some(shows) };
        }
    }
}

impl Readings {
    fn unknown(count: usize, cause: CgroupError) -> Self {
        Self { readings: vec![Reading::Unknown; count], trouble: Some(cause) }
    }
}

#[cfg(test)]
mod tests;
