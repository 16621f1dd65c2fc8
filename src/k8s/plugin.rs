//! Credential plugins, as client-go runs them. kube's runner cannot kill one that hangs, reads its output
//! with no limit, panics on a bad token, and cannot be told that the server has rejected a credential.

use std::{
    io::{self, ErrorKind, IsTerminal},
    process::Stdio,
    sync::Arc,
};

use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    sync::Mutex,
};

use super::{ConnectError, error::PluginError, parse};
use crate::util::{text, workers::Workers, yaml};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(super) struct Plugin {
    exec: ExecConfig,
    /// Locked while the plugin runs, so that a person is asked only once.
    issued: Mutex<Option<Arc<Issued>>>,
    /// Starting a program blocks on the disk.
    starter: Workers,
}

#[derive(Default)]
pub(super) struct Issued {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<Arc<CertifiedKey>>,
    expires: Option<Timestamp>,
}

impl Plugin {
    pub(super) fn new(exec: ExecConfig) -> Self {
        Self { exec, issued: Mutex::new(None), starter: Workers::new(1) }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        json!([self.exec, self.exec.cluster]) == json!([other.exec, other.exec.cluster])
    }

    /// Runs the plugin, unless its last credential is still good. A caller that gives up kills it.
    pub(super) async fn credential(&self) -> Result<Arc<Issued>, ConnectError> {
        let mut issued = self.issued.lock().await;
        issued.take_if(|issued| issued.expires.is_some_and(|then| then < Timestamp::now()));
        if let Some(issued) = &*issued {
            return Ok(issued.clone());
        }
        let fresh = self.run().await.map_err(|cause| {
            // Arguments may be secret, and people put them in `command` by mistake.
            let name = self.exec.command.iter().flat_map(|line| line.split_whitespace()).next();
            ConnectError::Plugin(name.unwrap_or_default().escape_debug().to_string(), cause)
        })?;
        Ok(issued.insert(fresh.into()).clone())
    }

    /// After a 401. Where several requests got one, only the first makes the plugin run again.
    pub(super) async fn forget(&self, rejected: &Arc<Issued>) {
        self.issued.lock().await.take_if(|issued| Arc::ptr_eq(issued, rejected));
    }

    async fn run(&self) -> Result<Issued, PluginError> {
        let shown = |said: &str| text::printable(&text::quote(said)).into_owned();
        let mut command = self.command();
        let mut child = self.starter.run(move |_| command.spawn()).await.map_err(|error| {
            let hint = self.exec.install_hint.as_deref();
            let hint = hint.filter(|hint| !hint.is_empty() && error.kind() == ErrorKind::NotFound);
            PluginError::Start(error, shown(hint.unwrap_or("install it, or correct exec.command")))
        })?;
        let (stdout, stderr) = (read_pipe(child.stdout.take()), read_pipe(child.stderr.take()));
        let (status, stdout, stderr) = tokio::try_join!(child.wait(), stdout, stderr)?;
        if !status.success() {
            let said = Some(shown(&String::from_utf8_lossy(&stderr))).filter(|said| !said.is_empty());
            return Err(PluginError::Failed(status, said.unwrap_or("no credential".into())));
        }
        parse(&stdout)
    }

    fn command(&self) -> Command {
        let (exec, has_terminal) = (&self.exec, io::stdin().is_terminal());
        let interactive = has_terminal && exec.interactive_mode != Some(ExecInteractiveMode::Never);
        let mut spec = json!({"interactive": interactive});
        if let Some(cluster) = &exec.cluster {
            spec["cluster"] = json!(cluster);
        }
        let info = json!({"kind": "ExecCredential", "apiVersion": exec.api_version, "spec": spec});
        let variables =
            exec.env.iter().flatten().filter_map(|entry| {
                Some((entry.get("name")?, entry.get("value").cloned().unwrap_or_default()))
            });
        // Where no person reads it, a plugin's children must not keep our standard error open after we exit.
        let is_watched = has_terminal || io::stderr().is_terminal();
        let mut command = Command::new(exec.command.as_deref().unwrap_or_default());
        command
            .args(exec.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(if is_watched { Stdio::inherit() } else { Stdio::piped() })
            .kill_on_drop(true);
        command
    }
}

/// At the limit it closes the pipe, which ends a plugin that goes on writing.
async fn read_pipe(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

fn parse(output: &[u8]) -> Result<Issued, PluginError> {
    let as_yaml = || yaml::json_documents(&text::decode(output).ok()?).ok()?.into_iter().next();
    let printed: Value = serde_json::from_slice(output).ok().or_else(as_yaml).unwrap_or_default();
    let field = |name: &str| printed["status"][name].as_str().filter(|value| !value.is_empty());
    let certificate = match (field("clientCertificateData"), field("clientKeyData")) {
        (None, None) if field("token").is_none() => return Err(PluginError::Empty),
        (None, None) => None,
        (chain, key) => {
            let [chain, key] = [chain, key].map(|pem| pem.unwrap_or_default().as_bytes());
            Some(parse::pair(chain, key).map_err(|_| PluginError::Certificate)?)
        }
    };
    let authorization = field("token").map(parse::bearer).transpose().map_err(|_| PluginError::Token)?;
    let expires =
        field("expirationTimestamp").map(str::parse).transpose().map_err(|_| PluginError::Expiry)?;
    Ok(Issued { authorization, certificate, expires })
}
