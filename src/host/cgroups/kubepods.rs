//! One kubepods directory: how it is chosen among several, and what it shows of a pod.

use std::{
    cmp::Reverse,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{CgroupError, Readings};
use crate::model::{
    Pod,
    cgroup::{Layout, Reading},
};

/// How far below the root the kubelet's `cgroupRoot` may put the kubepods directory.
const MAX_DEPTH: usize = 3;

#[derive(Clone, PartialEq)]
pub(super) struct Kubepods {
    /// The mount, or on cgroup v1 its `pids` hierarchy.
    root: PathBuf,
    pub layout: Layout,
}

impl Kubepods {
    /// The one that holds the running pods. Docker Desktop nests two, and a change of the kubelet's cgroup
    /// driver leaves a stale one, perhaps with empty cgroups of the same pods.
    pub(super) fn choose(
        mount: &Path,
        running: &[Arc<Pod>],
        others: &[Arc<Pod>],
        current: Option<&Self>,
    ) -> Result<Self, CgroupError> {
        fs::read_dir(mount).map_err(|error| unreadable(mount, &error))?;
        let is_v1 = mount.join("pids").is_dir() && !mount.join("cgroup.controllers").exists();
        let root = if is_v1 { mount.join("pids") } else { mount.to_owned() };
        let rank = |found: &Self| {
            let pods = running.iter().filter(|pod| found.runs(pod)).count();
            let others = others.iter().filter(|pod| found.runs(pod)).count();
            let levels = children(&root, found.layout.kubepods());
            let cgroups: usize = levels.iter().map(|level| 1 + children(&root, level).len()).sum();
            let (is_current, depth) = (current == Some(found), found.layout.kubepods().len());
            (pods, others, is_current, has_processes(&found.path()), cgroups, Reverse(depth))
        };
        let all = layouts(&root).into_iter().map(|layout| Self { root: root.clone(), layout });
        all.max_by_key(rank).ok_or_else(|| CgroupError::NoKubepods(mount.to_owned()))
    }

    pub(super) fn path(&self) -> PathBuf {
        below(&self.root, self.layout.kubepods())
    }

    pub(super) fn shows(&self, pod: &Pod) -> bool {
        matches!(self.find(pod), Ok(Some(_)))
    }

    /// Whether it has the pod's cgroup, and that is not known to be empty.
    pub(super) fn runs(&self, pod: &Pod) -> bool {
        self.read_pod(pod) == Ok(Reading::Present)
    }

    pub(super) fn read(&self, pods: &[Arc<Pod>], running: &[Arc<Pod>]) -> Readings {
        let found: Vec<Result<Reading, CgroupError>> = pods.iter().map(|pod| self.read_pod(pod)).collect();
        // Checked afterwards, so that a tree that vanishes in between is noticed.
        let distrust = self.check(running).err();
        let trouble = distrust.clone().or_else(|| found.iter().find_map(|found| found.clone().err()));
        let trusted = |reading: &Reading| *reading != Reading::Absent || distrust.is_none();
        let readings = found.into_iter().map(|found| found.ok().filter(trusted).unwrap_or(Reading::Unknown));
        Readings { readings: readings.collect(), trouble }
    }

    fn read_pod(&self, pod: &Pod) -> Result<Reading, CgroupError> {
        Ok(match self.find(pod)? {
            None => Reading::Absent,
            Some(dir) if has_processes(&dir) == Some(false) => Reading::Empty,
            Some(_) => Reading::Present,
        })
    }

    fn find(&self, pod: &Pod) -> Result<Option<PathBuf>, CgroupError> {
        for dir in self.layout.possible_paths(pod).map(|path| below(&self.root, &path)) {
            match fs::symlink_metadata(&dir) {
                Ok(_) => return Ok(Some(dir)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(unreadable(&dir, &error)),
            }
        }
        Ok(None)
    }

    /// In a wrong tree, every pod would look stopped.
    fn check(&self, running: &[Arc<Pod>]) -> Result<(), CgroupError> {
        let kubepods = self.path();
        if !running.is_empty() && !running.iter().any(|pod| self.shows(pod)) && kubepods.is_dir() {
            return Err(CgroupError::NoPods(kubepods));
        }
        fs::read_dir(&kubepods).map(drop).map_err(|error| unreadable(&kubepods, &error))
    }
}

/// Every kubepods directory below `root`.
fn layouts(root: &Path) -> Vec<Layout> {
    let is_cgroup = root.join("cgroup.procs").exists();
    let (mut level, mut found) = (vec![String::new()], Vec::new());
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|parent| children(root, parent)).collect();
        found.extend(level.iter().filter_map(|path| Layout::new(path)));
        // Else a mount of /sys/fs would pass, and give every pod a wrong path.
        level.retain(|path| is_cgroup || path.ends_with(".slice") || Layout::new(path).is_some());
    }
    found
}

fn children(root: &Path, parent: &str) -> Vec<String> {
    let entries = fs::read_dir(below(root, parent)).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    directories.filter_map(|entry| Some(format!("{parent}/{}", entry.file_name().to_str()?))).collect()
}

/// In it or below it; `None` if that cannot be told. `cgroup.procs` would read empty without `hostPID`.
fn has_processes(dir: &Path) -> Option<bool> {
    let count = match fs::read_to_string(dir.join("cgroup.events")) {
        Ok(events) => events.lines().find_map(|line| line.strip_prefix("populated "))?.to_owned(),
        Err(_) => fs::read_to_string(dir.join("pids.current")).ok()?,
    };
    count.trim().parse::<u64>().ok().map(|count| count > 0)
}

fn below(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

fn unreadable(path: &Path, error: &io::Error) -> CgroupError {
    CgroupError::Unreadable(path.to_owned(), error.to_string())
}
