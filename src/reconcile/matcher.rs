//! A view's `match`, with what it needs besides a record.

use std::{collections::BTreeSet, sync::Arc};

use super::cache::{Cache, Key};
use crate::model::{Match, Pod};

#[derive(Default)]
pub(super) struct Matcher {
    node: Arc<str>,
    /// The owner of the address that the view looks up, if it does.
    pub ip_owner: Option<Key>,
    /// The pods on which the match fails now, so that each is reported once.
    failing: BTreeSet<Key>,
    /// Those that have yet to be reported.
    pub failures: Vec<WhenFailure>,
}

/// A key of `match`, most often `when`, has failed on this pod, which stays in or out of the view as it was.
pub(crate) struct WhenFailure {
    pub pod: Arc<Pod>,
    pub key: &'static str,
    pub cause: String,
}

impl Matcher {
    pub(super) fn new(matching: &Match, cache: &Cache) -> Self {
        let ip_owner = matching.look_ups.ip.and_then(|ip| cache.ip_owner(ip)).cloned();
        Self { node: cache.node.clone(), ip_owner, ..Self::default() }
    }

    /// `None` if `when` fails, or the answer depends on what is cut from the record.
    pub(super) fn matches(&mut self, matching: &Match, key: &Key, pod: &Arc<Pod>) -> Option<bool> {
        let owns_ip = matching.look_ups.ip.is_none() || self.ip_owner.as_ref() == Some(key);
        let of_keys = matching.decides(pod);
        if !owns_ip || matches!(of_keys, Ok(Some(_))) {
            return Some(false);
        }
        let of_when = matching.when.as_ref().map_or(Ok(true), |when| when.holds(pod, &self.node));
        let (failed, cause) = match (of_when, of_keys) {
            (Err(cause), _) => ("when", cause.to_string()),
            (Ok(true), Err(failed)) => (failed, "it needs a value which the pod's record lacks".into()),
            (Ok(holds), _) => {
                self.forget(key);
                return Some(holds);
            }
        };
        if self.failing.insert(key.clone()) {
            self.failures.push(WhenFailure { pod: pod.clone(), key: failed, cause });
        }
        None
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.failing.remove(key);
    }
}
