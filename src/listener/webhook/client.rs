//! A webhook's HTTP client, and the certificates that it trusts.

use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Certificate, Client, Url};

use super::{WebhookError, WebhookSettings, secret};
use crate::util::transport::{self, Proxy};

/// Below 5 s, the shortest idle timeout of common servers.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// One client for all of a listener's calls, so that they share its roots and its connections.
#[derive(Default)]
pub(super) struct SharedClient(Mutex<Option<(Trust, Client)>>);

/// The PEM that a client was built to trust, or `None` for the system's roots.
type Trust = Option<Vec<u8>>;

impl SharedClient {
    /// The client for `url`, built anew if `caFile` has changed. It blocks on the disk.
    pub(super) fn get(&self, settings: &WebhookSettings, url: &Url) -> Result<Client, WebhookError> {
        let uses_tls = url.scheme() == "https" || settings.proxy.as_ref().is_some_and(Proxy::uses_tls);
        // Plain HTTP trusts nobody, which spares the memory of the system's roots.
        let trust = if uses_tls {
            settings.ca_file.as_deref().map(secret::read).transpose()?
        } else {
            Some(Vec::new())
        };
        let mut built = self.0.lock();
        if let Some((_, client)) = built.as_ref().filter(|(built_for, _)| *built_for == trust) {
            return Ok(client.clone());
        }
        let mut builder = transport::builder(settings.proxy.as_ref(), None)?;
        if let Some(pem) = &trust {
            let roots: Vec<_> = transport::roots(pem).flat_map(|root| Certificate::from_der(&root)).collect();
            if uses_tls && roots.is_empty() {
                return Err(WebhookError::NoCa);
            }
            builder = builder.tls_certs_only(roots);
        }
        let client = builder.http1_only().pool_idle_timeout(IDLE_TIMEOUT).build()?;
        Ok(built.insert((trust, client)).1.clone())
    }
}
