//! `podbell check`.

use std::path::PathBuf;

use super::{Exit, exit::print};
use crate::{config::Loaded, listener::Kind, text};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub(super) fn check(args: &Args) -> Result<(), Exit> {
    let listeners = Loaded::new(Some(&args.config)).map_err(Exit::usage)?.config.listeners;
    let mut report = String::new();
    for listener in &listeners {
        report += &format!("listener {}: {}\n", listener.spec.name, listener.kind.name());
        let template = match &listener.kind {
            Kind::File(file) => file.template.as_ref(),
            Kind::Webhook(webhook) => webhook.template.as_ref(),
            Kind::Log | Kind::Exec(_) => None,
        };
        if let Some(doubt) = template.and_then(|template| template.doubt()) {
            report += &format!(
                "  warning: on a running pod with no labels or annotations, {}\n",
                text::printable(&doubt)
            );
        }
    }
    print(&(report + "the configuration is valid\n"))
}
