//! The credentials that are not left to kube. It reads a token file on the agent's thread, and fails on
//! a final line break; and it refuses the X.509 v1 certificates that `openssl x509 -req` makes.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use kube::config::{AuthInfo, ExecInteractiveMode};
use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use secrecy::ExposeSecret;

use super::ConnectError;
use crate::util::{file, text};

/// Above a kubeconfig with thousands of clusters.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default)]
pub(super) struct Credentials {
    /// Read for each request, so that a rotated token is used at once.
    pub token_file: Option<PathBuf>,
    pub certificate: Option<Arc<CertifiedKey>>,
}

impl Credentials {
    /// Leaves in `keys` what kube's layers are to send. It blocks on the disk.
    pub(super) fn split_off(keys: &mut AuthInfo, is_https: bool) -> Result<Self, ConnectError> {
        let all = keys.clone();
        (keys.token_file, keys.client_certificate, keys.client_certificate_data) = (None, None, None);
        (keys.client_key, keys.client_key_data) = (None, None);
        // As in client-go, no file is read and no plugin runs for a server that anyone can listen in on.
        if !is_https {
            (keys.token, keys.password, keys.auth_provider, keys.exec) = (None, None, None, None);
            return Ok(Self::default());
        }
        keys.token.take_if(|token| token.expose_secret().is_empty());
        let token_file = all.token_file.as_ref().map(PathBuf::from);
        match token_file.as_deref().map(read_token) {
            Some(Ok(token)) => keys.token = Some(token.into()),
            Some(Err(error)) if keys.token.is_none() => return Err(ConnectError::TokenFile(error)),
            _ => {}
        }
        // kube would panic.
        let id_token = keys.auth_provider.as_ref().and_then(|provider| provider.config.get("id-token"));
        let mut tokens = keys.token.iter().map(ExposeSecret::expose_secret).chain(id_token.map(|id| &**id));
        if tokens.any(|token| HeaderValue::try_from(token).is_err()) {
            return Err(ConnectError::Token);
        }

        let certificate = certificate(&all)?;
        keys.exec.take_if(|_| certificate.is_some());
        // kube would hand over any standard input, and a plugin that hangs would keep our pipes open.
        if let Some(exec) = keys.exec.as_mut().filter(|_| !io::stdin().is_terminal()) {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        Ok(Self { token_file, certificate })
    }
}

/// It blocks on the disk, as all reading here does.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = file::read(path, MAX_FILE_BYTES)?.ok_or_else(|| io::Error::other("it is over 16 MiB"))?;
    text::decode(&bytes).map_err(io::Error::other)
}

pub(super) fn read_token(path: &Path) -> io::Result<String> {
    let token = read_text(path)?.trim().to_owned();
    if token.is_empty() { Err(io::Error::other("it is empty")) } else { Ok(token) }
}

fn certificate(keys: &AuthInfo) -> Result<Option<Arc<CertifiedKey>>, ConnectError> {
    let (data, path) = (keys.client_certificate_data.as_deref(), &keys.client_certificate);
    let Some(chain) = pem("client-certificate", data, path)? else { return Ok(None) };
    let key =
        pem("client-key", keys.client_key_data.as_ref().map(|key| key.expose_secret()), &keys.client_key)?;
    let key = PrivateKeyDer::from_pem_slice(&key.unwrap_or_default()).ok();
    let key = key.and_then(|key| any_supported_type(&key).ok()).ok_or(ConnectError::Key)?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain).flatten().collect();
    // rustls's own check parses the certificate, which is what refuses X.509 v1.
    let pair = chain.first().zip(key.public_key());
    if pair.is_none_or(|(leaf, public)| memchr::memmem::find(leaf, &public).is_none()) {
        return Err(ConnectError::Certificate);
    }
    Ok(Some(Arc::new(CertifiedKey::new(chain, key))))
}

/// What `KEY-data` holds, else the file that `KEY` names.
fn pem(
    key: &'static str,
    data: Option<&str>,
    path: &Option<String>,
) -> Result<Option<Vec<u8>>, ConnectError> {
    let pem = match data.filter(|data| !data.is_empty()) {
        Some(data) => Some(
            BASE64_STANDARD
                .decode(data.replace(['\r', '\n'], ""))
                .map_err(|_| io::Error::other("it is not base64")),
        ),
        None => path.as_ref().map(|path| read_text(path.as_ref()).map(Vec::from)),
    };
    pem.transpose().map_err(|cause| ConnectError::Pem { key, cause })
}
