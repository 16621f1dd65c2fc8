//! Reading and judging every target once per tick, in as few requests as pays.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    api::{Api, Query, ResourceType},
    discovery::{Discovery, Lookup},
    error::ReadError,
    rules::{Readers, Status, Verdict},
    snapshot::{ObjectStatus, Snapshot},
    target::{Selection, Target},
};
use crate::util::backoff::Backoff;

/// A list beats single reads until it brings this many objects for each one that is wanted.
const LISTED_PER_NAME: usize = 20;
const READS_AT_ONCE: usize = 8;

pub(crate) struct Poller {
    api: Api,
    interval: Duration,
    last: Option<Snapshot>,
    polled: Vec<PolledTarget>,
    readers: Readers,
    discovery: Discovery,
    backoff: Backoff,
}

struct PolledTarget {
    target: Target,
    /// The last that discovery gave; it still names the rows after the type is uninstalled.
    resource: Option<ResourceType>,
    is_served: bool,
    /// Set once a list has proved too long, or forbidden.
    read_singly: bool,
    /// `None` until a read has succeeded.
    rows: Option<Vec<ObjectStatus>>,
}

/// The rows of the targets that were read together, or `None` if each must be read by itself.
type BatchResult = Result<Option<Vec<ObjectStatus>>, ReadError>;

impl Poller {
    pub(crate) fn new(api: Api, targets: Vec<Target>, readers: Readers, interval: Duration) -> Self {
        let polled = targets.into_iter().map(PolledTarget::new).collect();
        let (discovery, backoff) = Default::default();
        Self { api, interval, last: None, polled, readers, discovery, backoff }
    }

    /// The targets in words, for a wait that ends before its first tick does.
    pub(crate) fn describe(&self) -> Vec<String> {
        self.polled.iter().map(PolledTarget::describe).collect()
    }

    /// What the last tick found, and what the next one finds. Fails only on a permanent error.
    pub(crate) async fn tick(&mut self) -> Result<(Snapshot, Snapshot), ReadError> {
        if let Some(last) = &self.last {
            sleep(self.interval.max(last.pause)).await;
        }
        let mut snapshot = Snapshot::default();
        let mut failures = self.discover(&mut snapshot).await;
        let mut batches = self.batches();
        while !batches.is_empty() {
            let reads = Vec::from_iter(batches.iter().map(|batch| self.read(batch)));
            let reads: Vec<BatchResult> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
            for (batch, read) in std::mem::take(&mut batches).into_iter().zip(reads) {
                for index in batch {
                    let entry = &mut self.polled[index];
                    match &read {
                        Ok(Some(rows)) => entry.take(rows),
                        Ok(None) => {
                            entry.read_singly = true;
                            batches.push(vec![index]);
                        }
                        Err(failure) => {
                            entry.is_served &= !matches!(failure, ReadError::NoType);
                            failures.push(failure.clone());
                        }
                    }
                }
            }
        }
        if failures.is_empty() {
            self.backoff = Backoff::default();
        }
        for failure in failures {
            if snapshot.errors.insert(failure.to_string()) {
                snapshot.pause = failure.pause(&mut self.backoff)?.max(snapshot.pause);
            }
        }
        self.collect(&mut snapshot);
        Ok((self.last.replace(snapshot.clone()).unwrap_or_default(), snapshot))
    }

    /// Finds the types that are not known to be served, and replaces each category by its types.
    async fn discover(&mut self, snapshot: &mut Snapshot) -> Vec<ReadError> {
        let (since, mut failures, mut index) = (Instant::now(), Vec::new(), 0);
        while let Some(skipped) = self.polled[index..].iter().position(|entry| !entry.is_served) {
            index += skipped;
            let entry = &mut self.polled[index];
            match self.discovery.find(&self.api, &entry.target, since).await {
                Ok(Lookup::Found(resource)) => (entry.resource, entry.is_served) = (Some(resource), true),
                Ok(Lookup::Category(members)) => {
                    self.polled.splice(index..=index, members.into_iter().map(PolledTarget::new));
                    continue;
                }
                Ok(Lookup::Missing(why)) => entry.lose_type(why, snapshot),
                Err(failure) => failures.push(failure),
            }
            index += 1;
        }
        failures
    }

