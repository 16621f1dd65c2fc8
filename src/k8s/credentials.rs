//! The credentials that are not left to kube. It reads a token file on the agent's thread, and fails on
//! a final line break; and it refuses the X.509 v1 certificates that `openssl x509 -req` makes.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use kube::config::AuthInfo;
use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;

use super::{
    ConnectError,
    parse::{bearer, pair},
    plugin::Plugin,
};
use crate::util::{file, text};

/// Above a kubeconfig with thousands of clusters.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default)]
pub(super) struct Credentials {
    /// Read for each request, so that a rotated token is used at once.
    pub token_file: Option<Arc<TokenFile>>,
    pub certificate: Option<Arc<CertifiedKey>>,
    pub plugin: Option<Arc<Plugin>>,
}

pub(super) struct TokenFile {
    path: PathBuf,
    last: Mutex<Option<HeaderValue>>,
}

impl TokenFile {
    /// What the file holds, else what it held last. It blocks on the disk.
    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        let fresh = read_token(&self.path).ok().and_then(|token| bearer(&token).ok());
        let mut last = self.last.lock();
        *last = fresh.or(last.take());
        last.clone()
    }
}

impl Credentials {
    /// Leaves in `keys` what kube's layers are to send. It blocks on the disk.
    pub(super) fn split_off(keys: &mut AuthInfo, is_https: bool) -> Result<Self, ConnectError> {
        let all = keys.clone();
        (keys.token_file, keys.client_certificate, keys.client_certificate_data) = (None, None, None);
        (keys.client_key, keys.client_key_data, keys.exec) = (None, None, None);
        // As in client-go, no file is read and no plugin runs for a server that anyone can listen in on.
        if !is_https {
            (keys.token, keys.password, keys.auth_provider) = (None, None, None);
            return Ok(Self::default());
        }
        keys.token.take_if(|token| token.expose_secret().is_empty());
        let token_file = all.token_file.as_ref().map(PathBuf::from);
        match token_file.as_deref().map(read_token) {
            Some(Ok(token)) => keys.token = Some(token.into()),
            Some(Err(error)) if keys.token.is_none() => return Err(ConnectError::TokenFile(error)),
            _ => {}
        }
        let token_file = token_file.map(|path| Arc::new(TokenFile { path, last: Mutex::default() }));
        keys.auth_provider.take_if(|_| keys.token.is_some());
        refuse_what_panics(keys)?;

        let certificate = certificate(&all)?;
        let has_password = keys.username.is_some() && keys.password.is_some();
        let has_other =
            has_password || keys.token.is_some() || keys.auth_provider.is_some() || certificate.is_some();
        let plugin = all.exec.filter(|_| !has_other).map(|exec| Arc::new(Plugin::new(exec)));
        Ok(Self { token_file, certificate, plugin })
    }
}

/// kube panics on a token that cannot be a header, unless it comes with an expiry.
fn refuse_what_panics(keys: &AuthInfo) -> Result<(), ConnectError> {
    let provided = |key: &str| keys.auth_provider.as_ref()?.config.get(key).map(String::as_str);
    match keys.token.as_ref().map(ExposeSecret::expose_secret).or(provided("id-token")) {
        Some(token) => bearer(token).map(drop),
        None if provided("cmd-path").is_some()
            && provided("token-key").and(provided("expiry-key")).is_none() =>
        {
            Err(ConnectError::Provider)
        }
        None => Ok(()),
    }
}

/// It blocks on the disk, as all reading here does.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = file::read(path, MAX_FILE_BYTES)?.ok_or_else(|| io::Error::other("it is over 16 MiB"))?;
    text::decode(&bytes).map_err(io::Error::other)
}

fn read_token(path: &Path) -> io::Result<String> {
    let token = read_text(path)?.trim().to_owned();
    if token.is_empty() { Err(io::Error::other("it is empty")) } else { Ok(token) }
}

fn certificate(keys: &AuthInfo) -> Result<Option<Arc<CertifiedKey>>, ConnectError> {
    let (data, path) = (keys.client_certificate_data.as_deref(), &keys.client_certificate);
    let Some(chain) = pem("client-certificate", data, path)? else { return Ok(None) };
    let key =
        pem("client-key", keys.client_key_data.as_ref().map(|key| key.expose_secret()), &keys.client_key)?;
    pair(&chain, &key.unwrap_or_default()).map(Some)
}

/// What `KEY-data` holds, else the file that `KEY` names.
pub(super) fn pem(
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
