//! The state directory: what each listener may know, kept across restarts.

mod default;
mod directory;
mod journal;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::watch;

pub(crate) use default::default_dir;
pub(crate) use directory::StateDir;

use crate::{model::Pod, reconcile::Unsaved};
use journal::{Journal, Rows};

/// A listener's journal, which is written only while its directory is locked.
#[derive(Clone)]
pub(crate) struct StateFile {
    dir: Arc<StateDir>,
    journal: Journal,
    dir_changes: watch::Receiver<()>,
}

/// The state cannot be used, so starting would lose deletes.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StateError {
    #[error(
        "the state directory {0} is not writable: {1}; make it writable for this user, or change stateDir \
         or --state-dir; with `stateDir: false` and no flag, podbell keeps no state"
    )]
    Unwritable(PathBuf, io::Error),
    #[error("there is no default state directory: {0}")]
    NoDefault(&'static str),
    #[error(
        "the state directory {0} is locked by another podbell; stop that one, or give each its own stateDir"
    )]
    Locked(PathBuf),
    #[error(
        "cannot read the state file {0}: {1}; make it readable for this user, or remove it to forget its pods"
    )]
    Unreadable(PathBuf, io::Error),
    #[error(
        "the state file {0} has format {1}, from a newer podbell; run that release again, or remove the file to forget its pods"
    )]
    Newer(PathBuf, u64),
    #[error(
        "the state in {dir} belongs to the cluster at {saved}, but the credentials are for {now}, and the two share no CA, \
         so every remembered pod would get a delete; use the first cluster's kubeconfig, or give this cluster its own \
         stateDir, or, if they are one cluster, remove {dir}/cluster.json"
    )]
    OtherCluster { dir: PathBuf, saved: String, now: String },
    #[error(
        "cannot read {0}: {1}; check that the credentials are for the state's cluster, then remove that file"
    )]
    UnknownCluster(PathBuf, io::Error),
}

impl StateFile {
    /// Also returns the rows in it, each with the record that `share` gives for its own.
    pub(crate) fn open(
        dir: Arc<StateDir>,
        listener: &str,
        share: impl Fn(Arc<Pod>) -> Arc<Pod>,
    ) -> Result<(Self, Rows), StateError> {
        let dir_changes = dir.changes();
        let (journal, rows) = Journal::open(dir.path().join(format!("{listener}.jsonl")), share)?;
        Ok((Self { dir, journal, dir_changes }, rows))
    }

    pub(crate) fn path(&self) -> &Path {
        self.journal.path()
    }

    /// Whether the next save must be a `rewrite`.
    pub(crate) fn wants_rewrite(&self) -> bool {
        self.journal.wants_rewrite()
    }

    /// Even with nothing to add, it fails if the file is gone.
    pub(crate) fn append(&mut self, unsaved: &Unsaved) -> io::Result<()> {
        self.dir.ensure_locked()?;
        self.journal.append(unsaved)
    }

    pub(crate) fn rewrite(&mut self, rows: &Rows) -> io::Result<()> {
        self.dir.ensure_locked()?;
        self.journal.rewrite(rows)
    }

    /// Completes when files have come or gone in the directory, perhaps this one.
    pub(crate) async fn dir_changed(&mut self) {
        // The sender lives in `self.dir`, so the wait cannot fail.
        let _ = self.dir_changes.changed().await;
    }
}
