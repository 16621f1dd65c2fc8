//! The poller and the wait for deletion, for other programs.

use std::{path::PathBuf, time::Duration};

use futures_util::{Stream, TryFutureExt, stream};

use super::{
    api::Api,
    deletion::DeletionTracker,
    poller::Poller,
    rules::{Readers, Status, StatusReader},
    snapshot::{ObjectStatus, Snapshot},
    target::{self, Filters, Selection, Target, TypeName},
};
use crate::{
    agent::Error,
    k8s::{Cluster, ClusterOptions},
};

/// Objects of any kind, to poll or to wait for. It needs a tokio runtime with its I/O and time drivers.
///
/// A type is spelled as in kubectl, such as `deploy` or `backups.velero.io`. Transient failures are
/// retried for ever, so give the caller a timeout.
#[derive(Default)]
#[must_use = "it does nothing until `poll` or `deleted`"]
pub struct Objects {
    targets: Vec<(String, Selection)>,
    namespace: Option<String>,
    all_namespaces: bool,
    cluster: ClusterOptions,
    readers: Readers,
}

/// What a poll found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Update {
    /// The objects that are new or have another verdict, then, as `NotFound`, those that have left.
    pub changes: Vec<ObjectStatus>,
    /// Every object. After a failed read, one keeps its last status.
    pub objects: Vec<ObjectStatus>,
    /// The reads that are being retried and the selections that match nothing, in words.
    pub problems: Vec<String>,
}

impl Update {
    /// Whether `podbell wait --for=current` would succeed now.
    pub fn is_current(&self) -> bool {
        self.problems.is_empty() && self.objects.iter().all(|object| object.verdict.status == Status::Current)
    }
}

impl Objects {
    /// No objects yet, in the context's namespace or the pod's own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the object of that type and name.
    pub fn named(mut self, type_name: &str, name: &str) -> Self {
        self.targets.push((type_name.to_owned(), Selection::Named(name.to_owned())));
        self
    }

    /// Adds the objects of a type or category that a label selector matches. An empty one matches all.
    pub fn matching(mut self, type_name: &str, labels: &str) -> Self {
        let filters = Filters { labels: Some(labels.to_owned()), ..Filters::default() };
        self.targets.push((type_name.to_owned(), Selection::Matching(filters)));
        self
    }

    /// Looks for all of them in this namespace.
    pub fn namespace(self, name: &str) -> Self {
        Self { namespace: Some(name.to_owned()), all_namespaces: false, ..self }
    }

    /// Selects in all namespaces.
    pub fn all_namespaces(self) -> Self {
        Self { namespace: None, all_namespaces: true, ..self }
    }

    /// Uses this kubeconfig, rather than `KUBECONFIG`, the service account or `~/.kube/config`.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.cluster.kubeconfig = Some(path.into());
        self
    }

    /// Judges a kind with `reader`, in place of any built-in or earlier one. The core group is `""`.
    pub fn reader(mut self, group: &str, kind: &str, reader: impl StatusReader) -> Self {
        self.readers.add(group, kind, reader);
        self
    }

    /// Reads the objects, with a pause of `interval` between polls, and yields each poll that has news.
    ///
    /// The stream ends only after an error: a bad target, unusable credentials or a missing permission.
    /// An object or a type that does not exist is none, since it may yet come.
    pub fn poll(self, interval: Duration) -> impl Stream<Item = Result<Update, Error>> + Send + Unpin {
        let start = async move {
            if interval.is_zero() {
                return Err(Error::other("polls need a pause between them; try 500 ms"));
            }
            let (api, targets) = self.connect().await?;
            let poller = Poller::new(api, targets, self.readers, interval);
            Ok(stream::try_unfold(poller, |mut poller| async {
                Ok(Some((news(&mut poller).await?, poller)))
            }))
        };
        Box::pin(start.try_flatten_stream())
    }

    /// Watches until all are gone, as `podbell wait --for=deleted` does.
    ///
    /// # Errors
    ///
    /// For a bad target, an unknown type, unusable credentials or a missing permission.
    pub async fn deleted(self) -> Result<(), Error> {
        let (api, targets) = self.connect().await?;
        DeletionTracker::new(targets).run(api).await.map_err(Error::other)
    }

    async fn connect(&self) -> Result<(Api, Vec<Target>), Error> {
        if self.targets.is_empty() {
            return Err(Error::other("no objects; add them with `named` or `matching`"));
        }
        self.namespace.as_deref().map_or(Ok(()), target::check_dns_name).map_err(Error::other)?;
        let cluster = Cluster::load(self.cluster.clone()).await.map_err(Error::other)?;
        let api = Api::connect(cluster).await.map_err(Error::other)?;
        let namespace = self.namespace.clone().or((!self.all_namespaces).then(|| api.default_namespace()));
        let target = |(kind, selection)| Target::new(TypeName::Typed(kind), namespace.clone(), selection);
        Ok((api, self.targets.iter().cloned().map(target).collect::<Result<_, _>>().map_err(Error::other)?))
    }
}

async fn news(poller: &mut Poller) -> Result<Update, Error> {
    let problems = |found: &Snapshot| Vec::from_iter(found.errors.iter().chain(found.empty()).cloned());
    loop {
        let (before, now) = poller.tick().await.map_err(Error::other)?;
        let changes = now.changes(&before, |row| row.verdict.clone());
        if !changes.is_empty() || problems(&now) != problems(&before) {
            return Ok(Update { changes, problems: problems(&now), objects: now.rows });
        }
    }
}
