//! An entry in a kubeconfig's `users`.

use std::{
    path::{self, Path},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use kube::config::{AuthInfo, AuthProviderConfig, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::{data_or_file, nonempty};
use crate::{
    k8s::{
        authenticator::{Authenticator, TokenFile},
        credential::{self, Credential},
        plugin::{Plugin, PluginCommand},
    },
    util::transport::tls,
};

/// In client-go's order: `tokenFile`, `token`, a password, `auth-provider`. A certificate goes with any
/// of them, and the plugin runs only if there is nothing else.
pub(super) fn authenticator(
    keys: &AuthInfo,
    dir: &Path,
    cluster: ExecAuthCluster,
) -> Result<Authenticator, String> {
    let certificate = certificate(keys, dir)?;
    let token =
        exposed(&keys.token).map(|token| credential::bearer(token).map_err(|cause| format!("token {cause}")));
    let password = basic(keys);
    if password.is_some() && token.is_some() {
        return Err("token is set as well as username or password; remove one of them".into());
    }
    if let Some(path) = nonempty(&keys.token_file) {
        let file = TokenFile::open(dir.join(path), token.and_then(Result::ok)).map_err(|cause| {
            format!(
                "tokenFile {cause}; give the path of a file with a token, from the kubeconfig's directory"
            )
        })?;
        return Ok(Authenticator::token_file(file, certificate));
    }
    let id_token = keys.auth_provider.as_ref().and_then(|provider| provider.config.get("id-token"));
    let id_token =
        id_token.map(|token| credential::bearer(token).map_err(|cause| format!("id-token {cause}")));
    let authorization = token
        .or(password)
        .or(id_token)
        .transpose()
        .map_err(|cause| format!("{cause}; keep it to one line"))?;
    match &keys.exec {
        Some(exec) if authorization.is_none() && certificate.is_none() => {
            Ok(Authenticator::Plugin(Arc::new(Plugin::new(plugin_command(exec, dir, cluster)?))))
        }
        _ => Ok(Authenticator::Fixed(Credential { authorization, certificate })),
    }
}

/// Whom to impersonate, and an `auth-provider` that has no ready token.
pub(super) fn left_to_kube(keys: &AuthInfo, authenticator: &Authenticator) -> Result<AuthInfo, String> {
    let lacks_token = matches!(authenticator, Authenticator::Fixed(Credential { authorization: None, .. }));
    let auth_provider = keys.auth_provider.clone().filter(|_| lacks_token);
    if let Some(provider) = auth_provider.as_ref().filter(|provider| !is_renewable(provider)) {
        return Err(format!(
            "auth-provider {:?} has no id-token; use a credential plugin, in `exec`",
            provider.name
        ));
    }
    Ok(AuthInfo { auth_provider, ..impersonation(keys) })
}

/// The keys that are no credential.
pub(super) fn impersonation(keys: &AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: nonempty(&keys.impersonate).map(str::to_owned),
        impersonate_uid: nonempty(&keys.impersonate_uid).map(str::to_owned),
        impersonate_groups: keys.impersonate_groups.clone(),
        impersonate_user_extra: keys.impersonate_user_extra.clone(),
        ..AuthInfo::default()
    }
}

/// The form that gcloud used to write. With any other, kube fails or panics.
fn is_renewable(provider: &AuthProviderConfig) -> bool {
    provider.name == "gcp" && ["token-key", "expiry-key"].iter().all(|key| provider.config.contains_key(*key))
}

fn certificate(keys: &AuthInfo, dir: &Path) -> Result<Option<Arc<CertifiedKey>>, String> {
    let file = |path| nonempty(path).map(|path| dir.join(path));
    let data = keys.client_certificate_data.as_deref();
    let Some(chain) = data_or_file("client-certificate", data, file(&keys.client_certificate))? else {
        return Ok(None);
    };
    let key = data_or_file("client-key", exposed(&keys.client_key_data), file(&keys.client_key))?;
    let key = key.ok_or("client-certificate has no key; set client-key or client-key-data")?;
    tls::client_certificate(("client-certificate", &chain), ("client-key", &key)).map(Some)
}

fn basic(keys: &AuthInfo) -> Option<Result<HeaderValue, String>> {
    let (user, password) = (nonempty(&keys.username), exposed(&keys.password));
    user.or(password)?;
    let pair = format!("{}:{}", user.unwrap_or_default(), password.unwrap_or_default());
    Some(credential::authorization("Basic", &BASE64_STANDARD.encode(pair)))
}

fn plugin_command(exec: &ExecConfig, dir: &Path, cluster: ExecAuthCluster) -> Result<PluginCommand, String> {
    let program = nonempty(&exec.command).ok_or("exec.command is not set; name the plugin's program")?;
    let env = exec.env.iter().flatten().map(|entry| {
        let name = entry.get("name").filter(|name| !name.is_empty());
        let name = name.ok_or("an item of exec.env has no name; write it like {name: A, value: b}")?;
        Ok::<_, &str>((name.clone(), entry.get("value").cloned().unwrap_or_default()))
    });
    Ok(PluginCommand {
        // A bare name is for PATH to find.
        program: if program.contains(path::MAIN_SEPARATOR) { dir.join(program) } else { program.into() },
        args: exec.args.clone().unwrap_or_default(),
        env: env.collect::<Result<_, _>>()?,
        api_version: exec.api_version.clone(),
        cluster: exec.provide_cluster_info.then(|| json!(cluster)),
        interactive_mode: exec.interactive_mode.clone().unwrap_or(ExecInteractiveMode::IfAvailable),
        install_hint: nonempty(&exec.install_hint).map(str::to_owned),
    })
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret).filter(|secret| !secret.is_empty())
}
