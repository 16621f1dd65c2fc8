//! Tells programs on a Kubernetes node which pods are there, and when each one comes and goes.
//!
//! This is the agent behind the `podbell` command, for embedding with a [`Listener`] of your own.
//!
//! ```no_run
//! use podbell::{Agent, Listener, ListenerError, Notification};
//!
//! struct Counter;
//!
//! impl Listener for Counter {
//!     async fn notify(&mut self, notification: &Notification) -> Result<(), ListenerError> {
//!         println!("{} pods are not finished", notification.pods.len());
//!         Ok(())
//!     }
//! }
//!
//! # async fn example() -> Result<(), podbell::Error> {
//! Agent::new("worker-1")
//!     .listener("counter", "match: {finished: false}", Counter)?
//!     .run(async { drop(tokio::signal::ctrl_c().await) })
//!     .await
//! # }
//! ```

mod agent;
mod backoff;
mod cli;
mod cluster;
mod config;
mod duration;
mod event;
mod hub;
mod listener;
mod logging;
mod metrics;
mod notifier;
mod pod;
mod reconcile;
mod resync;
mod server;
mod store;
mod text;
mod track;
mod transport;
mod yaml;

pub use agent::{Agent, Error};
#[doc(hidden)]
pub use cli::main;
pub use event::{Event, EventKind, Notification, Reason};
pub use listener::{Listener, ListenerError};
pub use pod::{Container, ContainerKind, ContainerState, Owner, Pod, Port};

/// Runs `work` on another thread, so that a slow disk or template delays only its own caller.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}
