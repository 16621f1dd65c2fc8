//! Reloading the listeners when their files change, and on SIGHUP.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::{
    signal::unix::Signal,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::state::State;
use crate::{
    config::{Config, Overrides, Sources},
    k8s::EventReason,
    metrics::Metrics,
    model::{api::RefusedReload, time},
    notifier::{Listeners, Prepared, Supervisor},
    util::{blocking, duration},
};

/// With `SETTLE` and a predecessor's grace, a change is in force within 5 s.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A file that is written in place must hold still this long: half of it may be valid too.
const SETTLE: Duration = Duration::from_millis(200);
/// A dead disk or a pipe with no writer must not keep later reloads out.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Reloader {
    pub path: PathBuf,
    pub hangup: Signal,
    pub overrides: Overrides,
    pub state: State,
    /// The configuration at the start, whose other keys stay in force.
    pub started_with: Config,
    /// The files as they were at the last attempt, so that a broken one is reported once.
    pub sources: Sources,
    pub listeners: Arc<Listeners>,
    pub metrics: Arc<Metrics>,
}

impl Reloader {
    pub(super) async fn run(mut self, supervisor: &mut Supervisor, stopping: &CancellationToken) {
        while let Some(next) = stopping.run_until_cancelled(self.next(supervisor)).await {
            let refused = match next {
                Ok((config, prepared)) => {
                    self.apply(&config, prepared, supervisor).await;
                    None
                }
                Err(cause) => {
                    error!(cause, "configuration not reloaded; the running one stays in force");
                    // The cause quotes the file, which is not for everyone who may read Events.
                    let message = "the configuration was not reloaded, and the running one stays in force; podbell's log has the cause";
                    supervisor.recorder.record(EventReason::ReloadRefused, None, message.into());
                    Some(RefusedReload { time: time::now(), cause })
                }
            };
            self.metrics.reloaded(refused.is_none());
            self.listeners.set_refused_reload(refused);
        }
    }

    /// Waits for a reason to reload, and reads all that it takes.
    async fn next(&mut self, supervisor: &Supervisor) -> Result<(Config, Prepared), String> {
        tokio::select! {
            Some(()) = self.hangup.recv() => {}
            // Noted now, so that files that cannot be read in time are not tried over and over.
            now = changed(&self.sources) => self.sources = now,
        }
        timeout(READ_TIMEOUT, self.read(supervisor)).await.unwrap_or_else(|_| {
            Err(format!(
                "{}: reading it, its templates and its listeners' state took over {}; check the disk, and that each is a regular file",
                self.path.display(),
                duration::show(READ_TIMEOUT)
            ))
        })
    }

    async fn read(&mut self, supervisor: &Supervisor) -> Result<(Config, Prepared), String> {
        let (path, mut sources) = (self.path.clone(), Sources::default());
        let config;
        (config, self.sources) = blocking(move || (Config::load(&path, &mut sources), sources)).await;
        let config = self.overrides.apply(config.map_err(|error| error.to_string())?);
        self.state.check(&config.listeners)?;
        let prepared = supervisor.prepare(&config.listeners).await?;
        Ok((config, prepared))
    }

    async fn apply(&self, config: &Config, prepared: Prepared, supervisor: &mut Supervisor) {
        let applied = supervisor.apply(prepared).await;
        let list = |names: Vec<String>| (!names.is_empty()).then(|| names.join(","));
        let (added, changed, removed) = (list(applied.added), list(applied.changed), list(applied.removed));
        info!(config_hash = self.sources.hash(), added, changed, removed, "configuration reloaded");
        config.log_warnings();
        let keys = config.needs_restart(&self.started_with);
        if !keys.is_empty() {
            warn!(keys = keys.join(","), "changed keys need a restart to take effect");
        }
    }
}

/// Completes once the files differ from `sources` and hold still.
async fn changed(sources: &Sources) -> Sources {
    let mut last = sources.clone();
    loop {
        let differs = last != *sources;
        sleep(if differs { SETTLE } else { LOOK_EVERY }).await;
        let before = last.clone();
        let now = blocking(move || before.now()).await;
        if differs && now == last {
            return now;
        }
        last = now;
    }
}
