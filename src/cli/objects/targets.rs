//! The arguments that `wait` and `status` share: which objects, in which cluster.

use std::path::PathBuf;

use clap::{Arg, Args, builder::BoolishValueParser};

use crate::{
    cli::{cluster::ClusterArgs, output::exit::Exit},
    k8s::Cluster,
    model::Selector,
    objects::{
        api::Api,
        error::InputError,
        manifest::{self, Manifest},
        target::{self, Filters, Selection, Target, TypeName, is_pod},
    },
    util::blocking,
};

#[derive(Args)]
#[command(next_help_heading = "Targets")]
pub(super) struct Targets {
    /// TYPE/NAME..., TYPE NAME..., or a type or category for all that the selectors match
    #[arg(value_name = "TARGETS", value_parser = expand)]
    words: Vec<String>,
    /// The objects in a YAML or JSON file, or in a directory of them; - is standard input
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["words", "field_selector", "workloads"])]
    filename: Vec<PathBuf>,
    /// Read the subdirectories of -f too [default: as in kubectl, true for wait and false for status]
    #[arg(short = 'R', long, switch = ())]
    pub(super) recursive: Option<bool>,
    /// Every object of the types, as without a selector
    #[arg(long, switch = ())]
    all: Option<bool>,
    /// A label selector, such as app=web
    #[arg(short = 'l', long, value_parser = expand)]
    selector: Option<String>,
    /// A field selector, such as status.phase=Running
    #[arg(long, value_name = "SELECTOR", value_parser = expand)]
    field_selector: Option<String>,
    /// The namespace [default: the context's, or the pod's own]
    #[arg(short, long, value_parser = dns_name)]
    namespace: Option<String>,
    /// Select in all namespaces, whatever -n says
    #[arg(short = 'A', long, switch = ())]
    all_namespaces: Option<bool>,
    /// Only the pods on this node
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    pub(super) node: Option<String>,
    /// Leave out DaemonSet, static and finished pods
    #[arg(long)]
    workloads: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// A flag that, like kubectl's, may also be written `--all=true` or `-R=false`.
trait Switch {
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        let optional = self.num_args(0..=1).require_equals(true).default_missing_value("true");
        optional.value_name("BOOL").value_parser(BoolishValueParser::new()).hide_possible_values(true)
    }
}

impl Targets {
    /// Read on another thread, so that a stalled pipe does not keep a timeout or a signal from being heard.
    pub(super) async fn manifests(&self) -> Result<Vec<Manifest>, Exit> {
        let (paths, recursive) = (self.filename.clone(), self.recursive == Some(true));
        let mut manifests = blocking(move || manifest::read(&paths, recursive)).await?;
        if let Some(selector) = self.selector.as_ref().filter(|_| !self.filename.is_empty()) {
            let selector = Selector::parse(selector).map_err(Exit::usage)?;
            manifests.retain(|manifest| manifest.has_labels(&selector));
        }
        Ok(manifests)
    }

    /// Checks the arguments and reads the files and credentials. It sends nothing yet.
    /// `--node` must narrow the targets, unless the caller has `other_use` for it.
    pub(super) async fn load(&self, other_use: bool) -> Result<(Api, Vec<Target>), Exit> {
        let mut targets = self.typed(other_use)?;
        let manifests = self.manifests().await?;
        let cluster = Cluster::load(self.cluster.clone().into()).await.map_err(Exit::usage)?;
        let api = Api::connect(cluster).await.map_err(Exit::usage)?;
        let (flag, fallback) = (self.namespace.as_deref(), &api.default_namespace());
        if self.all_namespaces != Some(true) {
            targets.iter_mut().for_each(|target| target.namespace = Some(flag.unwrap_or(fallback).into()));
        }
        for manifest in manifests {
            targets.push(manifest.target(flag, fallback)?);
        }
        Ok((api, targets))
    }

    /// The targets on the command line, in all namespaces.
    fn typed(&self, other_use: bool) -> Result<Vec<Target>, Exit> {
        let mut named = target::parse(&self.words)?;
        if named.is_empty() && self.filename.is_empty() {
            if self.node.is_none() && !self.workloads {
                return Err(Exit::usage("no targets; give TYPE/NAME, TYPE with -l or --all, or -f FILE"));
            }
            named.push(("pods", None));
        }
        let selects_pods =
            !named.is_empty() && named.iter().all(|(kind, name)| is_pod(kind) && name.is_none());
        if !selects_pods && (self.workloads || (self.node.is_some() && !other_use)) {
            return Err(Exit::usage(
                "--node and --workloads select pods; give the target `pods`, with no name",
            ));
        }
        let targets = named.into_iter().map(|(kind, name)| {
            let selection = match name {
                Some(name) if self.selector.is_some() || self.field_selector.is_some() => {
                    return Err(Exit::usage(format!(
                        "{kind}/{name} is named and also selected; leave out one"
                    )));
                }
                Some(name) => Selection::Named(name.into()),
                None => Selection::Matching(Filters {
                    labels: self.selector.clone(),
                    fields: self.field_selector.clone(),
                    node: self.node.clone().filter(|_| is_pod(kind)),
                    workloads: self.workloads,
                }),
            };
            Ok(Target::new(TypeName::Typed(kind.into()), None, selection)?)
        });
        targets.collect()
    }
}

pub(super) fn dns_name(text: &str) -> Result<String, InputError> {
    let name = expand(text)?;
    target::check_dns_name(&name).map(|()| name)
}

/// Replaces `$(NAME)` from the environment. Kubernetes does that in a container's command, but not in
/// a lifecycle hook, where the leftover would match nothing and so count as gone.
fn expand(mut text: &str) -> Result<String, InputError> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("$(")
        && let Some((name, after)) = rest.split_once(')')
    {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        expanded += before;
        expanded += &value.ok_or_else(|| InputError::Unset(name.into()))?;
        text = after;
    }
    Ok(expanded + text)
}
