//! Where the server's address and the credentials come from.
//!
//! kube parses a kubeconfig, but podbell interprets it. kube's own reading differs from client-go's
//! over missing files, empty values, proxies and precedence, and panics on some values.

mod cluster;
mod kubeconfig;
mod user;

use std::{env, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue, uri::Scheme};
use kube::{Config, client::ConfigExt};

use super::{
    ConnectError,
    authenticator::{Authenticator, TokenFile},
    credential::read_text,
};
use crate::util::{text, transport::Proxy};
use kubeconfig::Kubeconfigs;

/// kubectl's `--kubeconfig`, `--context` and `--as`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub impersonate: Option<String>,
}

/// All that a client is built from.
#[derive(Clone)]
pub(super) struct ClientSettings {
    /// The server, the trust in it, the namespace and whom to impersonate.
    pub config: Config,
    pub proxy: Option<Proxy>,
    pub authenticator: Authenticator,
    /// `None` for a service account.
    pub context: Option<String>,
}

impl ClusterOptions {
    /// The first source that is named is final: falling back from a broken one could reach the wrong
    /// cluster. It blocks on the disk, and runs no plugin.
    pub(super) fn read(&self) -> Result<ClientSettings, ConnectError> {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let in_pod = self.context.is_none() && variable("KUBERNETES_SERVICE_HOST").is_some();
        let context = self.context.as_deref();
        let mut settings = match (&self.kubeconfig, variable("KUBECONFIG")) {
            (Some(path), _) => Kubeconfigs::named(path)?.select(context)?,
            (None, Some(list)) => Kubeconfigs::listed(&list)?.select(context)?,
            (None, None) if in_pod => service_account()?,
            (None, None) => Kubeconfigs::at_home()?.select(context)?,
        };
        impersonate(&mut settings.config, self.impersonate.clone())
            .map_err(|cause| ConnectError::new("the impersonation", cause))?;
        Ok(settings)
    }
}

/// It ignores the proxy variables, which a pod often has only for its hooks.
fn service_account() -> Result<ClientSettings, ConnectError> {
    let unusable = |cause: String| {
        ConnectError::new(
            "the pod's service account",
            format!("{cause}; set automountServiceAccountToken: true"),
        )
    };
    let mut config = Config::incluster().map_err(|error| unusable(text::causes(&error)))?;
    let path = config.auth_info.token_file.take().unwrap_or_default();
    let file = TokenFile::open(path.into(), None).map_err(|cause| unusable(format!("its token {cause}")))?;
    Ok(ClientSettings {
        config,
        proxy: None,
        authenticator: Authenticator::token_file(file, None),
        context: None,
    })
}

/// As in kubectl, `--as` replaces the kubeconfig's `as`, and leaves its `as-groups` and the like.
fn impersonate(config: &mut Config, flag: Option<String>) -> Result<(), String> {
    let keys = &mut config.auth_info;
    let (user, uid) = (keys.impersonate.take(), keys.impersonate_uid.take());
    let user = flag.or(user);
    let groups = keys.impersonate_groups.take().unwrap_or_default();
    let has_extra = keys.impersonate_user_extra.iter().any(|extra| !extra.is_empty());
    if user.is_none() && (uid.is_some() || !groups.is_empty() || has_extra) {
        return Err("as-uid, as-groups and as-user-extra need a user; set `as` too, or pass --as".into());
    }
    // kube would make these headers too, but only from ASCII.
    for (key, header, values) in [
        ("--as or `as`", "impersonate-user", Vec::from_iter(user)),
        ("as-uid", "impersonate-uid", Vec::from_iter(uid)),
        ("as-groups", "impersonate-group", groups),
    ] {
        for value in values {
            let value = HeaderValue::from_bytes(value.as_bytes());
            let value = value.map_err(|_| format!("{key} holds a control character; remove it"))?;
            config.headers.push((HeaderName::from_static(header), value));
        }
    }
    let extra = config.extra_headers_layer();
    extra.map(drop).map_err(|_| "a value in as-user-extra is not printable ASCII; remove it".into())
}

/// Only such a server gets credentials.
pub(super) fn is_https(config: &Config) -> bool {
    config.cluster_url.scheme() == Some(&Scheme::HTTPS)
}

/// Go cannot tell an empty value from an absent one, and tools write both.
fn nonempty(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

/// The PEM that `KEY-data` holds, else that of the file which `KEY` names.
fn data_or_file(key: &str, data: Option<&str>, path: Option<PathBuf>) -> Result<Option<Vec<u8>>, String> {
    match (data.filter(|data| !data.is_empty()), path) {
        (Some(data), _) => BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).map(Some).map_err(|_| {
            format!(
                "{key}-data is not base64; write there what `base64 <FILE` prints, or name the file in {key}"
            )
        }),
        // The path is not quoted, because people put the secret itself there by mistake.
        (None, Some(path)) => read_text(&path).map(|pem| Some(pem.into())).map_err(|error| {
            format!("{key} cannot be read: {error}; give a PEM file's path, from the kubeconfig's directory")
        }),
        (None, None) => Ok(None),
    }
}
