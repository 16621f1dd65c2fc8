//! The node's cgroup tree and `/proc`, as they are mounted. This only reads; `reconcile` decides.

mod cgroups;
mod proc;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use cgroups::{CgroupError, CgroupTree, Readings};
pub(crate) use proc::{Proc, ProcError};

/// Where each is mounted, if it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HostPaths {
    pub cgroups: Option<PathBuf>,
    pub proc: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub(crate) struct Host {
    pub cgroups: Option<Arc<CgroupTree>>,
    pub proc: Option<Arc<Proc>>,
}

impl Host {
    /// Blocks. With `tries_own`, and no mount named, it tries the cgroups that this process sees.
    pub(crate) fn open(paths: &HostPaths, tries_own: bool) -> Result<Self, ProcError> {
        let cgroups = paths.cgroups.as_deref().or(tries_own.then_some(Path::new("/sys/fs/cgroup")));
        Ok(Self {
            cgroups: cgroups.map(|mount| Arc::new(CgroupTree::open(mount, paths.cgroups.is_some()))),
            proc: paths.proc.as_deref().map(Proc::open).transpose()?.map(Arc::new),
        })
    }
}
