//! The ways in which `wait` and `status` end short of their goal.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{
    cli::{interrupts::Interrupts, output::exit::Exit},
    objects::error::{InputError, ReadError},
    util::duration,
};

impl From<InputError> for Exit {
    fn from(fault: InputError) -> Self {
        Self::usage(fault)
    }
}

impl From<ReadError> for Exit {
    fn from(failure: ReadError) -> Self {
        match failure {
            ReadError::Usage(_) | ReadError::UnknownType(_) => Self::usage(failure),
            _ => Self::error(failure),
        }
    }
}

/// The command's `--timeout`, counted from when this is made, and the signals that end it sooner.
pub(super) struct Deadline {
    start: Instant,
    /// Zero is never.
    timeout: Duration,
    interrupts: Interrupts,
}

impl Deadline {
    pub(super) fn start(timeout: Duration) -> Result<Self, Exit> {
        Ok(Self { start: Instant::now(), timeout, interrupts: Interrupts::catch()? })
    }

    /// Runs `work`, unless the timeout or a signal comes first.
    pub(super) async fn bound<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Exit> {
        let left = self.timeout.saturating_sub(self.start.elapsed());
        tokio::select! {
            biased;
            (name, number) = self.interrupts.next() => Err(Exit::new(128 + number, format!("stopped by {name}"))),
            () = sleep(left), if !self.timeout.is_zero() => {
                Err(Exit::timed_out(format!("timed out after {}", duration::show(self.timeout))))
            }
            outcome = work => Ok(outcome),
        }
    }

    /// Bounds the reading of files and credentials, where a pipe or a plugin can take any time.
    pub(super) async fn bound_loading<T>(&mut self, load: impl Future<Output = T>) -> Result<T, Exit> {
        self.bound(load)
            .await
            .map_err(|exit| exit.waiting_for(&["the files and credentials to be read".into()]))
    }
}
