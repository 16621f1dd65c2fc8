//! Which state directory an agent runs with.

use std::{path::PathBuf, sync::Arc};

use tracing::{info, warn};

use super::error::Error;
use crate::{
    config::StateSetting,
    k8s::ClusterIdentity,
    notifier::ConfiguredListener,
    state::{self, StateDir, StateError},
};

#[derive(Clone)]
pub(super) enum State {
    Kept(Arc<StateDir>),
    /// The user wants none.
    Off,
    /// No default directory could be made, for this cause.
    Unavailable(String),
}

impl State {
    /// Locks the directory. `default_for` is the configuration file, if there may be a default. Blocks.
    pub(super) fn open(
        setting: StateSetting,
        default_for: Option<PathBuf>,
        cluster: ClusterIdentity,
        node: &str,
    ) -> Result<Self, Error> {
        let dir = match (setting, default_for) {
            (StateSetting::At(path), _) => StateDir::open(&path, node),
            (StateSetting::Default, Some(config)) => {
                match state::default_dir(&config, &cluster, node).and_then(|path| StateDir::open(&path, node))
                {
                    Err(StateError::NoDefault(cause)) => return Ok(Self::Unavailable(cause.into())),
                    Err(StateError::Unwritable(path, error)) => {
                        return Ok(Self::Unavailable(format!("{}: {error}", path.display())));
                    }
                    opened => opened,
                }
            }
            (StateSetting::Default | StateSetting::Off, _) => return Ok(Self::Off),
        };
        let dir = dir.and_then(|dir| dir.bind_to(cluster).map(|()| dir)).map_err(Error::other)?;
        Ok(Self::Kept(dir))
    }

    pub(super) fn dir(&self) -> Option<Arc<StateDir>> {
        if let Self::Kept(dir) = self { Some(dir.clone()) } else { None }
    }

    /// Refuses a listener whose deletes a restart would lose, unless the user has chosen that.
    pub(super) fn check(&self, listeners: &[ConfiguredListener]) -> Result<(), String> {
        match (self, listeners.iter().find(|listener| listener.kind.sends_deletes())) {
            (Self::Unavailable(cause), Some(listener)) => Err(format!(
                "cannot make a state directory ({cause}), so a restart would lose the deletes of the listener `{}`; \
                 name a writable one with stateDir or --state-dir, or accept the loss with `stateDir: false`",
                listener.settings.name
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn log(&self) {
        match self {
            Self::Kept(dir) => info!(path = dir.path().display().to_string(), "keeping state"),
            Self::Off => {}
            Self::Unavailable(cause) => warn!(
                cause,
                remedy = "name a writable one with stateDir or --state-dir, or set `stateDir: false`",
                "cannot make a state directory; running without state"
            ),
        }
    }
}
