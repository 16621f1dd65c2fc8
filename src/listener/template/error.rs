//! Why a template is refused, or a render fails.

use std::io;

use minijinja::{Error, ErrorKind};

use crate::util::jinja;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TemplateError {
    #[error("the template fails{}: {}; {}", place(.0), jinja::cause(.0), remedy(.0))]
    Failed(Error),
    /// It can work on no pod, or makes no valid path. The text has the remedy.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Output(#[from] io::Error),
}

pub(super) fn invalid<T>(message: impl Into<String>) -> Result<T, TemplateError> {
    Err(TemplateError::Invalid(message.into()))
}

fn place(error: &Error) -> String {
    let line = error.line().map(|line| format!(" at its line {line}")).unwrap_or_default();
    match error.range().and_then(|range| error.template_source()?.get(range)) {
        Some(spot) if (1..=80).contains(&spot.len()) => format!("{line} on `{spot}`"),
        _ => line,
    }
}

fn remedy(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::UndefinedError => {
            "check the spelling, or allow for its absence with `is defined` or `| default(…)`"
        }
        _ if jinja::is_limit(error) => "make it do less",
        _ => "correct the template",
    }
}
