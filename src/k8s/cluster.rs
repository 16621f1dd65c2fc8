//! The one cluster that a process talks to.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tracing::warn;

use super::{ClusterIdentity, ClusterOptions, ConnectError, source::ClientSettings, stack};
use crate::util::{blocking, workers::Workers};

/// A read that hangs keeps its thread after its caller has given up. Retries must not use up the
/// threads that saves need.
const MAX_PENDING_CONNECTS: usize = 4;

/// The server and context that were current at the start. Another cluster has none of this node's
/// pods, so following `kubectl config use-context` would send a delete for each of them.
#[derive(Clone)]
pub(crate) struct Cluster(Arc<Pinned>);

struct Pinned {
    /// With the first context filled in.
    options: ClusterOptions,
    /// The first settings, with the newest credentials and CA.
    settings: Mutex<ClientSettings>,
    /// The first client needs no second reading, which a kubeconfig from a pipe would not survive.
    has_connected: AtomicBool,
    /// Whether the last reading failed, so that this is logged once.
    is_source_unusable: AtomicBool,
    workers: Workers,
}

impl Cluster {
    /// Reads the kubeconfig or the service account. It runs no plugin, and sends nothing.
    pub(crate) async fn load(options: ClusterOptions) -> Result<Self, ConnectError> {
        blocking(move || {
            let settings = options.read()?;
            Ok(Self(Arc::new(Pinned {
                options: ClusterOptions { context: settings.context.clone(), ..options },
                settings: Mutex::new(settings),
                has_connected: AtomicBool::new(false),
                is_source_unusable: AtomicBool::new(false),
                workers: Workers::new(MAX_PENDING_CONNECTS),
            })))
        })
        .await
    }

    /// With the CA of the latest connection.
    pub(crate) fn identity(&self) -> ClusterIdentity {
        ClusterIdentity::of(&self.0.settings.lock().config)
    }

    /// The context's namespace, or the pod's own.
    pub(crate) fn default_namespace(&self) -> String {
        self.0.settings.lock().config.default_namespace.clone()
    }

    /// With the credentials and CA as they are now.
    pub(super) async fn settings(&self) -> ClientSettings {
        let pinned = self.0.clone();
        if pinned.has_connected.swap(true, Relaxed) {
            self.0.workers.run(move |_| pinned.reread()).await;
        }
        self.0.settings.lock().clone()
    }

    pub(super) async fn kube_client(&self, settings: ClientSettings) -> Result<kube::Client, ConnectError> {
        let workers = self.0.workers.clone();
        self.0.workers.run(move |_| stack::build(settings, workers)).await
    }
}

impl Pinned {
    /// Takes new credentials and a new CA from the source, unless they are meant for another server.
    fn reread(&self) {
        let fresh = self.options.read();
        let mut own = self.settings.lock();
        let fresh = fresh
            .and_then(|fresh| if fresh.server == own.server { Ok(fresh) } else { Err(ConnectError::Moved) });
        let was_unusable = self.is_source_unusable.swap(fresh.is_err(), Relaxed);
        match fresh {
            Ok(mut fresh) => {
                // A check of the server is never given up.
                fresh.config.accept_invalid_certs &= own.config.accept_invalid_certs;
                // An unchanged plugin keeps its credential, since running it may ask a person to log in.
                if let (Some(old), Some(new)) = (&own.credentials.plugin, &mut fresh.credentials.plugin)
                    && old.is_same(new)
                {
                    *new = old.clone();
                }
                *own = ClientSettings { proxy: own.proxy.take(), ..fresh };
            }
            Err(_) if was_unusable => {}
            Err(cause) => warn!(
                context = self.options.context,
                cause = cause.to_string(),
                remedy = "restore the context, or restart podbell to use the file as it is now",
                "cannot reread the credentials; staying with the first server and its last credentials"
            ),
        }
    }
}
