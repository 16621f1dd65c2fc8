//! The configuration file, read into values that cannot be invalid.

mod keys;
mod kind;
mod listener;
mod overrides;
mod scalar;
mod sources;
mod warnings;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use tracing::warn;

pub(crate) use listener::own_listener;
pub(crate) use overrides::Overrides;
pub(crate) use scalar::StateSetting;
pub(crate) use sources::Sources;

use crate::{
    host::HostPaths,
    logging::{Format, Level},
    notifier::ConfiguredListener,
    util::{duration, yaml::Document},
};
use scalar::Span;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Config {
    pub state: StateSetting,
    pub resync_timeout: Duration,
    pub relist_every: Duration,
    pub shutdown_timeout: Duration,
    pub kubernetes_events: bool,
    pub log_format: Format,
    pub log_level: Level,
    pub http: Option<SocketAddr>,
    pub socket: Option<PathBuf>,
    pub host: HostPaths,
    pub listeners: Vec<ConfiguredListener>,
    /// Keys that are accepted but empty, each with its line.
    pub warnings: Vec<String>,
    /// The file has no `listeners`, as when it is cut off.
    lacks_listeners: bool,
}

/// A configuration, with where it came from.
pub(crate) struct Loaded {
    pub config: Config,
    pub path: Option<PathBuf>,
    pub sources: Sources,
    /// They are in `config` already.
    pub overrides: Overrides,
}

/// A key whose value is refused, by its dotted path below whatever is being read.
struct Fault {
    key: String,
    cause: String,
}

/// Resolves paths against the configuration's directory, and remembers what it reads.
struct Files<'a> {
    dir: &'a Path,
    sources: &'a mut Sources,
}

impl Loaded {
    /// With no path, the defaults.
    pub(crate) fn new(path: Option<&Path>) -> Result<Self, String> {
        let mut sources = Sources::default();
        let config = match path {
            Some(path) => Config::load(path, &mut sources)?,
            None => Config { lacks_listeners: false, ..Config::parse("{}", Path::new(""), &mut sources)? },
        };
        Ok(Self { config, path: path.map(Path::to_owned), sources, overrides: Overrides::default() })
    }

    pub(crate) fn with(self, overrides: Overrides) -> Self {
        Self { config: overrides.apply(self.config), overrides, ..self }
    }
}

impl Config {
    /// `sources` learns of every file that was tried, whatever the outcome.
    pub(crate) fn load(path: &Path, sources: &mut Sources) -> Result<Self, String> {
        let dir = path.parent().unwrap_or(Path::new(""));
        sources
            .read(path)
            .and_then(|text| Self::parse(&text, dir, sources))
            .map_err(|cause| format!("{}: {cause}", path.display()))
    }

    pub(crate) fn schema() -> String {
        // The derive offers null as a default, which `match` refuses.
        let no_defaults = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")));
        let generator = SchemaSettings::draft07().with_transform(no_defaults).into_generator();
        format!("{:#}\n", generator.into_root_schema_for::<keys::Root>().as_value())
    }

    /// The keys that differ from `running` and take effect only at a start.
    pub(crate) fn needs_restart(&self, running: &Self) -> Vec<&'static str> {
        let differences = [
            ("stateDir", self.state != running.state),
            ("resync.timeout", self.resync_timeout != running.resync_timeout),
            ("resync.relistEvery", self.relist_every != running.relist_every),
            ("shutdownTimeout", self.shutdown_timeout != running.shutdown_timeout),
            ("kubernetesEvents", self.kubernetes_events != running.kubernetes_events),
            ("log.format", self.log_format != running.log_format),
            ("log.level", self.log_level != running.log_level),
            ("server.http", self.http != running.http),
            ("server.socket", self.socket != running.socket),
            ("host.cgroups", self.host.cgroups != running.host.cgroups),
            ("host.proc", self.host.proc != running.host.proc),
        ];
        differences.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }

    pub(crate) fn log_warnings(&self) {
        warnings::log(&self.warnings);
        self.missing_listeners().inspect(|warning| warn!("{warning}"));
    }

    pub(crate) fn missing_listeners(&self) -> Option<&'static str> {
        self.lacks_listeners.then_some(
            "the configuration has no `listeners`, so podbell only logs; check that the file is whole, or add the key",
        )
    }

    fn parse(text: &str, dir: &Path, sources: &mut Sources) -> Result<Self, String> {
        let document = Document::parse(text)?;
        if document.is_empty() {
            return Err("the file is empty; add your listeners, or write `listeners: []` to have none".into());
        }
        Self::check(document.read()?, &document, &mut Files { dir, sources })
            .map_err(|fault| fault.place(&document))
    }

    fn check(root: keys::Root, document: &Document<'_>, files: &mut Files<'_>) -> Result<Self, Fault> {
        let (resync, log, server) =
            (root.resync.unwrap_or_default(), root.log.unwrap_or_default(), root.server.unwrap_or_default());
        let keys::Host { cgroups, proc } = root.host.unwrap_or_default();
        let host = HostPaths {
            cgroups: files.optional("host.cgroups", cgroups)?,
            proc: files.optional("host.proc", proc)?,
        };
        Ok(Self {
            state: match root.state_dir.unwrap_or_default() {
                StateSetting::At(path) => StateSetting::At(files.path("stateDir", &path)?),
                other => other,
            },
            resync_timeout: at_least("resync.timeout", resync.timeout, Duration::from_millis(1))?
                .unwrap_or(Duration::from_secs(60)),
            relist_every: at_least("resync.relistEvery", resync.relist_every, Duration::from_secs(1))?
                .unwrap_or(Duration::from_secs(1800)),
            shutdown_timeout: root.shutdown_timeout.map_or(Duration::from_secs(10), |span| span.0),
            kubernetes_events: root.kubernetes_events == Some(true),
            log_format: log.format.unwrap_or_default(),
            log_level: log.level.unwrap_or_default(),
            http: server.http.map(|address| address.0),
            socket: files.optional("server.socket", server.socket)?,
            lacks_listeners: root.listeners.is_none(),
            listeners: match root.listeners {
                Some(listeners) => listener::check_all(listeners, files)?,
                None => vec![listener::default_log()],
            },
            host,
            warnings: warnings::find(document),
        })
    }
}

impl Fault {
    fn new(key: &str, cause: impl Into<String>) -> Self {
        Self { key: key.to_owned(), cause: cause.into() }
    }

    fn below(self, parent: &str) -> Self {
        Self { key: format!("{parent}.{}", self.key), ..self }
    }

    fn place(self, document: &Document<'_>) -> String {
        document.fault(&self.key, &self.cause)
    }
}

impl Files<'_> {
    fn path(&self, key: &str, path: &Path) -> Result<PathBuf, Fault> {
        if path.as_os_str().is_empty() {
            Err(Fault::new(key, "the path is empty; give one, or remove the key"))
        } else {
            Ok(self.dir.join(path))
        }
    }

    fn optional(&self, key: &str, path: Option<PathBuf>) -> Result<Option<PathBuf>, Fault> {
        path.map(|path| self.path(key, &path)).transpose()
    }
}

fn at_least(key: &str, span: Option<Span>, least: Duration) -> Result<Option<Duration>, Fault> {
    match span {
        Some(Span(span)) if span < least => Err(Fault::new(
            key,
            format!("must be at least {}; remove the key for its default", duration::show(least)),
        )),
        _ => Ok(span.map(|span| span.0)),
    }
}

#[cfg(test)]
mod tests;
