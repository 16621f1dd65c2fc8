//! Pods of a view that share a name or an address. The create of the one that owns it must come last.

use std::{collections::BTreeSet, mem, net::IpAddr, ops::Bound};

use super::{
    cache::{Cache, Key},
    ledger::Ledger,
    row::Stamp,
};
use crate::model::{Pod, Reason, Time};

impl Ledger {
    /// The pods in the view that a listener keyed by name or address would lose to this pod's delete.
    pub(super) fn colliding<'a>(&'a self, key: &'a Key, pod: &'a Pod) -> impl Iterator<Item = &'a Key> {
        self.namesakes(key).chain(pod.own_ips().flat_map(|ip| self.addresses.showing(ip)))
    }

    /// The other pods in the view that own this one's name or one of its addresses.
    pub(super) fn outranking<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Key> {
        let successor = self.is_deleted(key).then(|| self.successor(key)).flatten();
        let owners = self.addresses.shared_by(&self.present[key].pod).filter_map(|ip| self.ip_owner(ip));
        successor.into_iter().chain(owners).filter(move |owner| *owner != key)
    }

    /// The living pod with the name of a stopping one.
    pub(super) fn successor<'a>(&'a self, key: &'a Key) -> Option<&'a Key> {
        self.namesakes(key).find(|other| !self.is_deleted(other))
    }

    /// Orders creates: first those that may have to yield a name or an address, the weakest first.
    pub(super) fn place<'a>(&'a self, key: &'a Key) -> impl Ord + use<'a> {
        let yields = !self.may_own(key) || self.outranking(key).next().is_some();
        (!yields, yields.then(|| self.rank(key)))
    }

    /// The owners whose latest create was followed by that of another pod with their address.
    pub(super) fn overtaken_owners(&self) -> impl Iterator<Item = &Key> {
        self.addresses.shared().filter_map(|ip| self.overtaken_owner(ip))
    }

    pub(super) fn has_overtaken_owner(&self, pod: &Pod) -> bool {
        self.addresses.shared_by(pod).any(|ip| self.overtaken_owner(ip).is_some())
    }

    /// The pods that compete for an address. It may pass between them while podbell is down, so `once`
    /// does not settle them.
    pub(super) fn contested(&self) -> BTreeSet<Key> {
        let rivals = self.addresses.shared().map(|ip| self.contenders(ip).collect::<Vec<_>>());
        rivals.filter(|rivals| rivals.len() > 1).flatten().cloned().collect()
    }

    /// A view that looks an address up holds only its owner, which a change to any pod may alter.
    pub(super) fn follow_ip(&mut self, cache: &Cache, now: Time) -> bool {
        let owner = self.view.matching.look_ups.ip.and_then(|ip| cache.ip_owner(ip));
        if owner == self.matcher.ip_owner.as_ref() {
            return false;
        }
        let former = mem::replace(&mut self.matcher.ip_owner, owner.cloned());
        for (key, pod) in former.iter().chain(owner).filter_map(|key| Some((key, cache.get(key)?))) {
            self.observe(key, pod, Stamp { since: now, live: true });
        }
        true
    }

    fn overtaken_owner(&self, ip: IpAddr) -> Option<&Key> {
        let latest = self.addresses.showing(ip).map(|key| self.present[key].turn).max()?;
        self.ip_owner(ip).filter(|owner| self.present[*owner].turn < latest)
    }

    pub(super) fn ip_owner(&self, ip: IpAddr) -> Option<&Key> {
        self.contenders(ip).max_by_key(|key| self.rank(key))
    }

    fn contenders(&self, ip: IpAddr) -> impl Iterator<Item = &Key> {
        self.addresses.showing(ip).filter(|key| self.may_own(key))
    }

    fn may_own(&self, key: &Key) -> bool {
        !self.present[key].pod.finished() && !self.is_deleted(key)
    }

    /// A pod that has only finished still has its name.
    fn is_deleted(&self, key: &Key) -> bool {
        self.stopping.get(key).is_some_and(|wait| wait.reason != Reason::Unmatched)
    }

    fn rank<'a>(&'a self, key: &'a Key) -> impl Ord + use<'a> {
        (!self.is_deleted(key), self.present[key].pod.ip_rank(), key)
    }

    fn namesakes<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Key> {
        let from_name = self.present.range::<str, _>((Bound::Included(key.name()), Bound::Unbounded));
        from_name.map(|(other, _)| other).take_while(|other| other.name() == key.name())
    }
}
