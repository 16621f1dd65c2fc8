//! Kubernetes Events, for `kubectl describe`. They are best effort: nothing ever waits for one.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::core::{ObjectMeta, Request, Resource, params::PostParams};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, warn};

use super::{ApiClient, ApiError, Cluster, within};
use crate::{
    metrics::Metrics,
    model::{Pod, event::json_line},
};

/// For each reason, so that a flapping hook cannot crowd out an abandoned event. A broken hook fails on
/// every node at once, and each Event is a write to etcd.
const BURST: NonZeroU32 = NonZeroU32::new(25).unwrap();
const REFILL: Duration = Duration::from_secs(120);
const QUEUE_LENGTH: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The connection is closed after this, since a fleet's idle ones would cost the API server memory.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) enum EventReason {
    DeliveryFailed,
    DeliveryRecovered,
    DeliveryAbandoned,
    ReloadRefused,
}

/// Queues Events for a task that sends them. The default one is off.
#[derive(Clone, Default)]
pub(crate) struct Recorder(Option<Arc<EventQueue>>);

struct EventQueue {
    node: String,
    /// One for each reason.
    limiters: [DefaultDirectRateLimiter; 4],
    /// Boxed, because a channel sets aside room for 32 items at once.
    sender: mpsc::Sender<Box<Event>>,
    _task: AbortOnDropHandle<()>,
}

impl Recorder {
    /// It connects only once there is an Event.
    pub(crate) fn start(cluster: Cluster, node: String, metrics: Arc<Metrics>) -> Self {
        let quota = Quota::with_period(REFILL).expect("the period is not zero").allow_burst(BURST);
        let limiters = std::array::from_fn(|_| RateLimiter::direct(quota));
        let (sender, events) = mpsc::channel(QUEUE_LENGTH);
        let task = tokio::spawn(EventWriter { cluster, client: None, metrics }.run(events));
        Self(Some(Arc::new(EventQueue { node, limiters, sender, _task: AbortOnDropHandle::new(task) })))
    }

    /// Records an Event on `pod`, else on the Node, unless the rate limit or the queue is used up.
    /// Whoever may read Events there sees `message`, so it must hold no cause, URL or configuration.
    pub(crate) fn record(&self, reason: EventReason, pod: Option<&Pod>, message: String) {
        let Some(queue) = &self.0 else { return };
        let is_queued = queue.limiters[reason as usize].check().is_ok()
            && queue.sender.try_send(Box::new(event(&queue.node, reason, pod, message))).is_ok();
        if !is_queued {
            debug!(pod = pod.map(Pod::title), "dropped a Kubernetes Event; there are too many");
        }
    }
}

struct EventWriter {
    cluster: Cluster,
    client: Option<ApiClient>,
    metrics: Arc<Metrics>,
}

impl EventWriter {
    async fn run(mut self, mut events: mpsc::Receiver<Box<Event>>) {
        let mut was_failing = false;
        while let Some(event) = self.next(&mut events).await {
            let error = within(REQUEST_TIMEOUT, self.create(&event)).await.err();
            if let Some(error) = &error {
                self.metrics.api_request("create", error.code());
                self.client.take_if(|_| error.needs_new_client());
                log_failure(error, was_failing);
            }
            was_failing = error.is_some();
        }
    }

    async fn next(&mut self, events: &mut mpsc::Receiver<Box<Event>>) -> Option<Box<Event>> {
        if let Ok(event) = timeout(IDLE_TIMEOUT, events.recv()).await {
            return event;
        }
        self.client = None;
        events.recv().await
    }

    async fn create(&mut self, event: &Event) -> Result<(), ApiError> {
        let request = Request::new(Event::url_path(&(), event.metadata.namespace.as_deref()));
        let request =
            request.create(&PostParams::default(), json_line(event)).map_err(kube::Error::BuildRequest)?;
        let client = match &self.client {
            Some(client) => client,
            None => self.client.insert(ApiClient::connect(&self.cluster).await?),
        };
        let response = client.send(request).await?;
        self.metrics.api_request("create", Some(response.status().as_u16()));
        Ok(())
    }
}

fn log_failure(error: &ApiError, is_repeat: bool) {
    let cause = error.to_string();
    if is_repeat {
        return debug!(cause, "still cannot record Kubernetes Events");
    }
    let remedy = match error.code() {
        Some(403) => "let podbell's account create events, or turn kubernetesEvents off",
        _ => "check the API server; an Event that fails is not retried",
    };
    warn!(cause, remedy, "cannot record a Kubernetes Event; delivery goes on");
}

fn event(node: &str, reason: EventReason, pod: Option<&Pod>, message: String) -> Event {
    let (reason, severity) = match reason {
        EventReason::DeliveryFailed => ("PodbellDeliveryFailed", "Warning"),
        EventReason::DeliveryRecovered => ("PodbellDeliveryRecovered", "Normal"),
        EventReason::DeliveryAbandoned => ("PodbellDeliveryAbandoned", "Warning"),
        EventReason::ReloadRefused => ("PodbellReloadRefused", "Warning"),
    };
    // `kubectl describe` searches by the UIDs that the kubelet uses: a mirror pod's is that of its static
    // pod, and a Node's is its name.
    let (kind, name, uid) = match pod {
        Some(pod) => {
            ("Pod", &*pod.name, &**pod.annotations.get("kubernetes.io/config.mirror").unwrap_or(&pod.uid))
        }
        None => ("Node", node, node),
    };
    let (namespace, now) = (pod.map(|pod| pod.namespace.clone()), Some(Time(Timestamp::now())));
    Event {
        metadata: ObjectMeta {
            generate_name: Some("podbell-".into()),
            namespace: Some(namespace.clone().unwrap_or_else(|| "default".into())),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some(kind.into()),
            namespace,
            name: Some(name.into()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        },
        type_: Some(severity.into()),
        reason: Some(reason.into()),
        // kubectl does not show the source's host.
        message: Some(format!("On {node}: {message}")),
        source: Some(EventSource { component: Some("podbell".into()), host: Some(node.into()) }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}