    /// Gathers what each target last read.
    fn collect(&self, snapshot: &mut Snapshot) {
        let (mut seen, mut matched) = (BTreeSet::new(), BTreeSet::new());
        for entry in &self.polled {
            let words = entry.target.category.clone().unwrap_or_else(|| entry.describe());
            let unread = || entry.placeholder(Status::Unknown.because("not read yet"));
            let rows = entry.rows.clone().unwrap_or_else(unread);
            if !rows.is_empty() {
                matched.insert(format!("found no {words}"));
            } else if entry.rows.is_none() {
                snapshot.unread.insert(format!("{words}: not read yet"));
            } else if entry.is_served || entry.target.category.is_some() {
                snapshot.unmatched.insert(format!("found no {words}"));
            }
            snapshot.rows.extend(rows.into_iter().filter(|row| seen.insert(row.key())));
        }
        // One type's objects are enough for a category.
        snapshot.unmatched = &snapshot.unmatched - &matched;
    }

    /// The targets to read, by index. Names of one kind in one namespace go together.
    fn batches(&self) -> Vec<Vec<usize>> {
        let mut batches = BTreeMap::<_, Vec<usize>>::new();
        for (index, entry) in self.polled.iter().enumerate() {
            let Some(resource) = entry.resource.as_ref().filter(|_| entry.is_served) else { continue };
            let alone = (entry.read_singly || entry.target.name().is_none()).then_some(index);
            let key =
                (alone, &resource.api.group, &resource.api.version, &resource.api.plural, entry.namespace());
            batches.entry(key).or_default().push(index);
        }
        batches.into_values().collect()
    }

    async fn read(&self, batch: &[usize]) -> BatchResult {
        let PolledTarget { target, resource: Some(resource), .. } = &self.polled[batch[0]] else {
            return Ok(None);
        };
        let (api, group, kind) = (&self.api, &resource.api.group, &resource.api.kind);
        let mut query = Query::new(resource, target.namespace.as_deref());
        query.collection.only_metadata = self.readers.needs_only_metadata(group, kind);
        let judge = |object: &Value| ObjectStatus::judge(&self.readers, Some(group), kind, object);
        let mut rows = Vec::new();
        match &target.selection {
            Selection::Matching(_) => {
                target.selection.narrow(&mut query.collection);
                api.list(&query, |object| {
                    rows.extend(target.selection.admits(object).then(|| judge(object)))
                })
                .await?;
            }
            Selection::Named(name) if batch.len() == 1 => match api.get(&query, name).await {
                Err(ReadError::NoObject) => {}
                object => rows.push(judge(&object?)),
            },
            Selection::Named(_) => {
                let limit = u32::try_from(batch.len() * LISTED_PER_NAME).unwrap_or(u32::MAX);
                match api.page(&query, limit, None, |object| rows.push(judge(object))).await {
                    Ok(page) if page.continue_.is_none() => {}
                    // A role may allow `get` on just these names.
                    Ok(_) | Err(ReadError::Forbidden(_)) => return Ok(None),
                    Err(failure) => return Err(failure),
                }
            }
        }
        Ok(Some(rows))
    }
}

impl PolledTarget {
    fn new(target: Target) -> Self {
        Self { target, resource: None, is_served: false, read_singly: false, rows: None }
    }

    fn is_namespaced(&self) -> bool {
        self.resource.as_ref().is_none_or(|resource| resource.namespaced)
    }

    fn namespace(&self) -> &str {
        self.target.namespace.as_deref().filter(|_| self.is_namespaced()).unwrap_or_default()
    }

    fn describe(&self) -> String {
        self.target.describe(self.is_namespaced())
    }

    /// Keeps its share of what was read.
    fn take(&mut self, read: &[ObjectStatus]) {
        let is_own = |row: &&ObjectStatus| self.target.name().is_none_or(|name| row.name == name);
        let mut rows: Vec<ObjectStatus> = read.iter().filter(is_own).cloned().collect();
        if rows.is_empty() {
            rows = self.placeholder(Status::NotFound.because("does not exist"));
        }
        self.rows = Some(rows);
    }

    /// Notes that the cluster lacks its type. A category goes on with its other types.
    fn lose_type(&mut self, why: String, snapshot: &mut Snapshot) {
        self.rows = Some(self.placeholder(Status::NotFound.because(&why)));
        if self.target.name().is_none() && self.target.category.is_none() {
            snapshot.unread.insert(why.clone());
        }
        if !self.target.kind.may_be_uninstalled() {
            snapshot.unknown_types.insert(why);
        }
    }

    /// The row of a named object that was not seen. A selection has none.
    fn placeholder(&self, verdict: Verdict) -> Vec<ObjectStatus> {
        let (group, kind) = match &self.resource {
            Some(resource) => (resource.api.group.as_str(), resource.api.kind.as_str()),
            None => ("", self.target.kind.short()),
        };
        let key = self.target.name().map(|name| [group, kind, self.namespace(), name].map(String::from));
        Vec::from_iter(key.map(|key| ObjectStatus::placeholder(key, verdict)))
    }
}
