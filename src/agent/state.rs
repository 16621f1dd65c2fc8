//! Which state directory an agent runs with.

use std::path::PathBuf;

use tracing::info;

use crate::{
    config::StateSetting,
    k8s::ClusterIdentity,
    state::{self, StateDir, StateError},
};

pub(super) struct State {
    pub dir: Option<StateDir>,
    /// Why no default directory could be made. `None` also if the user wants no state.
    pub why_none: Option<String>,
}

impl State {
    /// Locks the directory. `default_for` is the configuration file, if there may be a default. Blocks.
    pub(super) fn open(
        setting: StateSetting,
        default_for: Option<PathBuf>,
        cluster: &ClusterIdentity,
        node: &str,
    ) -> Result<Self, StateError> {
        let open = |path: PathBuf| StateDir::open(&path, node, cluster);
        let without = |why_none: Option<String>| Ok(Self { dir: None, why_none });
        let dir = match (setting, default_for) {
            (StateSetting::At(path), _) => open(path)?,
            (StateSetting::Default, Some(config)) => {
                match state::default_dir(&config, cluster, node).and_then(open) {
                    Err(StateError::NoDefault(cause)) => return without(Some(cause.into())),
                    Err(StateError::Unwritable(path, error)) => {
                        return without(Some(format!("{}: {error}", path.display())));
                    }
                    opened => opened?,
                }
            }
            (StateSetting::Default | StateSetting::Off, _) => return without(None),
        };
        info!(path = dir.path.display().to_string(), "keeping state");
        Ok(Self { dir: Some(dir), why_none: None })
    }
}
