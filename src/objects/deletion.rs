//! Waiting for objects to be gone: one list and watch for each target, all at once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

use super::{
    api::{Api, Query, ResourceType},
    discovery::{Discovery, Lookup},
    error::ReadError,
    object::{held_by, text, time},
    target::{Target, label},
};
use crate::util::{backoff::Backoff, duration};

/// An API server allows as few as 100 streams on a connection, and further ones would queue.
const WATCHES_PER_CONNECTION: usize = 90;
/// Keeps a server that ends every watch at once from being asked in a tight loop.
const WATCH_SPACING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct DeletionTracker {
    /// A category's types take its place here.
    tracked: Mutex<Vec<Shared>>,
    discovery: Discovery,
    attempted: Notify,
}

type Shared = Arc<Mutex<Tracked>>;

struct Tracked {
    target: Target,
    /// The last that discovery gave.
    resource: Option<ResourceType>,
    /// By UID; `None` until a list has succeeded.
    objects: Option<BTreeMap<String, Remaining>>,
    /// Why `objects` may be out of date.
    error: Option<String>,
    /// Why the target was gone from the start, if it was.
    absence: Option<String>,
}

struct Remaining {
    label: String,
    /// When its grace period ends; `None` until someone deletes it.
    due: Option<Timestamp>,
    held_by: String,
}

impl DeletionTracker {
    pub(crate) fn new(targets: Vec<Target>) -> Self {
        Self { tracked: Mutex::new(targets.into_iter().map(Tracked::new).collect()), ..Self::default() }
    }

    /// Ends when every target is gone, or at the first permanent error.
    pub(crate) async fn run(&self, api: Api) -> Result<(), ReadError> {
        let (mut api, mut watches, since) = (Arc::new(api), 0, Instant::now());
        let (mut new, mut following) = (self.tracked.lock().clone(), FuturesUnordered::new());
        loop {
            for entry in new {
                watches += 1;
                if watches % WATCHES_PER_CONNECTION == 0 {
                    api = Arc::new(api.another().await?);
                }
                following.push(self.follow(api.clone(), entry, since));
            }
            let Some(members) = following.next().await else { return Ok(()) };
            new = members?;
            self.attempted.notify_one();
        }
    }

    /// Waits until there is something to say about every target.
    pub(crate) async fn all_attempted(&self) {
        let is_known = |entry: &Tracked| entry.objects.is_some() || entry.error.is_some();
        while !self.tracked.lock().iter().all(|entry| is_known(&entry.lock())) {
            self.attempted.notified().await;
        }
    }

    /// A line for everything that is not known to be gone, with the reason.
    pub(crate) fn outstanding(&self) -> Vec<String> {
        let mut lines =
            Vec::from_iter(self.tracked.lock().iter().flat_map(|entry| entry.lock().outstanding()));
        lines.sort();
        lines.dedup();
        lines
    }

    /// A line for each target that was never seen, which is also what a wrong name looks like.
    pub(crate) fn absences(&self) -> Vec<String> {
        // One type's objects are enough for a category.
        let mut is_absent = BTreeMap::new();
        for entry in self.tracked.lock().iter() {
            let Tracked { target, absence, .. } = &*entry.lock();
            if let Some(words) = target.category.as_ref().or(absence.as_ref()) {
                *is_absent.entry(format!("found no {words}")).or_insert(true) &= absence.is_some();
            }
        }
        is_absent.into_iter().filter_map(|(line, is_absent)| is_absent.then_some(line)).collect()
    }

    /// Ends when the target is gone, or with its types if it turns out to be a category.
    async fn follow(
        &self,
        api: Arc<Api>,
        entry: Shared,
        mut since: Instant,
    ) -> Result<Vec<Shared>, ReadError> {
        let (target, mut backoff, mut rediscover) = (entry.lock().target.clone(), Backoff::default(), true);
        while !entry.lock().is_gone() {
            let resource = entry.lock().resource.clone().filter(|_| !rediscover);
            let lookup = match resource {
                Some(resource) => Ok(Lookup::Found(resource)),
                None => self.discovery.find(&api, &target, since).await,
            };
            rediscover = lookup.is_err();
            let outcome = match lookup {
                Ok(Lookup::Found(resource)) => self.list_and_watch(&api, &entry, &target, resource).await,
                Ok(Lookup::Missing(why)) => entry.lock().lose_type(why),
                Ok(Lookup::Category(members)) => {
                    let members: Vec<_> = members.into_iter().map(Tracked::new).collect();
                    let mut tracked = self.tracked.lock();
                    tracked.retain(|other| !Arc::ptr_eq(other, &entry));
                    tracked.extend(members.clone());
                    return Ok(members);
                }
                Err(failure) => Err(failure),
            };
            since = Instant::now();
            if let Err(failure) = outcome {
                let pause = failure.pause(&mut backoff)?;
                // The type may be uninstalled, or only have moved to another version.
                rediscover |= matches!(failure, ReadError::NoType);
                entry.lock().error = Some(failure.to_string());
                self.attempted.notify_one();
                sleep(pause).await;
            }
        }
        Ok(Vec::new())
    }

