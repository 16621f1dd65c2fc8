//! kube's client over reqwest, because kube's own connector has no HTTP/2, and so no pings.

use std::{panic, path::PathBuf, sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use kube::client::{Body, ConfigExt};
use reqwest::Url;
use rustls::{pki_types::ServerName, sign::SingleCertAndKey};
use tower::{BoxError, ServiceBuilder};

use super::{ConnectError, credentials, source::ClientSettings};
use crate::util::{transport, workers::Workers};

/// With `PING_TIMEOUT` and one first pause, a dead connection is replaced within 30 s.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds how much of a response waits in memory; hyper's default is 2 MiB for each.
const STREAM_WINDOW: u32 = 512 * 1024;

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
