//! From what the API server says to the calls that each listener gets.
//! Synchronous, and handed the time: no kube, tokio, disk or clock.

mod addresses;
mod backlog;
mod cache;
mod holding;
mod ledger;
mod limiter;
mod load;
mod matcher;
mod owners;
mod plan;
mod queue;
mod retries;
mod row;
mod scheduler;
mod stopping;
mod track;
mod view;
mod waiting;

pub(crate) use backlog::{PendingEvent, Summary};
pub(crate) use cache::{Cache, Change, Key, Observed};
pub(crate) use limiter::Limiter;
pub(crate) use matcher::WhenFailure;
pub(crate) use queue::Blocked;
pub(crate) use row::{Mark, ResyncId, RowId, SavedRow, Unsaved};
pub(crate) use scheduler::{Action, Call, Counters, Disposition, Outcome, PerEvent, Policy, Scheduler};
pub(crate) use stopping::{StopProgress, StopReport};
pub(crate) use track::Track;
pub(crate) use view::{Hold, View};

#[cfg(test)]
mod tests;
