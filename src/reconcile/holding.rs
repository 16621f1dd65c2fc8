//! Pods that stay in the view whatever becomes of their labels and addresses, and the ways to forget one.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    cache::{Cache, Key},
    ledger::{Ledger, rows_of},
    row::{DeliveryState, Mark, Row, SavedRow, Stamp},
    view::Hold,
};
use crate::model::{Pod, Reason};

impl Ledger {
    /// Whether the listener holds this pod. A restored row is among the departed until its pod is found.
    pub(super) fn holds(&self, key: &Key) -> bool {
        self.view.holds() && self.rows(key).next().is_some()
    }

    /// Brings a held pod's newest row back into the view, as it was saved. Returns whether there was one.
    pub(super) fn resume_holding(&mut self, key: &Key, stamp: Stamp) -> bool {
        if !self.view.holds() || self.present.contains_key(key) {
            return false;
        }
        let saved = self.rows(key).last().map(|row| row.pod.clone());
        saved.inspect(|saved| self.enter(key, saved, stamp)).is_some()
    }

    /// Pending deletes from before the view held its pods would now hit a living one.
    pub(super) fn cancel_deletes_if_held(&mut self, key: &Key) {
        let Some(row) = self.present.get_mut(key).filter(|_| self.view.holds()) else { return };
        for (_, gone) in self.gone.extract_if(rows_of(key), |_, _| true) {
            self.unsaved.forget.push(gone.row.id);
            if gone.row.first_match.is_none() {
                row.drop_first_match();
            }
            row.state = DeliveryState::Maybe;
            self.unsaved.mark(row, None, true);
            self.unsaved.add(row, true);
            self.due.insert(key.clone());
        }
    }

    /// A held pod that has lost its addresses still shows them, since its delete must name them.
    pub(super) fn with_last_ips(&self, key: &Key, pod: &Arc<Pod>) -> Option<Arc<Pod>> {
        let is_lost = pod.ips.is_empty() && self.view.holds() && self.view.tracks_ips();
        let ips = is_lost.then(|| self.present.get(key)).flatten()?.pod.ips.clone();
        (!ips.is_empty()).then(|| Arc::new(Pod { ips, lacks_sandbox: true, ..Pod::clone(pod) }))
    }

    /// A tracked value of a held pod has changed, so it is announced again, with no delete.
    pub(super) fn announce_change(&mut self, key: &Key, pod: &Arc<Pod>, stamp: Stamp) {
        let Some(row) = self.present.get_mut(key) else { return };
        let old = row.pod.clone();
        row.refresh(pod);
        if !row.is_unsent() {
            row.reason = Reason::Changed;
        }
        if row.state != DeliveryState::New {
            self.unsaved.add(row, true);
        }
        if self.view.tracks_ips() {
            self.addresses.remove(key, &old);
            self.addresses.add(key, pod);
        }
        self.announce_again(key, stamp);
        self.announce_heirs(&old, stamp);
    }

    /// A record that differs from the first match only in its status can stand for it, and costs no memory.
    pub(super) fn share_first_match(&mut self, key: &Key, pod: &Arc<Pod>) {
        let Some(first) = self.present.get_mut(key).and_then(|row| row.first_match.as_mut()) else { return };
        if !pod.finished()
            && (&first.labels, &first.annotations) == (&pod.labels, &pod.annotations)
            && self.matcher.matches(&self.view.matching, key, pod) == Some(true)
        {
            *first = pod.clone();
        }
    }

    /// Forgets the pods that only an earlier `match` let in. One that has changed by itself still matches as it
    /// first was.
    pub(super) fn follow_edit(&mut self, cache: &Cache, stamp: Stamp) {
        let keys = self.present.keys().chain(self.gone.keys().map(|(key, _)| key));
        for key in keys.cloned().collect::<BTreeSet<Key>>() {
            let firsts: Option<Vec<Arc<Pod>>> = self.rows(&key).map(|row| row.first_match.clone()).collect();
            let last = cache.get(&key).or(self.rows(&key).last().map(|row| &row.pod)).cloned();
            let (Some(firsts), Some(last)) = (firsts, last) else { continue };
            let mut excludes =
                |pod: &Arc<Pod>| self.matcher.matches(&self.view.matching, &key, pod) == Some(false);
            if !firsts.iter().all(&mut excludes) {
                continue;
            }
            if !excludes(&last) {
                self.set_first_match(&key, &last);
            } else if self.view.hold == Hold::UntilEnded {
                self.forget(&key, stamp);
                self.excluded.push(last);
            }
        }
    }

    /// Forgets the living pod `uid` for an operator, and returns it. Where it still matches, a skip of its
    /// `pending` create is all that is asked for.
    pub(super) fn forget_held(&mut self, uid: &str, pending: bool, stamp: Stamp) -> Option<Arc<Pod>> {
        let (key, row) = self.present.iter().find(|(_, row)| row.pod.uid == uid)?;
        let (key, pod) = (key.clone(), row.pod.clone());
        if !self.view.holds() || self.stopping.contains_key(&key) {
            return None;
        }
        let matches = self.matcher.matches(&self.view.matching, &key, &pod) != Some(false);
        if matches && pending {
            return None;
        }
        self.forget(&key, stamp);
        // Otherwise its next update would bring it, or its skipped create, back.
        if matches || pending {
            let row = SavedRow {
                id: self.count(),
                pod: pod.clone(),
                mark: Some(Mark::Forgotten),
                first_match: None,
            };
            self.unsaved.rows.push(row.clone());
            self.forgotten.insert(key, row);
        }
        Some(pod)
    }

    fn forget(&mut self, key: &Key, stamp: Stamp) {
        self.stopping.remove(key);
        self.retire(key, None, Reason::Unmatched, stamp);
        for (_, gone) in self.gone.extract_if(rows_of(key), |_, _| true).collect::<Vec<_>>() {
            self.unsaved.forget.push(gone.row.id);
            self.announce_heirs(&gone.row.pod, stamp);
        }
        self.unsaved.sync = true;
        self.stale |= self.view.follows;
    }

    fn set_first_match(&mut self, key: &Key, pod: &Arc<Pod>) {
        let departed = self.gone.range_mut(rows_of(key)).map(|(_, gone)| &mut gone.row);
        for row in departed.chain(self.present.get_mut(key)) {
            (row.first_match, row.saved) = (Some(pod.clone()), false);
            if row.state != DeliveryState::New {
                self.unsaved.add(row, true);
            }
        }
    }

    /// The listener may still have `pod` under an address that is now another's, and no delete will say so.
    fn announce_heirs(&mut self, pod: &Pod, stamp: Stamp) {
        let heirs: Vec<Key> = pod.own_ips().filter_map(|ip| self.ip_owner(ip)).cloned().collect();
        for heir in heirs {
            if self.present[&heir].mark != Some(Mark::Skipped) {
                self.announce_again(&heir, stamp);
            }
        }
    }

    fn announce_again(&mut self, key: &Key, stamp: Stamp) {
        let Some(row) = self.present.get_mut(key).filter(|row| !row.is_unsent()) else { return };
        if row.state != DeliveryState::Maybe {
            (row.state, row.stamp) = (DeliveryState::Maybe, stamp);
        }
        if row.is_settled() {
            self.unsaved.mark(row, None, true);
        }
        self.due.insert(key.clone());
    }

    /// A pod's rows, the newest last.
    pub(super) fn rows(&self, key: &Key) -> impl Iterator<Item = &Row> {
        self.gone.range(rows_of(key)).map(|(_, gone)| &gone.row).chain(self.present.get(key)).map(Box::as_ref)
    }
}
