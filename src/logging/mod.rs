//! Logs as text or JSON lines, on standard error.

mod stderr;

use std::io;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Deserialize;
use tracing_subscriber::{
    field::MakeExt,
    filter::{LevelFilter, Targets},
    fmt::{self, format::debug_fn, writer::BoxMakeWriter},
    prelude::*,
};

pub(crate) use stderr::{DROPPED, flush_before_exit, flushed};

use crate::util::text;

/// The target of a `log` listener's lines. They are its deliveries, so no level hides them.
pub(crate) const EVENTS: &str = "podbell::listener::log";

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// For a command, whose lines must keep their place among its output.
pub(crate) fn init(format: Format, level: Level) {
    install(format, level, BoxMakeWriter::new(io::stderr));
}

/// For the daemon, which no reader of its log may hold up.
pub(crate) fn init_non_blocking(format: Format, level: Level) {
    install(format, level, BoxMakeWriter::new(|| stderr::NonBlocking));
}

fn install(format: Format, level: Level, writer: BoxMakeWriter) {
    let level = match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Other crates stay silent at every level: they log bodies, URLs and headers.
    let targets = Targets::new().with_target("podbell", level).with_target(EVENTS, LevelFilter::INFO);
    let registry = tracing_subscriber::registry().with(targets);
    let layer = fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    match format {
        Format::Json => registry.with(layer.json().flatten_event(true)).init(),
        Format::Text => {
            // Escaping here, once, keeps every line one line whatever a call site passes.
            let fields = debug_fn(|out, field, value| match field.name() {
                "message" => write!(out, "{}", text::printable(&format!("{value:?}"))),
                name => write!(
                    out,
                    "{}={}",
                    name.trim_start_matches("r#"),
                    unquoted(&text::printable(&format!("{value:?}")))
                ),
            });
            registry.with(layer.fmt_fields(fields.delimited(" "))).init();
        }
    }
}

/// Drops the quotes around a value that is one plain word.
fn unquoted(value: &str) -> &str {
    let bare = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    bare.filter(|bare| !bare.is_empty() && bare.chars().all(|c| c.is_ascii_graphic() && !"\"\\=".contains(c)))
        .unwrap_or(value)
}
