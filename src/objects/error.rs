//! Why a command cannot start, and why a read fails. No text quotes an object, which may be a Secret.

use std::{error::Error, io, time::Duration};

use crate::util::backoff::Backoff;

/// Something is held up for as long as a wait is, so it retries sooner than the daemon does.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const FORMS: &str = "write TYPE/NAME..., TYPE NAME... or TYPE";

/// A fault in the targets or in their files.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error("{0:?} has no slash, but another target has; {FORMS}")]
    NoSlash(String),
    #[error("{0:?} is not a type; {FORMS}")]
    Type(String),
    #[error("{0:?} cannot be an object's name; {FORMS}, or set metadata.name")]
    Name(String),
    #[error("{0:?} is not a valid name; use lower-case letters, digits, '-' and '.'")]
    DnsName(String),
    #[error("the variable {0} is not set; add it to the container's env")]
    Unset(String),
    #[error("-f does not download; pipe the file in, as in `curl URL | podbell ... -f -`")]
    Url,
    #[error("cannot read {0}: {1}; give -f a readable file or directory, or - for standard input")]
    Unreadable(String, io::Error),
    #[error("{0} has no file that ends in .json, .yaml or .yml; check the path, or add -R")]
    NoFiles(String),
    #[error("{0} is empty; it must hold Kubernetes objects")]
    Empty(String),
    /// A place in a file, and what is wrong there.
    #[error("{0}: {1}")]
    At(String, Box<dyn Error + Send + Sync>),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ReadError {
    /// Worth another try, no sooner than `wait` from now.
    #[error("{cause}")]
    Transient { cause: String, wait: Duration },
    #[error("the object does not exist")]
    NoObject,
    #[error("the API server does not serve this type now")]
    NoType,
    #[error("{0}; `kubectl api-resources` lists the types")]
    UnknownType(String),
    #[error("{0}")]
    Forbidden(String),
    /// The command asks for something that makes no sense.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Fatal(String),
}

impl ReadError {
    pub(super) fn transient(cause: impl Into<String>) -> Self {
        Self::Transient { cause: cause.into(), wait: Duration::ZERO }
    }

    /// How long to pause before the next try, or the failure itself if trying again is futile.
    pub(super) fn pause(&self, backoff: &mut Backoff) -> Result<Duration, Self> {
        let pause = backoff.pause().min(LONGEST_PAUSE.mul_f64(1.0 - fastrand::f64() / 2.0));
        match self {
            Self::Transient { wait, .. } => Ok(pause.max(*wait)),
            Self::NoObject | Self::NoType => Ok(pause),
            _ => Err(self.clone()),
        }
    }
}
