//! The daemon's only door to Kubernetes.

pub(crate) mod client;
mod fault;
mod informer;
mod requests;
pub(crate) mod stream;
mod wire;

pub(crate) use informer::Informer;
