//! Starting, replacing and stopping the listeners' tasks.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{info, warn};

use super::{
    cgroup_poller::CgroupPoller,
    cgroups::Cgroups,
    k8s_events::DeliveryEvents,
    listeners::Listeners,
    saver::Saver,
    settings::{ConfiguredListener, ListenerSettings, MOST_LISTENERS},
    status::ListenerStatus,
    task::{Handover, Notifier, Stop},
};
use crate::{
    index::PodIndex,
    k8s::Recorder,
    listener::Sink,
    metrics::Metrics,
    model::Origin,
    reconcile::{Counters, ResyncId, SavedRow},
    state::{StateDir, StateFile},
    util::blocking,
};

/// How long a call under way may go on when its listener is changed or removed.
const RELOAD_GRACE: Duration = Duration::from_secs(2);
/// For the last save, after the drain.
const LAST_SAVE: Duration = Duration::from_secs(2);

pub(crate) struct Supervisor {
    origin: Origin,
    index: Arc<PodIndex>,
    metrics: Arc<Metrics>,
    listeners: Arc<Listeners>,
    state_dir: Option<Arc<StateDir>>,
    cgroups: Arc<Cgroups>,
    pub recorder: Recorder,
    running: Vec<Running>,
    /// Those of removed listeners, which must not go back if the name returns.
    counters: HashMap<String, Counters>,
    /// Cancelled when a task ends without being told to.
    pub died: CancellationToken,
}

struct Running {
    status: Arc<ListenerStatus>,
    blocks_startup: bool,
    /// `None` for a listener of the embedding program, which reloads leave alone.
    configured: Option<ConfiguredListener>,
    stop: oneshot::Sender<Stop>,
    task: AbortOnDropHandle<Handover>,
}

/// A listener's state file and its rows; `None` without a `stateDir`.
type Restored = Option<(StateFile, Vec<SavedRow>)>;

/// A set of listeners that is ready to be applied, with the state of those that are new.
pub(crate) struct Prepared {
    wanted: Vec<ConfiguredListener>,
    added: Vec<(ConfiguredListener, Restored)>,
}

/// The names of the listeners that a configuration touched.
#[derive(Default)]
pub(crate) struct Applied {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

impl Supervisor {
    pub(crate) fn new(
        origin: Origin,
        index: Arc<PodIndex>,
        metrics: Arc<Metrics>,
        listeners: Arc<Listeners>,
        state_dir: Option<Arc<StateDir>>,
        cgroups: Arc<Cgroups>,
        recorder: Recorder,
    ) -> Self {
        let (running, counters, died) = Default::default();
        Self { origin, index, metrics, listeners, state_dir, cgroups, recorder, running, counters, died }
    }

    pub(crate) async fn add_own(&mut self, settings: ListenerSettings, sink: Sink) -> Result<(), String> {
        self.check_cgroups(&settings)?;
        let restored = self.restore(&settings.name).await?;
        let handover = self.register(&settings.name, restored);
        self.start(settings, sink, None, handover);
        Ok(())
    }

    /// The part of a change that can fail or hang. It changes nothing, so it may be given up.
    pub(crate) async fn prepare(&self, wanted: &[ConfiguredListener]) -> Result<Prepared, String> {
        self.check_against_own(wanted)?;
        wanted.iter().try_for_each(|new| self.check_cgroups(&new.settings))?;
        let mut added = Vec::new();
        for new in wanted.iter().filter(|new| !self.is_running(&new.settings.name)) {
            added.push((new.clone(), self.restore(&new.settings.name).await?));
        }
        Ok(Prepared { wanted: wanted.to_vec(), added })
    }

    /// Makes the configured listeners those that were prepared, within the grace and one save's timeout.
    /// It must not be given up, or the listeners in it would miss their drain.
    pub(crate) async fn apply(&mut self, Prepared { wanted, added }: Prepared) -> Applied {
        let outdated = |old: &mut Running| old.configured.as_ref().is_some_and(|old| !wanted.contains(old));
        let stop = Stop { drain: false, deadline: Instant::now() + RELOAD_GRACE };
        let ending: Vec<_> =
            self.running.extract_if(.., outdated).map(|running| running.stop(stop)).collect();
        let mut applied = Applied::default();
        for task in ending {
            // A task that panicked has cancelled `died`, so the agent is ending.
            let Ok(handover) = task.await else { continue };
            let name = handover.status.name.clone();
            if let Some(new) = wanted.iter().find(|new| new.settings.name == name) {
                self.start_configured(new.clone(), handover);
                applied.changed.push(name);
            } else {
                self.unregister(&handover.status);
                applied.removed.push(name);
            }
        }
        for (new, restored) in added {
            applied.added.push(new.settings.name.clone());
            let handover = self.register(&new.settings.name, restored);
            self.start_configured(new, handover);
        }
        applied
    }

