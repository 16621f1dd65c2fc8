//! An entry in a kubeconfig's `clusters`.

use std::path::Path;

use http::Uri;
use kube::{
    Config,
    config::{Cluster, ExecAuthCluster},
};
use rustls::pki_types::ServerName;

use super::{data_or_file, is_https, nonempty};
use crate::util::transport::{self, Proxy, tls};

/// kube panics if the server's path and a request's make too long a URL together.
const MAX_SERVER_LENGTH: usize = 2048;
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub(super) struct Server {
    pub config: Config,
    pub proxy: Option<Proxy>,
    /// What a plugin with `provideClusterInfo` is told.
    pub for_plugin: ExecAuthCluster,
}

pub(super) fn read(keys: &Cluster, dir: &Path) -> Result<Server, String> {
    let mut config = Config::new(server_url(nonempty(&keys.server))?);
    config.accept_invalid_certs = keys.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = nonempty(&keys.tls_server_name).map(str::to_owned);
    if config.tls_server_name.as_deref().is_some_and(|name| ServerName::try_from(name).is_err()) {
        return Err("tls-server-name is no DNS name or IP address; give one, with no scheme or port".into());
    }

    let path = nonempty(&keys.certificate_authority).map(|path| dir.join(path));
    let has_ca = path.is_some() || nonempty(&keys.certificate_authority_data).is_some();
    if has_ca && config.accept_invalid_certs && is_https(&config) {
        return Err(
            "insecure-skip-tls-verify is set beside certificate-authority or its -data, which would \
                    not be checked; remove insecure-skip-tls-verify, or else the CA"
                .into(),
        );
    }
    let pem = data_or_file("certificate-authority", keys.certificate_authority_data.as_deref(), path)?;
    config.root_cert = pem.as_deref().map(|pem| tls::roots(pem).map(|root| root.to_vec()).collect());
    if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
        return Err("certificate-authority or its -data holds no certificate; give the CA's, as PEM".into());
    }

    // `NO_PROXY` is only about the variables.
    let proxy = match nonempty(&keys.proxy_url) {
        Some(url) => Some(Proxy::parse(url).map_err(|cause| format!("proxy-url {cause}"))?),
        None => transport::proxy_from_environment(&config.cluster_url)?,
    };
    let extension = keys.extensions.iter().flatten().find(|extension| extension.name == PLUGIN_EXTENSION);
    let for_plugin = ExecAuthCluster {
        server: keys.server.clone(),
        insecure_skip_tls_verify: keys.insecure_skip_tls_verify,
        certificate_authority_data: pem,
        proxy_url: keys.proxy_url.clone(),
        tls_server_name: config.tls_server_name.clone(),
        config: extension.map(|extension| extension.extension.clone()),
    };
    Ok(Server { config, proxy, for_plugin })
}

fn server_url(text: Option<&str>) -> Result<Uri, String> {
    let cause = match text.map(|text| (text, text.parse::<Uri>())) {
        None => "is not set",
        Some((text, _)) if text.len() > MAX_SERVER_LENGTH => "is too long",
        Some((text, _)) if !text.contains("://") => "has no scheme",
        Some((_, Ok(url)))
            if matches!(url.scheme_str(), Some("http" | "https")) && transport::has_address(&url) =>
        {
            return Ok(url);
        }
        Some(_) => "is not an HTTP or HTTPS URL",
    };
    Err(format!("server {cause}; write it like https://host:6443"))
}