    /// Ends well when the target is gone, or when a new list is needed.
    async fn list_and_watch(
        &self,
        api: &Api,
        entry: &Shared,
        target: &Target,
        resource: ResourceType,
    ) -> Result<(), ReadError> {
        let mut query = Query::new(&resource, target.namespace.as_deref());
        query.collection.only_metadata = true;
        target.selection.narrow(&mut query.collection);
        let words = target.describe(resource.namespaced);
        entry.lock().resource = Some(resource);
        let mut listed = BTreeMap::new();
        let mut resume =
            Some(api.list(&query, |object| listed.extend(entry.lock().remaining(object))).await?);
        entry.lock().replace(listed, words);
        self.attempted.notify_one();

        while let Some(version) = resume.filter(|_| !entry.lock().is_gone()) {
            let next = Instant::now() + WATCH_SPACING;
            resume = api.watch(&query, version, |event, object| entry.lock().apply(event, object)).await?;
            if !entry.lock().is_gone() {
                sleep_until(next).await;
            }
        }
        Ok(())
    }
}

impl Tracked {
    fn new(target: Target) -> Shared {
        Arc::new(Mutex::new(Self { target, resource: None, objects: None, error: None, absence: None }))
    }

    fn is_gone(&self) -> bool {
        self.objects.as_ref().is_some_and(BTreeMap::is_empty)
    }

    fn outstanding(&self) -> Vec<String> {
        let Some(objects) = &self.objects else {
            let words =
                self.target.describe(self.resource.as_ref().is_none_or(|resource| resource.namespaced));
            return vec![format!("{words}: {}", self.error.as_deref().unwrap_or("not read yet"))];
        };
        let caveat = self.error.as_ref().map(|why| format!(" (as last seen; {why})")).unwrap_or_default();
        objects.values().map(|one| format!("{}: {}{caveat}", one.label, one.reason())).collect()
    }

    /// A definition takes its objects with it.
    fn lose_type(&mut self, why: String) -> Result<(), ReadError> {
        if self.resource.is_none() && !self.target.kind.may_be_uninstalled() {
            return Err(ReadError::UnknownType(why));
        }
        self.replace(BTreeMap::new(), format!("{}: {why}", self.target.describe(false)));
        Ok(())
    }

    /// Takes in a whole list.
    fn replace(&mut self, listed: BTreeMap<String, Remaining>, absence: String) {
        if self.objects.is_none() && listed.is_empty() {
            self.absence = Some(absence);
        }
        (self.objects, self.error) = (Some(listed), None);
    }

    /// Takes in a watch's event, and says whether any object is left.
    fn apply(&mut self, event: &str, object: &Value) -> bool {
        let remaining = self.remaining(object).filter(|_| event != "DELETED");
        let objects = self.objects.get_or_insert_default();
        objects.remove(text(&object["metadata"]["uid"]));
        objects.extend(remaining);
        !objects.is_empty()
    }

    /// The object and its UID, if it is one to wait for. A named object's successor is not.
    fn remaining(&self, object: &Value) -> Option<(String, Remaining)> {
        let [uid, namespace, name] = ["uid", "namespace", "name"].map(|key| text(&object["metadata"][key]));
        let is_new = self.objects.as_ref().is_some_and(|objects| !objects.contains_key(uid));
        if (is_new && self.target.name().is_some()) || !self.target.selection.admits(object) {
            return None;
        }
        let label = label(&self.resource.as_ref()?.api.kind, namespace, name);
        let due = time(&object["metadata"]["deletionTimestamp"]);
        Some((uid.to_owned(), Remaining { label, due, held_by: held_by(object) }))
    }
}

impl Remaining {
    fn reason(&self) -> String {
        let Some(due) = self.due else { return "nothing has deleted it yet".into() };
        let seconds = due.duration_since(Timestamp::now()).as_secs();
        let span = duration::show(Duration::from_secs(seconds.unsigned_abs()));
        match seconds {
            1.. => format!("terminating, {span} of its grace period left{}", self.held_by),
            0 => format!("terminating{}", self.held_by),
            _ => format!("terminating, {span} overdue{}", self.held_by),
        }
    }
}
