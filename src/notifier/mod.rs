//! The listeners at work: a task for each, the set of them, resyncs and readiness.

mod calls;
mod cgroup_poller;
mod cgroups;
mod k8s_events;
mod listeners;
mod readiness;
mod report;
mod resync;
mod saver;
mod settings;
mod status;
mod supervisor;
mod task;

pub(crate) use cgroups::Cgroups;
pub(crate) use listeners::Listeners;
pub(crate) use readiness::Readiness;
pub(crate) use resync::Resyncs;
pub(crate) use settings::{ConfiguredListener, ListenerSettings, MOST_LISTENERS};
pub(crate) use status::ListenerStatus;
pub(crate) use supervisor::{Prepared, Supervisor};

#[cfg(test)]
mod tests;
