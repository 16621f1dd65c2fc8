//! Finding, parsing and merging kubeconfig files.

use std::{
    env,
    ffi::OsStr,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use kube::config::{AuthInfo, Kubeconfig, KubeconfigError};

use super::{ClientSettings, cluster, is_https, nonempty, user};
use crate::{
    k8s::{ConnectError, credential::read_text},
    util::yaml,
};

const FIX_FILE: &str = "correct it, or name another with --kubeconfig";

/// The first file to set a name, or `current-context`, wins. Its entry is taken whole.
pub(super) struct Kubeconfigs {
    /// What to call them in a message.
    origin: String,
    files: Vec<File>,
}

struct File {
    path: PathBuf,
    content: Kubeconfig,
}

impl Kubeconfigs {
    pub(super) fn named(path: &Path) -> Result<Self, ConnectError> {
        Self::read(origin(path), [path.into()], &format!("it does not exist; {FIX_FILE}"))
    }

    pub(super) fn listed(list: &OsStr) -> Result<Self, ConnectError> {
        let if_absent = format!("no file in the list exists; {FIX_FILE}");
        Self::read("the kubeconfig that KUBECONFIG names".into(), env::split_paths(list), &if_absent)
    }

    pub(super) fn at_home() -> Result<Self, ConnectError> {
        let path = env::home_dir().map(|home| home.join(".kube/config"));
        let if_absent =
            "it does not exist; pass --kubeconfig, set KUBECONFIG, or run in a pod with no --context";
        Self::read("~/.kube/config".into(), path, if_absent)
    }

    fn read(
        origin: String,
        paths: impl IntoIterator<Item = PathBuf>,
        if_absent: &str,
    ) -> Result<Self, ConnectError> {
        let files: Vec<File> = paths.into_iter().filter_map(File::read).collect::<Result<_, _>>()?;
        if files.is_empty() { Err(ConnectError::new(origin, if_absent)) } else { Ok(Self { origin, files }) }
    }

    /// The settings of the context `name`, else of the current one.
    pub(super) fn select(&self, name: Option<&str>) -> Result<ClientSettings, ConnectError> {
        let missing = |cause: String| ConnectError::new(&self.origin, cause);
        let current = self.files.iter().find_map(|file| nonempty(&file.content.current_context));
        let name = name.or(current).ok_or_else(|| {
            missing("current-context is not set; pass --context, or run `kubectl config use-context`".into())
        })?;
        let (_, context) =
            self.find(|file| file.contexts.iter().find(|entry| entry.name == name)).ok_or_else(|| {
                missing(format!(
                    "contexts has no {name:?}; `kubectl config get-contexts` lists those to choose from"
                ))
            })?;
        let context = context.context.clone().unwrap_or_default();

        let (file, entry) = self
            .find(|file| file.clusters.iter().find(|entry| entry.name == context.cluster))
            .ok_or_else(|| {
                let cluster = &context.cluster;
                missing(format!(
                    "clusters has no {cluster:?}; add it, or correct the cluster of context {name:?}"
                ))
            })?;
        let server = cluster::read(&entry.cluster.clone().unwrap_or_default(), file.dir())
            .map_err(|cause| file.error(format!("cluster {:?}: {cause}", entry.name)))?;
        let mut config = server.config;
        config.default_namespace = nonempty(&context.namespace).unwrap_or("default").to_owned();

        // As in client-go, a user who is not there is anonymous.
        let name_of_user = context.user.unwrap_or_default();
        let (file, keys) =
            match self.find(|file| file.auth_infos.iter().find(|entry| entry.name == name_of_user)) {
                Some((file, entry)) => (file, entry.auth_info.clone().unwrap_or_default()),
                None => (file, AuthInfo::default()),
            };
        // As in client-go, no file is read and no plugin runs for a server that anyone can listen in on.
        let keys = if is_https(&config) { keys } else { user::impersonation(&keys) };
        let in_user = |cause| file.error(format!("user {name_of_user:?}: {cause}"));
        let authenticator = user::authenticator(&keys, file.dir(), server.for_plugin).map_err(in_user)?;
        config.auth_info = user::left_to_kube(&keys, &authenticator).map_err(in_user)?;
        Ok(ClientSettings { config, proxy: server.proxy, authenticator, context: Some(name.to_owned()) })
    }

    fn find<T>(&self, entry: impl Fn(&Kubeconfig) -> Option<&T>) -> Option<(&File, &T)> {
        self.files.iter().find_map(|file| Some((file, entry(&file.content)?)))
    }
}

impl File {
    /// `None` if there is no such file.
    fn read(path: PathBuf) -> Option<Result<Self, ConnectError>> {
        let content = match read_text(&path) {
            Ok(text) => Kubeconfig::from_yaml(&text).map_err(|error| describe(&error, &text)),
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => Err(error.to_string()),
        };
        Some(match content {
            Ok(content) => Ok(Self { path, content }),
            Err(cause) => Err(ConnectError::new(origin(&path), format!("{cause}; {FIX_FILE}"))),
        })
    }

    /// What the relative paths in it start from.
    fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn error(&self, cause: String) -> ConnectError {
        ConnectError::new(origin(&self.path), cause)
    }
}

fn origin(path: &Path) -> String {
    format!("the kubeconfig {}", path.display())
}

/// The parser's own message quotes the lines around the error, and so may quote a secret.
fn describe(error: &KubeconfigError, text: &str) -> String {
    let KubeconfigError::Parse(parse) = error else { return error.to_string() };
    let line = parse.location().map_or("it".into(), |place| format!("line {}", place.line()));
    let mut documents = yaml::json_documents(text).into_iter().flatten();
    match documents.find_map(|document| serde_path_to_error::deserialize::<_, Kubeconfig>(document).err()) {
        Some(error) if error.path().iter().len() == 0 => {
            format!("{line} is not a map of a kubeconfig's keys")
        }
        Some(error) => format!("{line} does not parse: {} has the wrong type, or lacks a key", error.path()),
        None => format!("{line} does not parse: it is not YAML, or it repeats a key"),
    }
}
