//! Which cgroups a process of the node is in.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use crate::util::workers::Workers;

pub(crate) struct Proc {
    mount: PathBuf,
    worker: Workers,
}

#[derive(Debug, thiserror::Error)]
#[error("host.proc: cannot read {0}: {1}; mount the node's /proc there, as the chart's host.proc does")]
pub(crate) struct ProcError(PathBuf, io::Error);

impl Proc {
    pub(super) fn open(mount: &Path) -> Result<Self, ProcError> {
        fs::read_dir(mount).map_err(|error| ProcError(mount.to_owned(), error))?;
        Ok(Self { mount: mount.to_owned(), worker: Workers::new(1) })
    }

    /// The lines of its `cgroup` file; none if there is no such process. The caller sets the deadline.
    pub(crate) async fn cgroups_of(&self, pid: u32) -> Result<String, ProcError> {
        let path = self.mount.join(format!("{pid}/cgroup"));
        let read = move |_: &_| match fs::read(&path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) if has_ended(&error) => Ok(String::new()),
            Err(error) => Err(ProcError(path, error)),
        };
        self.worker.run(read).await
    }
}

fn has_ended(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::SRCH))
}
