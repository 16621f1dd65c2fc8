//! The state directory: its lock, the cluster that it belongs to, and its repair after a removal.

use std::{
    convert::Infallible,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use tracing::info;

use super::StateError;
use crate::{
    k8s::{Cluster, ClusterIdentity},
    model::event::json_line,
    util::{atomic, blocking},
};

/// A podbell that was just killed may hold the lock for a moment longer.
const LOCK_TRIES: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);
/// For this long after a removal, a second podbell could take the directory.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const CLUSTER_FILE: &str = "cluster.json";
/// Far more than an address and the fingerprints of a large bundle.
const MAX_CLUSTER_FILE_BYTES: u64 = 1024 * 1024;

/// `stateDir/<node>/`, locked for as long as this lives. All but `maintain` and `changes` block.
pub(crate) struct StateDir {
    path: PathBuf,
    claim: Mutex<Claim>,
    changes: watch::Sender<()>,
}

struct Claim {
    /// The directory itself, since locking that needs no space on the disk.
    lock: File,
    cluster: Option<ClusterIdentity>,
    is_cluster_saved: bool,
}

impl StateDir {
    pub(crate) fn open(state_dir: &Path, node: &str) -> Result<Arc<Self>, StateError> {
        let path = state_dir.join(node);
        let mut lock = create_and_lock(&path);
        for _ in 1..LOCK_TRIES {
            if matches!(lock, Err(StateError::Locked(_))) {
                std::thread::sleep(LOCK_PAUSE);
                lock = create_and_lock(&path);
            }
        }
        let claim = Mutex::new(Claim { lock: lock?, cluster: None, is_cluster_saved: false });
        match tempfile::tempfile_in(&path) {
            // A full disk must not stop the start: a hook may be what frees it.
            Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                Err(StateError::Unwritable(path, error))
            }
            _ => Ok(Arc::new(Self { path, claim, changes: watch::Sender::new(()) })),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The listeners that have a file.
    pub(crate) fn listeners(&self) -> Vec<String> {
        let names = fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".jsonl")?.to_owned())).collect()
    }

    /// Refuses the state of another cluster. State that names no cluster is adopted.
    /// `ensure_locked` saves the cluster before any journal, so the first list need not wait for the disk.
    pub(crate) fn bind_to(&self, cluster: ClusterIdentity) -> Result<(), StateError> {
        let saved = saved_cluster(&self.path)?;
        if let Some(saved) = saved.as_ref().filter(|saved| !saved.is_same_cluster(&cluster))
            && !self.listeners().is_empty()
        {
            let (dir, saved, now) = (self.path.clone(), saved.server.clone(), cluster.server);
            return Err(StateError::OtherCluster { dir, saved, now });
        }
        let mut claim = self.claim.lock();
        claim.is_cluster_saved = saved.as_ref() == Some(&cluster);
        claim.cluster = Some(cluster);
        Ok(())
    }

    /// Makes sure that the directory at this path is the one that is locked. A lock on one that was
    /// removed or renamed keeps nobody out.
    pub(super) fn ensure_locked(&self) -> io::Result<()> {
        let mut claim = self.claim.lock();
        let inode = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        if fs::metadata(&self.path).ok().map(inode) != Some(inode(claim.lock.metadata()?)) {
            claim.lock = create_and_lock(&self.path).map_err(io::Error::other)?;
            claim.is_cluster_saved = false;
            info!(
                path = self.path.display().to_string(),
                "the state directory was removed; it is locked again"
            );
        }
        self.save_cluster(&mut claim);
        Ok(())
    }

    /// Fires when files came or went, so that each journal's owner checks its own.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Notices a removal on a node so quiet that no save does, and follows a CA that is rotated.
    pub(crate) async fn maintain(self: Arc<Self>, cluster: Cluster) -> Infallible {
        let mut last = None;
        loop {
            let (dir, identity) = (self.clone(), cluster.identity());
            // With no deadline, a disk that hangs takes one thread and no more. The saves report it.
            let modified = blocking(move || dir.check(identity)).await;
            if std::mem::replace(&mut last, modified) != modified {
                self.changes.send_replace(());
            }
            sleep(CHECK_EVERY).await;
        }
    }

    /// When the directory's entries last changed, or `None` if it cannot be had.
    fn check(&self, cluster: ClusterIdentity) -> Option<SystemTime> {
        {
            let mut claim = self.claim.lock();
            claim.is_cluster_saved &=
                claim.cluster.as_ref() == Some(&cluster) && self.path.join(CLUSTER_FILE).exists();
            claim.cluster = Some(cluster);
        }
        self.ensure_locked().and_then(|()| fs::metadata(&self.path)?.modified()).ok()
    }

    /// A failure is left for the next call. The journals fail as well, and report it.
    fn save_cluster(&self, claim: &mut Claim) {
        let Some(cluster) = claim.cluster.as_ref().filter(|_| !claim.is_cluster_saved) else { return };
        let saved = atomic::write(&self.path.join(CLUSTER_FILE), |file| file.write_all(&json_line(cluster)));
        claim.is_cluster_saved = saved.is_ok();
    }
}

pub(super) fn saved_cluster(dir: &Path) -> Result<Option<ClusterIdentity>, StateError> {
    let path = dir.join(CLUSTER_FILE);
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened,
    };
    let mut bytes = Vec::new();
    file.and_then(|file| file.take(MAX_CLUSTER_FILE_BYTES).read_to_end(&mut bytes))
        .and_then(|_| serde_json::from_slice(&bytes).map_err(|_| io::Error::other("it is damaged")))
        .map(Some)
        .map_err(|error| StateError::UnknownCluster(path, error))
}

fn create_and_lock(dir: &Path) -> Result<File, StateError> {
    let unwritable = |error| StateError::Unwritable(dir.to_owned(), error);
    dir.parent().map_or(Ok(()), fs::create_dir_all).map_err(unwritable)?;
    // Records hold annotations, which are for podbell's user alone.
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(unwritable)?;
    let lock = File::open(dir).map_err(unwritable)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(StateError::Locked(dir.to_owned())),
        Err(TryLockError::Error(error)) => Err(unwritable(error)),
    }
}
