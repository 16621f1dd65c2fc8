//! The daemon's only door to Kubernetes.

pub(crate) mod client;
