//! From what the API server says to what each listener is owed. Synchronous: no kube, tokio or disk.

mod cache;
mod ledger;
mod plan;
mod selector;
mod view;

pub(crate) use cache::{Cache, Change, Key, Seen};
pub(crate) use ledger::{Ledger, RowId};
pub(crate) use plan::{Blocked, Plan, Step, StepId, Ticket};
pub(crate) use selector::Selector;
pub(crate) use view::{Match, Track, View};

#[cfg(test)]
mod tests;
