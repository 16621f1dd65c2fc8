//! Credentials, and a client that notices a dead connection.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use http::{HeaderValue, Request, header::AUTHORIZATION};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client as HttpClient, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{AuthError, Body, ClientBuilder, ConfigExt},
    config::{Kubeconfig, KubeconfigError},
};
use tower::{BoxError, ServiceBuilder, util::MapRequestLayer};

use crate::text;

/// With `PING_TIMEOUT` and one first pause, a dead connection is replaced within 30 s.
const PING_EVERY: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds how much of a response waits in memory; hyper's default is 2 MiB for each.
const STREAM_WINDOW: u32 = 512 * 1024;
pub(crate) const USER_AGENT: &str = concat!("podbell/", env!("CARGO_PKG_VERSION"));

/// No client could be made. The text holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {origin}: {cause}; {remedy}")]
pub(crate) struct ConnectError {
    origin: String,
    cause: String,
    remedy: &'static str,
}

/// Reads the credentials afresh and builds a client. It sends nothing yet, and never retries.
pub(crate) fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    const FIX_FILE: &str = "correct it, or name another with --kubeconfig";
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let from = |file: Result<Kubeconfig, KubeconfigError>| {
        file.and_then(Config::try_from).map_err(|error| describe_kubeconfig(&error))
    };
    // Each source is final: falling back from a broken one could reach the wrong cluster.
    let (origin, remedy, config) = if let Some(path) = kubeconfig {
        (format!("the kubeconfig {}", path.display()), FIX_FILE, from(Kubeconfig::read_from(path)))
    } else if is_set("KUBECONFIG") {
        ("the kubeconfig that KUBECONFIG names".into(), FIX_FILE, from(Kubeconfig::read()))
    } else if is_set("KUBERNETES_SERVICE_HOST") {
        let config = Config::incluster().map_err(|error| text::causes(&error));
        ("the pod's service account".into(), "set automountServiceAccountToken: true", config)
    } else {
        let remedy = "pass --kubeconfig, set KUBECONFIG, or run in a pod";
        ("~/.kube/config".into(), remedy, from(Kubeconfig::read()))
    };
    config.and_then(|config| build(config).map_err(|error| describe(&error))).map_err(|cause| ConnectError {
        origin,
        cause,
        remedy,
    })
}

/// The text of an error from kube, less the parts that can quote a credential.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(auth) => describe_auth(auth),
        kube::Error::Service(inner) => match inner.downcast_ref() {
            Some(auth) => describe_auth(auth),
            None => text::causes(inner.as_ref()),
        },
        kube::Error::ProxyProtocolUnsupported { .. } => {
            "the proxy's scheme is not http, https or socks5".into()
        }
        _ => text::causes(error),
    }
}

fn describe_auth(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { out, .. } => format!("the credential plugin failed ({})", out.status),
        AuthError::AuthExecParse(_) => "the credential plugin printed no ExecCredential".into(),
        _ => text::causes(error),
    }
}

fn describe_kubeconfig(error: &KubeconfigError) -> String {
    match error {
        // The parser's own message quotes the lines around the fault.
        KubeconfigError::Parse(parse) => match parse.location() {
            Some(place) => format!("line {} does not parse", place.line()),
            None => "it does not parse".into(),
        },
        _ => text::causes(error),
    }
}

fn build(mut config: Config) -> Result<Client, kube::Error> {
    // kube's retries can hold one call for minutes.
    config.default_retry = false;
    config.headers.push((http::header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
    let token_file = config.auth_info.token_file.take().filter(|_| config.auth_info.token.is_none());
    let token = MapRequestLayer::new(token_from(token_file.map(PathBuf::from))?);
    if config.proxy_url.is_some() {
        // kube's own stack knows every kind of proxy, but speaks only HTTP/1.1.
        return Ok(ClientBuilder::try_from(config)?.with_layer(&token).build());
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut tls =
        HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let http: HttpClient<_, Body> = HttpClient::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_EVERY)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .build(tls.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(token)
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// Signs each request with what the file holds now. kube would keep a rotated token for a minute,
/// and rejects a file that ends in a newline.
fn token_from(
    file: Option<PathBuf>,
) -> Result<impl FnMut(Request<Body>) -> Request<Body> + Clone, kube::Error> {
    let read = |path: &Path| -> Result<HeaderValue, AuthError> {
        let token =
            std::fs::read_to_string(path).map_err(|error| AuthError::ReadTokenFile(error, path.into()))?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(AuthError::InvalidBearerToken)?;
        value.set_sensitive(true);
        Ok(value)
    };
    let mut last = file.as_deref().map(read).transpose().map_err(kube::Error::Auth)?;
    Ok(move |mut request: Request<Body>| {
        last = file.as_deref().and_then(|path| read(path).ok()).or(last.take());
        if let Some(token) = &last {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        request
    })
}
