//! A client that notices a dead connection, and repeats a request only to renew a plugin's credential.

use std::{sync::Arc, time::Duration};

use http::{
    HeaderValue, Response,
    header::{AUTHORIZATION, PROXY_AUTHORIZATION, USER_AGENT},
};
use kube::{
    client::{Body, ConfigExt},
    core::Status,
};
use parking_lot::Mutex;
use rustls::{ClientConfig, sign::SingleCertAndKey};
use tower::{BoxError, ServiceBuilder};

use super::{
    ApiError, ApiRequest,
    authenticator::Authenticator,
    credential::Credential,
    error::describe,
    framing,
    source::{ClientSettings, is_https},
};
use crate::util::{backoff, transport};

/// The code says most of it, so the body of a refusal gets little time and room.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_STATUS_BYTES: usize = 64 * 1024;

/// One connection to the API server.
pub(crate) struct ApiClient {
    settings: ClientSettings,
    /// With no client certificate.
    tls: ClientConfig,
    /// With the credential whose certificate it presents.
    connection: Mutex<(Credential, kube::Client)>,
}

impl ApiClient {
    /// It blocks on the disk.
    pub(super) fn new(mut settings: ClientSettings) -> Result<Self, String> {
        let ClientSettings { config, proxy, .. } = &mut settings;
        config.headers.push((USER_AGENT, HeaderValue::from_static(transport::USER_AGENT)));
        let for_proxy = proxy.as_ref().and_then(|proxy| proxy.authorization_for(&config.cluster_url));
        config.headers.extend(for_proxy.map(|value| (PROXY_AUTHORIZATION, value)));
        let tls = config.rustls_client_config().map_err(|error| {
            format!(
                "{}; install the system's CA certificates, or set certificate-authority",
                describe(&error)
            )
        })?;
        let known = match &settings.authenticator {
            Authenticator::Fixed(credential) => credential.clone(),
            _ => Credential::default(),
        };
        let connection = stack(&settings, tls.clone(), &known).map_err(|error| describe(&error))?;
        Ok(Self { settings, tls, connection: Mutex::new((known, connection)) })
    }

    /// Runs the plugin ahead of the first request, whose deadline is too short for a person to log in.
    pub(super) async fn authenticated(self) -> Result<Self, String> {
        self.settings.authenticator.credential().await.map(|_| self)
    }

    /// Gives the head of a successful response. The caller sets the deadline, which also covers the
    /// token file and the plugin.
    pub(crate) async fn send(&self, request: ApiRequest) -> Result<Response<Body>, ApiError> {
        let authenticator = &self.settings.authenticator;
        let credential = async || authenticator.credential().await.map_err(ApiError::Connection);
        let first = credential().await?;
        match (self.send_with(&first, request.clone()).await, authenticator) {
            (Err(ApiError::Refused { code: 401, .. }), Authenticator::Plugin(plugin)) => {
                plugin.forget(&first).await;
                self.send_with(&credential().await?, request).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn send_with(
        &self,
        credential: &Credential,
        mut request: ApiRequest,
    ) -> Result<Response<Body>, ApiError> {
        let lost = |error| ApiError::Connection(describe(&error));
        request.headers_mut().extend(credential.authorization.clone().map(|value| (AUTHORIZATION, value)));
        let connection = self.connection_for(credential).map_err(lost)?;
        let response = connection.send(request.map(Body::from)).await.map_err(lost)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut error = refusal(response).await;
        if let ApiError::Refused { code, message, .. } = &mut error
            && (*code == 401 || (*code == 403 && message.contains("system:anonymous")))
            && !is_https(&self.settings.config)
        {
            *message = format!("an http:// server is sent no credentials, so use https://: {message}");
        }
        Err(error)
    }

    fn connection_for(&self, credential: &Credential) -> Result<kube::Client, kube::Error> {
        let mut connection = self.connection.lock();
        if !connection.0.shares_certificate(credential) {
            *connection = (credential.clone(), stack(&self.settings, self.tls.clone(), credential)?);
        }
        Ok(connection.1.clone())
    }
}

/// kube's layers, less its retries, which can hold one call for minutes.
fn stack(
    settings: &ClientSettings,
    mut tls: ClientConfig,
    credential: &Credential,
) -> Result<kube::Client, kube::Error> {
    let ClientSettings { config, proxy, .. } = settings;
    if let Some(certificate) = credential.certificate.clone() {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
    }
    let name = config.tls_server_name.clone().map(TryInto::try_into).transpose();
    let name = name.map_err(|error| kube::Error::Service(Box::new(error)))?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(transport::for_api_server(tls, name, proxy.as_ref()));
    Ok(kube::Client::new(service, &config.default_namespace))
}

async fn refusal(response: Response<Body>) -> ApiError {
    let (head, body) = response.into_parts();
    let body = tokio::time::timeout(STATUS_TIMEOUT, framing::read_all(body, MAX_STATUS_BYTES)).await;
    let status: Option<Status> =
        body.ok().and_then(Result::ok).and_then(|body| serde_json::from_slice(&body).ok());
    ApiError::refused(
        status.unwrap_or_default().with_code(head.status.as_u16()),
        backoff::retry_after(&head.headers),
    )
}
