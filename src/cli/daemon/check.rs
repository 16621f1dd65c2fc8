//! `podbell check`.

use std::path::{Path, PathBuf};

use super::lint;
use crate::{
    cli::output::exit::{Exit, print},
    config::{Loaded, Warning},
    util::text,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub(crate) fn check(args: &Args) -> Result<(), Exit> {
    let config = Loaded::new(Some(&args.config)).map_err(Exit::usage)?.config;
    let mut report = String::new();
    for listener in &config.listeners {
        report += &format!("listener {}: {}\n", listener.settings.name, listener.kind.name());
        for warning in lint::warnings(listener, args.config.parent().unwrap_or(Path::new(""))) {
            report += &format!("  warning: {}\n", text::printable(&warning));
        }
    }
    for Warning { cause, .. } in &config.warnings {
        report += &format!("warning: {}\n", text::printable(&cause.to_string()));
    }
    print(&(report + "the configuration is valid\n"))
}
