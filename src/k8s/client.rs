//! kube's client over reqwest, because kube's own connector has no HTTP/2, and so no pings.

use std::{panic, path::PathBuf, sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use kube::{
    client::{Body, ConfigExt},
    core::Status,
};
use reqwest::Url;
use rustls::{pki_types::ServerName, sign::SingleCertAndKey};
use tokio::sync::Mutex;
use tower::{BoxError, ServiceBuilder};

use super::{
    ApiError, ApiRequest, Cluster, ConnectError, credentials, framing, source::ClientSettings, within,
};
use crate::util::{backoff, transport, workers::Workers};

/// With `PING_TIMEOUT` and one first pause, a dead connection is replaced within 30 s.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds how much of a response waits in memory; hyper's default is 2 MiB for each.
const STREAM_WINDOW: u32 = 512 * 1024;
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
    pub(super) fn new(cluster: Cluster, connection: kube::Client) -> Self {
        Self { cluster, connection: Mutex::new(connection.into()) }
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

/// kube's layers, less its retries, which can hold one call for minutes. It blocks on the disk and the plugin.
pub(super) fn build(settings: ClientSettings, workers: Workers) -> Result<kube::Client, ConnectError> {
    let ClientSettings { mut config, mut server, credentials, proxy, .. } = settings;
    // kube panics if a plugin's token cannot be a header.
    let auth = panic::catch_unwind(|| config.auth_layer()).map_err(|_| ConnectError::Token)??;
    if auth.is_some() {
        // Otherwise the plugin runs again, to be asked for a certificate.
        (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
    }
    let mut tls = config.rustls_client_config()?;
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    if let Some(certificate) = credentials.certificate {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
    }
    // reqwest takes the name for TLS from the URL, so it goes there and is resolved as the real host.
    // An IP, or a name that a proxy resolves, would lead to another server.
    let host = server.host_str().map(|host| host.replace(['[', ']'], "")).filter(|_| proxy.is_none());
    let name = config.tls_server_name.as_deref().map(ServerName::try_from).transpose();
    if let (Some(ServerName::DnsName(name)), None) = (name.map_err(|_| ConnectError::ServerName)?, &proxy) {
        server.set_host(Some(name.as_ref())).map_err(|_| ConnectError::ServerName)?;
    }
    let client = transport::builder(proxy.as_ref(), host)?
        .tls_backend_preconfigured(tls)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .build()?;
    let sender = Arc::new(Sender { client, server, token_file: credentials.token_file, workers });
    let service = ServiceBuilder::new()
        .option_layer(auth)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| sender.clone().send(request));
    Ok(kube::Client::new(service, config.default_namespace))
}

struct Sender {
    client: reqwest::Client,
    server: Url,
    token_file: Option<PathBuf>,
    workers: Workers,
}

impl Sender {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<reqwest::Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        // While the file cannot be read, the token that kube's layer has put there serves.
        if let Some(path) = self.token_file.clone()
            && let Ok(token) = self.workers.run(move |_| credentials::read_token(&path)).await
            && let Ok(mut bearer) = HeaderValue::try_from(format!("Bearer {token}"))
        {
            bearer.set_sensitive(true);
            head.headers.insert(AUTHORIZATION, bearer);
        }
        let origin = self.server.origin().ascii_serialization();
        let url = format!("{origin}{}{}", self.server.path().trim_end_matches('/'), head.uri);
        let request = self.client.request(head.method, url).headers(head.headers);
        let response = request.body(body.collect_bytes().await?).send().await;
        Ok(response.map_err(reqwest::Error::without_url)?.into())
    }
}
