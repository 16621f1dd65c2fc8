//! Promise 7, worked out from the whole history of each cgroup's readings.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{Pod, Time, cgroup::Reading};

/// The pods that have ended and may still run, by UID. In the model, only a deleted pod is terminating.
#[derive(Default)]
pub struct Stops(BTreeMap<String, (Pod, Vec<(Time, Reading)>)>);

impl Stops {
    pub fn add_deleted(&mut self, pod: &Pod) {
        self.add(Pod { terminating: true, ..pod.clone() });
    }

    /// A wait that has begun goes on with the new record.
    pub fn add(&mut self, pod: Pod) {
        let history = self.0.remove(&pod.uid).map(|(_, history)| history);
        self.0.insert(pod.uid.clone(), (pod, history.unwrap_or_default()));
    }

    pub fn remove(&mut self, uid: &str) {
        self.0.remove(uid);
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.0.contains_key(uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.0.values().map(|(pod, _)| pod)
    }

    pub fn poll(&mut self, read: impl Fn(&str) -> Reading, now: Time) {
        self.0.retain(|uid, (pod, history)| {
            history.push((now, read(uid)));
            let has_read = |wanted: Reading, seconds: u64| {
                let mut latest = history.iter().rev().take_while(|(_, reading)| *reading == wanted);
                latest.any(|(at, _)| now - *at >= Duration::from_secs(seconds))
            };
            let seen =
                history.iter().any(|(_, reading)| matches!(reading, Reading::Empty | Reading::Present));
            let grace = if seen || has_started(pod) { 0 } else { 30 };
            let has_leaked = pod.terminating && is_terminal(pod) && has_read(Reading::Empty, 600);
            !has_read(Reading::Absent, grace) && !has_leaked
        });
    }
}

pub fn is_terminal(pod: &Pod) -> bool {
    pod.finished() && pod.containers.is_empty()
}

pub fn has_started(pod: &Pod) -> bool {
    !pod.phase.is_empty() || !pod.ips.is_empty()
}
