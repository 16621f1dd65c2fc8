//! `tls-server-name`, for which reqwest has no setting.

use std::sync::Arc;

use kube::Config;
use reqwest::Url;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::{ConnectError, source::ClientSettings};

/// Makes `tls` check the certificate for that name. Gives the URL to ask for and, if that has another host
/// than the server's, the host to connect to. It blocks on the disk.
pub(super) fn apply(
    settings: &ClientSettings,
    tls: &mut ClientConfig,
) -> Result<(Url, Option<String>), ConnectError> {
    let (config, mut url) = (&settings.config, settings.server.clone());
    let Some(name) = config.tls_server_name.clone() else { return Ok((url, None)) };
    let name = ServerName::try_from(name).map_err(|_| ConnectError::ServerName)?;
    let host = url.host_str().unwrap_or_default().replace(['[', ']'], "");
    // Only a name in the URL is also sent as SNI. There an IP, or a name that a proxy resolves, would lead
    // to another server.
    if let (ServerName::DnsName(name), None) = (&name, &settings.proxy) {
        url.set_host(Some(name.as_ref())).map_err(|_| ConnectError::ServerName)?;
        return Ok((url, Some(host)));
    }
    if !config.accept_invalid_certs {
        let host = ServerName::try_from(host).map_err(|_| ConnectError::Server)?;
        let inner = verifier(config, tls).map_err(ConnectError::Trust)?;
        tls.dangerous().set_certificate_verifier(Arc::new(Renaming { inner, host, name }));
    }
    Ok((url, None))
}

/// The one that kube has put in `tls`, which rustls does not give back.
fn verifier(config: &Config, tls: &ClientConfig) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    let Some(bundle) = &config.root_cert else {
        return Ok(Arc::new(rustls_platform_verifier::Verifier::new(tls.crypto_provider().clone())?));
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.iter().map(|root| root.as_slice().into()));
    let built =
        WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone()).build();
    Ok(built.map_err(|error| Error::General(error.to_string()))?)
}

/// Checks the certificate of `host` for `name`. An `https://` proxy is still checked for its own name.
#[derive(Debug)]
struct Renaming {
    inner: Arc<dyn ServerCertVerifier>,
    host: ServerName<'static>,
    name: ServerName<'static>,
}

impl ServerCertVerifier for Renaming {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let name = if *host == self.host { &self.name } else { host };
        self.inner.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.inner.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.inner.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}
