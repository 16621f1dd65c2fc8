//! The signals that ask a command to end.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Exit;

/// SIGTERM and SIGINT, caught from the moment this is made. A container's first process would
/// otherwise ignore them.
pub(super) struct Interrupts(Signal, Signal);

impl Interrupts {
    pub(super) fn catch() -> Result<Self, Exit> {
        let both =
            || io::Result::Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?));
        both().map_err(|error| Exit::error(format!("cannot catch signals: {error}")))
    }

    /// Returns the signal's name and number.
    pub(super) async fn next(&mut self) -> (&'static str, u8) {
        tokio::select! {
            _ = self.0.recv() => ("SIGTERM", 15),
            _ = self.1.recv() => ("SIGINT", 2),
        }
    }
}
