//! What `podbell wait` and `podbell status` do. With the daemon it shares `k8s` and the library's error.

pub(crate) mod api;
pub(crate) mod deletion;
mod discovery;
pub(crate) mod drain;
pub(crate) mod error;
mod files;
pub(crate) mod goal;
pub(crate) mod library;
pub(crate) mod manifest;
mod object;
pub(crate) mod poller;
pub(crate) mod rules;
pub(crate) mod snapshot;
pub(crate) mod target;
