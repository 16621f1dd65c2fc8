//! Tells programs on a Kubernetes node which pods are there, and when each one comes and goes.

mod backoff;
mod cli;
mod cluster;
mod duration;
mod text;

#[doc(hidden)]
pub use cli::main;
