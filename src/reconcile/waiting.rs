//! `waitForStop`: a pod that has ended stays in the view until it has stopped.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    cache::{Cache, Key},
    ledger::{Departed, Ledger, rows_of},
    row::{Row, Stamp},
    stopping::{StopProgress, StopReport, Stopping},
};
use crate::model::{Pod, Reason, Time, cgroup::Reading};

impl Departed {
    /// Whether its pod is deleted, and nothing shows that it has stopped.
    fn may_run(&self) -> bool {
        matches!(self.reason, Reason::Removed | Reason::Missed) && !self.stopped
    }
}

impl Ledger {
    /// The pod is gone from the API server. Returns whether it is in the view.
    pub(super) fn wait_for_stop(
        &mut self,
        key: &Key,
        last: Option<&Arc<Pod>>,
        reason: Reason,
        stamp: Stamp,
    ) -> bool {
        let Some(row) = self.present.get(key) else { return false };
        let existed = row.pod.is_past_its_start() || last.is_some_and(|last| last.is_past_its_start());
        // A delete must carry the tracked values that were announced.
        let mut pod = last.filter(|last| self.view.same(&row.pod, last)).unwrap_or(&row.pod).clone();
        if !pod.terminating {
            Arc::make_mut(&mut pod).terminating = true;
        }
        self.keep(key, &pod, stamp);
        self.begin_wait(key, reason, existed, stamp);
        true
    }

    /// The pod is held, and has finished. Returns whether there is something new to send or to save.
    pub(super) fn wait_for_finished(&mut self, key: &Key, pod: &Arc<Pod>, stamp: Stamp) -> bool {
        let news = self.keep(key, pod, stamp);
        self.begin_wait(key, Reason::Unmatched, pod.is_past_its_start(), stamp);
        news
    }

    /// Whether the listener waits, and nothing shows that this pod has stopped.
    pub(super) fn may_run(&self, key: &Key) -> bool {
        let unknown = || self.gone.range(rows_of(key)).any(|(_, gone)| !gone.stopped);
        self.view.waits_for_stop && (self.present.contains_key(key) || unknown())
    }

    /// A finished pod that is then deleted goes on with the same wait.
    fn begin_wait(&mut self, key: &Key, reason: Reason, existed: bool, stamp: Stamp) {
        let (order, bytes) = (self.count(), self.present[key].heap_size());
        let wait =
            self.stopping.entry(key.clone()).or_insert_with(|| Stopping::new(reason, stamp.since, order));
        (wait.reason, wait.bytes) = (reason, bytes);
        wait.existed |= existed;
    }

    /// After a start or a reload, brings back into the view the deleted pods that may still run.
    pub(super) fn resume_waiting(&mut self, cache: &Cache, stamp: Stamp) {
        if !self.view.waits_for_stop {
            return self.release_all(None, stamp);
        }
        // Of a pod's rows, the last is the newest.
        let running = self.gone.iter().filter(|((key, _), gone)| gone.may_run() && !cache.contains(key));
        let running: BTreeMap<Key, (Arc<Pod>, Reason)> =
            running.map(|((key, _), gone)| (key.clone(), (gone.row.pod.clone(), gone.reason))).collect();
        for (key, (pod, reason)) in running {
            self.keep(&key, &pod, stamp);
            self.cancel_deletes_if_held(&key);
            self.wait_for_stop(&key, None, reason, stamp);
        }
    }

    /// The pods whose cgroups are to be read. Before `attach`, those include what it would bring back.
    pub(super) fn stopping_pods(&self) -> Vec<Arc<Pod>> {
        let departed = self.gone.values().filter(|gone| gone.may_run()).map(|gone| &*gone.row);
        self.stopping_rows().map(|(_, row, _)| row).chain(departed).map(|row| row.pod.clone()).collect()
    }

    pub(super) fn record_reading(&mut self, key: &Key, reading: Reading, now: Time) -> Option<StopReport> {
        let runs_on = self.runs_on(key);
        let Some(wait) = self.stopping.get_mut(key) else {
            let rows = || self.gone.range(rows_of(key));
            let stopped =
                reading == Reading::Absent && rows().any(|(_, gone)| gone.row.pod.is_past_its_start());
            self.gone.range_mut(rows_of(key)).for_each(|(_, gone)| gone.stopped |= stopped);
            return None;
        };
        let progress = wait.read(reading, &self.present[key].pod, runs_on, now)?;
        let report = StopReport { event: wait.event(&self.present[key]), progress, waited: now - wait.since };
        if matches!(progress, StopProgress::Stopped | StopProgress::Leaked) {
            self.release(key, Stamp { since: now, live: true });
        }
        Some(report)
    }

    /// Ends the wait for the pod `uid`, or else for all.
    pub(super) fn release_all(&mut self, uid: Option<&str>, stamp: Stamp) {
        let chosen = self.stopping_rows().filter(|(_, row, _)| uid.is_none_or(|uid| row.pod.uid == uid));
        for key in chosen.map(|(key, ..)| key.clone()).collect::<Vec<_>>() {
            self.release(&key, stamp);
        }
    }

    /// Ends the wait for one pod, whose delete is then pending.
    pub(super) fn release(&mut self, key: &Key, stamp: Stamp) {
        let Some(wait) = self.stopping.remove(key) else { return };
        self.retire(key, None, wait.reason, stamp);
        self.gone.range_mut(rows_of(key)).for_each(|(_, gone)| gone.stopped = true);
    }

    pub(super) fn stopping_rows(&self) -> impl Iterator<Item = (&Key, &Row, &Stopping)> {
        self.stopping.iter().map(|(key, wait)| (key, &*self.present[key], wait))
    }

    /// Whether this is the old mirror of a static pod that has a new one.
    pub(super) fn runs_on(&self, key: &Key) -> bool {
        let kubelet_uid = |key: &Key| self.present.get(key).map(|row| &row.pod.kubelet_uid);
        self.successor(key).is_some_and(|successor| kubelet_uid(successor) == kubelet_uid(key))
    }
}