    /// The listeners that readiness waits for.
    pub(crate) fn blocking_startup(&self) -> Vec<Arc<ListenerStatus>> {
        self.running
            .iter()
            .filter(|running| running.blocks_startup)
            .map(|running| running.status.clone())
            .collect()
    }

    /// Tells of state that no listener will act on, which is what a rename leaves.
    pub(crate) async fn log_unclaimed_state(&self) {
        let Some(state_dir) = self.state_dir.clone() else { return };
        for listener in
            blocking(move || state_dir.listeners()).await.iter().filter(|name| !self.is_running(name))
        {
            info!(
                listener,
                "state is kept for a listener that is not configured; delete its file if it will not return"
            );
        }
    }

    /// Delivers what is pending until `deadline`, and saves.
    pub(crate) async fn drain(self, deadline: Instant) {
        let stop = |running: Running| (running.status.clone(), running.stop(Stop { drain: true, deadline }));
        let ending: Vec<_> = self.running.into_iter().map(stop).collect();
        let last_save = deadline.max(Instant::now()) + LAST_SAVE;
        for (status, task) in ending {
            if timeout_at(last_save, task).await.is_err() {
                let (listener, backlog) = (&status.name, status.report().backlog);
                warn!(listener, backlog, remembered = false, "stopping with events undelivered");
            }
        }
    }

    fn is_running(&self, name: &str) -> bool {
        self.running.iter().any(|running| running.status.name == name)
    }

    fn check_cgroups(&self, settings: &ListenerSettings) -> Result<(), String> {
        if settings.must_wait { self.cgroups.require(&settings.name) } else { Ok(()) }
    }

    fn check_against_own(&self, wanted: &[ConfiguredListener]) -> Result<(), String> {
        let own = self.running.iter().filter(|running| running.configured.is_none());
        let own: Vec<&String> = own.map(|running| &running.status.name).collect();
        if let Some(name) = own.iter().find(|name| wanted.iter().any(|new| new.settings.name == ***name)) {
            return Err(format!(
                "the name `{name}` is taken by a listener of this program; choose another in the configuration"
            ));
        }
        if own.len() + wanted.len() > MOST_LISTENERS {
            return Err(format!(
                "with this program's own, the listeners are over the limit of {MOST_LISTENERS}; remove some"
            ));
        }
        Ok(())
    }

    async fn restore(&self, name: &str) -> Result<Restored, String> {
        let (Some(state_dir), name) = (self.state_dir.clone(), name.to_owned()) else { return Ok(None) };
        let index = self.index.clone();
        let open = move || StateFile::open(state_dir, &name, |pod| index.share_saved(pod));
        let (file, rows) = blocking(open).await.map_err(|error| error.to_string())?;
        self.index.restore(&rows);
        Ok(Some((file, rows)))
    }

    fn register(&mut self, name: &str, restored: Restored) -> Handover {
        let (file, rows) =
            restored.inspect(|(_, rows)| info!(listener = name, pods = rows.len(), "state restored")).unzip();
        let counters = self.counters.remove(name).unwrap_or_default();
        let subscription = self.index.subscribe(Some(name.to_owned()), rows.unwrap_or_default(), counters);
        let saver = Saver::new(subscription.clone(), file, self.metrics.save_failures.clone());
        let (status, skips) = ListenerStatus::new(name, subscription, self.metrics.add_listener(name));
        self.listeners.add(status.clone());
        Handover { status, saver, skips }
    }

    fn unregister(&mut self, status: &ListenerStatus) {
        self.counters.insert(status.name.clone(), status.subscription.counters());
        self.listeners.remove(&status.name);
        self.metrics.remove_listener(&status.name);
        // Nobody waits for a listener that is gone.
        status.resynced.send_replace(ResyncId::MAX);
    }

    fn start_configured(&mut self, new: ConfiguredListener, handover: Handover) {
        self.start(new.settings.clone(), new.sink(), Some(new), handover);
    }

    fn start(
        &mut self,
        ListenerSettings { policy, blocks_startup, must_wait, .. }: ListenerSettings,
        sink: Sink,
        configured: Option<ConfiguredListener>,
        handover: Handover,
    ) {
        let (status, (stop, told)) = (handover.status.clone(), oneshot::channel());
        let k8s_events = DeliveryEvents { recorder: self.recorder.clone(), index: self.index.clone() };
        let notifier = Notifier::new(handover, sink, self.origin.clone(), k8s_events);
        let (index, alarm) = (self.index.clone(), self.died.clone().drop_guard());
        let poller =
            CgroupPoller::new(status.clone(), self.cgroups.clone(), policy.view.waits_for_stop, must_wait);
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let handover = notifier.run(index, policy, poller, told).await;
            alarm.disarm();
            handover
        }));
        self.running.push(Running { status, blocks_startup, configured, stop, task });
    }
}

impl Running {
    fn stop(self, stop: Stop) -> AbortOnDropHandle<Handover> {
        // It fails only if the task has died.
        let _ = self.stop.send(stop);
        self.task
    }
}
