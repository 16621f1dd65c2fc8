//! A token or a certificate as the HTTP stack takes it, whether it is from a kubeconfig or a plugin.

use std::sync::Arc;

use http::HeaderValue;
use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::ConnectError;

pub(super) fn bearer(token: &str) -> Result<HeaderValue, ConnectError> {
    let mut value = HeaderValue::from_str(&format!("Bearer {token}")).map_err(|_| ConnectError::Token)?;
    value.set_sensitive(true);
    Ok(value)
}

/// A client certificate, from PEM.
pub(super) fn pair(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, ConnectError> {
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    let key = key.and_then(|key| any_supported_type(&key).ok()).ok_or(ConnectError::Key)?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).flatten().collect();
    // rustls's own check parses the certificate, which is what refuses X.509 v1.
    let pair = chain.first().zip(key.public_key());
    if pair.is_none_or(|(leaf, public)| memchr::memmem::find(leaf, &public).is_none()) {
        return Err(ConnectError::Certificate);
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}
