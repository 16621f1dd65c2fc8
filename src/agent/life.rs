//! The agent from start to shutdown. A task that dies takes it down.

use std::{convert::Infallible, future::pending, path::PathBuf, sync::Arc};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::info;

use super::{error::Error, reload::Reloader, state::State};
use crate::{
    config::{Config, Loaded},
    host::{Host, Proc},
    index::{PodIndex, Writer},
    informer::Informer,
    k8s::{Cluster, ClusterOptions, Recorder},
    listener::Sink,
    metrics::Metrics,
    model::Origin,
    notifier::{Cgroups, ListenerSettings, Listeners, Readiness, Resyncs, Supervisor},
    server::{Backend, Servers},
    state::StateDir,
    util::blocking,
};

pub(super) struct Life {
    origin: Origin,
    cluster: ClusterOptions,
    started: Instant,
    proc: Option<Arc<Proc>>,
    cgroups: Arc<Cgroups>,
    index: Arc<PodIndex>,
    metrics: Arc<Metrics>,
    listeners: Arc<Listeners>,
    readiness: Arc<Readiness>,
}

impl Life {
    pub(super) fn new(node: String, cluster: ClusterOptions, host: Host, started: Instant) -> Self {
        let index = Arc::new(PodIndex::new(&node));
        let (proc, cgroups) = (host.proc, Cgroups::new(host.cgroups, index.clone()));
        let (metrics, listeners, readiness) = Default::default();
        Self {
            origin: Origin::new(node),
            cluster,
            started,
            proc,
            cgroups,
            index,
            metrics,
            listeners,
            readiness,
        }
    }

    pub(super) async fn run(
        self,
        loaded: Loaded,
        has_default_state: bool,
        own: Vec<(ListenerSettings, Sink)>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let Loaded { config, path, sources, overrides } = loaded;
        info!(
            version = env!("CARGO_PKG_VERSION"),
            node = self.origin.node,
            config_hash = sources.hash(),
            instance = self.origin.instance,
            listeners = own.len() + config.listeners.len(),
            "podbell starting"
        );
        config.log_warnings();
        let hangup = path.as_ref().map(|_| signal(SignalKind::hangup())).transpose().map_err(Error::other)?;

        let mut shutdown = std::pin::pin!(shutdown);
        // The lock comes first, so that a second agent leaves the socket of the first alone.
        let (cluster, state) = tokio::select! {
            opened = self.open_state(&config, path.clone().filter(|_| has_default_state)) => opened?,
            () = &mut shutdown => return Ok(()),
        };
        let reloader = path.zip(hangup).map(|(path, hangup)| Reloader {
            path,
            hangup,
            overrides,
            state: state.clone(),
            started_with: config.clone(),
            sources,
            listeners: self.listeners.clone(),
            metrics: self.metrics.clone(),
        });
        let servers = Servers::bind(config.http, config.socket.as_deref()).map_err(Error::other)?;
        let work = async {
            let (informer, mut supervisor, _upkeep) = tokio::select! {
                parts = self.start(&config, own, cluster, state.dir()) => parts?,
                () = &mut shutdown => return Ok(()),
            };
            let told_at = self.serve(&config, informer, &mut supervisor, reloader, shutdown).await?;
            supervisor.drain(told_at + config.shutdown_timeout).await;
            info!("podbell stopped");
            Ok(())
        };
        let backend = Backend {
            index: self.index.clone(),
            listeners: self.listeners.clone(),
            readiness: self.readiness.clone(),
            resyncs: self.resyncs(&config),
            metrics: self.metrics.clone(),
            proc: self.proc.clone(),
        };
        tokio::select! {
            outcome = work => outcome,
            never = servers.serve(backend) => match never {},
        }
    }

    /// Reads the kubeconfig too, since state belongs to one cluster.
    async fn open_state(
        &self,
        config: &Config,
        default_for: Option<PathBuf>,
    ) -> Result<(Cluster, State), Error> {
        let cluster = Cluster::load(self.cluster.clone()).await.map_err(Error::other)?;
        let (setting, identity, node) = (config.state.clone(), cluster.identity(), self.origin.node.clone());
        let state = blocking(move || State::open(setting, default_for, identity, &node)).await?;
        state.check(&config.listeners).map_err(Error::other)?;
        state.log();
        Ok((cluster, state))
    }

    /// Reads the credentials and the state. Nothing is sent yet, so it may be given up at any point.
    async fn start(
        &self,
        config: &Config,
        own: Vec<(ListenerSettings, Sink)>,
        cluster: Cluster,
        state_dir: Option<Arc<StateDir>>,
    ) -> Result<(Informer, Supervisor, Option<AbortOnDropHandle<Infallible>>), Error> {
        let upkeep =
            state_dir.clone().map(|dir| AbortOnDropHandle::new(tokio::spawn(dir.maintain(cluster.clone()))));
        let recorder = match config.kubernetes_events {
            true => Recorder::start(cluster.clone(), self.origin.node.clone(), self.metrics.clone()),
            false => Recorder::default(),
        };
        let informer = Informer::new(&self.origin.node, cluster, config.relist_every, self.metrics.clone());
        let informer = informer.await.map_err(Error::other)?;
        let mut supervisor = Supervisor::new(
            self.origin.clone(),
            self.index.clone(),
            self.metrics.clone(),
            self.listeners.clone(),
            state_dir,
            self.cgroups.clone(),
            recorder,
        );
        for (settings, sink) in own {
            supervisor.add_own(settings, sink).await.map_err(Error::other)?;
        }
        let prepared = supervisor.prepare(&config.listeners).await.map_err(Error::other)?;
        supervisor.apply(prepared).await;
        supervisor.log_unclaimed_state().await;
        Ok((informer, supervisor, upkeep))
    }

    /// The time from the first request until `shutdown`. Returns when that came.
    async fn serve(
        &self,
        config: &Config,
        informer: Informer,
        supervisor: &mut Supervisor,
        reloader: Option<Reloader>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<Instant, Error> {
        let mut writer = Writer::new(self.index.clone(), self.origin.node.clone());
        let informer = AbortOnDropHandle::new(tokio::spawn(informer.run(move |event| writer.apply(event))));
        let (died, awaited, stopping) =
            (supervisor.died.clone(), supervisor.blocking_startup(), CancellationToken::new());
        let startup = async {
            self.resyncs(config).startup(awaited, self.started, &self.readiness, &self.metrics).await;
            pending().await
        };
        let told = async {
            shutdown.await;
            info!("shutting down");
            self.readiness.stop();
            stopping.cancel();
            Instant::now()
        };
        let reloads = async {
            if let Some(reloader) = reloader {
                reloader.run(supervisor, &stopping).await;
            }
        };
        tokio::select! {
            (told_at, ()) = async { tokio::join!(told, reloads) } => Ok(told_at),
            never = startup => never,
            never = self.cgroups.maintain() => match never {},
            _ = informer => Err(Error::other("the informer's task has died; this is a bug in podbell")),
            () = died.cancelled() => Err(Error::other("a listener's task has died; this is a bug in podbell")),
        }
    }

    fn resyncs(&self, config: &Config) -> Resyncs {
        Resyncs { index: self.index.clone(), timeout: config.resync_timeout }
    }
}
