//! Where the server's address and the credentials come from: kubeconfigs, or the service account.

use std::{
    env,
    path::{Path, PathBuf},
};

use kube::{Config, config::Kubeconfig};
use reqwest::Url;

use super::{
    ConnectError,
    credentials::{Credentials, read_text},
    error::describe_kubeconfig,
    proxy,
};
use crate::util::transport::Proxy;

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
    pub config: Config,
    pub server: Url,
    pub credentials: Credentials,
    pub proxy: Option<Proxy>,
    /// `None` for a service account.
    pub context: Option<String>,
}

impl ClusterOptions {
    /// The first source that is named is final: falling back from a broken one, as `Config::infer` does,
    /// could reach the wrong cluster. It blocks on the disk, and runs no plugin.
    pub(super) fn read(&self) -> Result<ClientSettings, ConnectError> {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let mut merged = match (&self.kubeconfig, variable("KUBECONFIG")) {
            (Some(path), _) => merge([path.clone()], path.display())?,
            (None, Some(list)) => merge(env::split_paths(&list), "that KUBECONFIG names")?,
            (None, None) if self.context.is_none() && variable("KUBERNETES_SERVICE_HOST").is_some() => {
                // It ignores the proxy variables, which a pod often has only for its hooks.
                return self.settings(Config::incluster()?);
            }
            (None, None) => merge(env::home_dir().map(|home| home.join(".kube/config")), "~/.kube/config")?,
        };
        merged.current_context = self.context.clone().or(merged.current_context);
        let (context, proxy_url) = (merged.current_context.clone(), proxy_url(&merged));
        let settings = self.settings(Config::try_from(merged)?)?;
        Ok(ClientSettings { proxy: proxy::select(proxy_url, &settings.server)?, context, ..settings })
    }

    fn settings(&self, mut config: Config) -> Result<ClientSettings, ConnectError> {
        let server = Url::parse(&config.cluster_url.to_string()).ok();
        let server = server.filter(|url| matches!(url.scheme(), "http" | "https"));
        let server = server.ok_or(ConnectError::Server)?;
        let is_https = server.scheme() == "https";
        match &config.root_cert {
            Some(_) if is_https && config.accept_invalid_certs => return Err(ConnectError::IgnoredCa),
            Some(roots) if roots.is_empty() => return Err(ConnectError::EmptyCa),
            _ => {}
        }
        // As in kubectl, `--as` replaces the kubeconfig's `as`, and leaves its `as-groups` and the like.
        let keys = &mut config.auth_info;
        keys.impersonate = self.impersonate.clone().or(keys.impersonate.take());
        // The server would answer 500, which looks transient.
        let lacks_user = keys.impersonate.is_none()
            && (keys.impersonate_uid.is_some()
                || keys.impersonate_groups.iter().any(|groups| !groups.is_empty())
                || keys.impersonate_user_extra.iter().any(|extra| !extra.is_empty()));
        if lacks_user {
            return Err(ConnectError::Impersonation);
        }
        let credentials = Credentials::split_off(keys, is_https)?;
        Ok(ClientSettings { config, server, credentials, proxy: None, context: None })
    }
}

/// Like kubectl, and unlike `Kubeconfig::from_env`, it skips the files that do not exist.
fn merge(paths: impl IntoIterator<Item = PathBuf>, name: impl ToString) -> Result<Kubeconfig, ConnectError> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.into_iter().filter(|path| path.try_exists().unwrap_or(true)) {
        let unusable = |cause| ConnectError::File { path: path.clone(), cause };
        let text = read_text(&path).map_err(|error| unusable(error.to_string()))?;
        let file = Kubeconfig::from_yaml(&text).map_err(|error| unusable(describe_kubeconfig(&error)))?;
        let file = normalized(file, path.parent().unwrap_or(&path));
        merged = Some(merged.unwrap_or_default().merge(file)?);
    }
    merged.ok_or_else(|| ConnectError::NoFile(name.to_string()))
}

/// As Go reads a file: an empty value is an absent one (kubectl itself writes `current-context: ""`),
/// base64 may be wrapped, and a path starts from `dir`.
fn normalized(mut file: Kubeconfig, dir: &Path) -> Kubeconfig {
    let (mut texts, mut paths) = (vec![&mut file.current_context, &mut file.kind], Vec::new());
    texts.extend(
        file.contexts.iter_mut().flat_map(|entry| &mut entry.context).map(|keys| &mut keys.namespace),
    );
    for keys in file.clusters.iter_mut().flat_map(|entry| &mut entry.cluster) {
        keys.certificate_authority_data.iter_mut().for_each(|data| data.retain(|c| !c.is_whitespace()));
        texts.extend([&mut keys.certificate_authority_data, &mut keys.tls_server_name, &mut keys.proxy_url]);
        paths.push(&mut keys.certificate_authority);
    }
    for keys in file.auth_infos.iter_mut().flat_map(|entry| &mut entry.auth_info) {
        texts.extend([&mut keys.username, &mut keys.impersonate, &mut keys.impersonate_uid]);
        paths.extend([&mut keys.token_file, &mut keys.client_certificate, &mut keys.client_key]);
        // A bare name is for PATH to find.
        let command = keys.exec.as_mut().map(|exec| &mut exec.command);
        paths.extend(command.filter(|command| command.iter().any(|name| name.contains('/'))));
    }
    for text in texts {
        text.take_if(|text| text.is_empty());
    }
    for path in paths {
        *path = path.take().filter(|path| !path.is_empty()).map(|path| dir.join(path).display().to_string());
    }
    file
}

/// The key alone. `Config::proxy_url` may have come from a variable, and then `NO_PROXY` applies.
fn proxy_url(file: &Kubeconfig) -> Option<String> {
    let context = file.contexts.iter().find(|entry| Some(&entry.name) == file.current_context.as_ref())?;
    let cluster = &context.context.as_ref()?.cluster;
    file.clusters.iter().find(|entry| &entry.name == cluster)?.cluster.as_ref()?.proxy_url.clone()
}
