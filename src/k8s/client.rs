//! Sends requests, and turns a refusal into an error.

use std::{sync::Arc, time::Duration};

use http::Response;
use kube::{client::Body, core::Status};
use tokio::{sync::Mutex, time::timeout};

use super::{ApiError, ApiRequest, Cluster, ConnectError, framing, within};
use crate::util::backoff;

/// The code says most of it, so the body of a refusal gets little time and room.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_STATUS_BYTES: usize = 64 * 1024;

/// One connection to the API server. It repeats a request only to renew a plugin's credential.
pub(crate) struct ApiClient {
    cluster: Cluster,
    /// Locked while the plugin runs, so that a person is asked only once.
    connection: Mutex<Arc<kube::Client>>,
}

impl ApiClient {
    /// It sends nothing yet. The caller sets the deadline, since a plugin may wait for a person to log in.
    pub(crate) async fn connect(cluster: &Cluster) -> Result<Self, ConnectError> {
        Ok(Self { connection: Mutex::new(cluster.kube_client().await?.into()), cluster: cluster.clone() })
    }

    pub(crate) async fn connect_within(cluster: &Cluster, limit: Duration) -> Result<Self, ConnectError> {
        timeout(limit, Self::connect(cluster)).await.map_err(|_| ConnectError::TimedOut(limit))?
    }

    /// Gives the head of a successful response. The caller sets the deadline, which also covers the
    /// token file and the plugin.
    pub(crate) async fn send(&self, request: ApiRequest) -> Result<Response<Body>, ApiError> {
        let used = self.connection.lock().await.clone();
        let mut response = used.send(request.clone().map(Body::from)).await?;
        if response.status() == 401 && self.cluster.has_plugin() {
            response = self.renew(&used).await?.send(request.map(Body::from)).await?;
        }
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    /// kube cannot be told that a credential was rejected, but runs the plugin for each new client.
    async fn renew(&self, rejected: &Arc<kube::Client>) -> Result<Arc<kube::Client>, ConnectError> {
        let mut connection = self.connection.lock().await;
        if Arc::ptr_eq(&connection, rejected) {
            *connection = self.cluster.kube_client().await?.into();
        }
        Ok(connection.clone())
    }

    async fn refusal(&self, response: Response<Body>) -> ApiError {
        let (head, body) = response.into_parts();
        let body = within(STATUS_TIMEOUT, framing::read_all(body, MAX_STATUS_BYTES)).await;
        let status = body.ok().and_then(|body| serde_json::from_slice::<Status>(&body).ok());
        let mut status = status.unwrap_or_default().with_code(head.status.as_u16());
        let is_anonymous = status.code == 401 || status.message.contains("system:anonymous");
        if is_anonymous && self.cluster.identity().server.starts_with("http:") {
            status.message.insert_str(0, "an http:// server is sent no credentials, so use https://: ");
        }
        ApiError::refused(status, backoff::retry_after(&head.headers))
    }
}
