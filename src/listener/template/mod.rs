//! minijinja templates over a notification.

mod escape;
mod helpers;
mod leave_out;
mod path;
mod printing;
mod source;
mod variables;

use std::{io, sync::Arc};

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, syntax::SyntaxConfig};
use tokio_util::sync::CancellationToken;

pub(crate) use leave_out::LeftOut;
pub(crate) use path::PathTemplate;

use crate::{
    model::Notification,
    util::{
        jinja::limits::{self, LimitedOutput},
        text,
    },
};
use escape::Escaping;
use source::Source;
use variables::{NAMES, sample, variables};

const NAME: &str = "template";

#[derive(Clone, Debug)]
pub(crate) struct Template {
    environment: Arc<Environment<'static>>,
    source: Source,
    per_event: bool,
    /// False for a path, which has an encoding of its own.
    escapes: bool,
}

impl Template {
    /// Compiles `source`, and tries it on a sample pod to find what can never work.
    pub(crate) fn new(source: String, per_event: bool) -> Result<Self, String> {
        Self::compile(Source::new(&escape::hide(&source))?.for_escaping()?, per_event, true)
    }

    fn compile(source: Source, per_event: bool, escapes: bool) -> Result<Self, String> {
        let mut environment = if escapes { printing::escaping() } else { path::environment() };
        let explain = |error: Error| explain(&error, &source.text);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_debug(true);
        environment.add_function("hostport", helpers::hostport);
        environment.add_function("port", helpers::port);
        environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().map_err(explain)?);
        environment.add_template_owned(NAME, source.text.to_string()).map_err(explain)?;
        let template = Self { environment: Arc::new(environment), source, per_event, escapes };
        template.try_on_sample().map(|()| template)
    }

    /// A failure that may be the sample's own, such as a label that it lacks, is let pass.
    fn try_on_sample(&self) -> Result<(), String> {
        let Err(error) = self.write(&sample(), &CancellationToken::new(), &mut io::sink()) else {
            return Ok(());
        };
        let explained = explain(&error, &self.source.text);
        match error.kind() {
            ErrorKind::UnknownFilter | ErrorKind::UnknownFunction | ErrorKind::UnknownTest => Err(explained),
            ErrorKind::UndefinedError => self.unknown_variable().map_or(Ok(()), Err),
            _ if limits::exceeded(&error) => Err(explained),
            _ => Ok(()),
        }
    }

    /// The error for a variable that cannot exist, if the template uses one.
    fn unknown_variable(&self) -> Option<String> {
        let known: Vec<&str> = NAMES.into_iter().chain(self.per_event.then_some("event")).collect();
        let exists = |name: &str| {
            known.contains(&name)
                || name == source::CHECKPOINT
                || self.environment.globals().any(|(global, _)| global == name)
        };
        let used = self.environment.get_template(NAME).ok()?.undeclared_variables(false);
        let name = used.into_iter().filter(|name| !exists(name)).min()?;
        let remedy = match text::nearest(&name, known.iter().copied()) {
            _ if self.source.text.contains(&format!("set {name}")) => return None,
            _ if name == "event" => "it exists only where perEvent is true; loop over `events`".to_owned(),
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("use one of {}", known.join(", ")),
        };
        Some(format!("the template uses `{name}`, which is undefined; {remedy}"))
    }

    pub(crate) fn reads_pods(&self) -> bool {
        self.source.reads_pods
    }

    /// Blocks until it is done or `abandoned`.
    pub(super) fn render(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<String, String> {
        let mut output = Vec::new();
        self.render_to(notification, abandoned, &mut output)?;
        String::from_utf8(output).map_err(|error| error.to_string())
    }

    fn render_to(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        output: &mut dyn io::Write,
    ) -> Result<(), String> {
        self.write(notification, abandoned, output).map_err(|error| explain(&error, &self.source.text))
    }

    fn write(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        output: &mut dyn io::Write,
    ) -> Result<(), Error> {
        let mut output = LimitedOutput::new(output);
        let outcome = self.run(notification, abandoned, |compiled, variables| {
            compiled.render_captured_to(variables, Escaping(&mut output)).map(drop)
        });
        output.check().and(outcome)
    }

    /// Calls `render` with the compiled template, given fuel for `notification`, and its variables.
    fn run<T>(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        render: impl FnOnce(minijinja::Template<'_, '_>, Value) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // The clone shares the compiled template and the filters.
        let mut environment = Environment::clone(&self.environment);
        environment.set_fuel(Some(limits::fuel(notification.pods.len().max(notification.events.len()))));
        render(environment.get_template(NAME)?, variables(notification, self, abandoned))
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        (&self.source.text, self.per_event) == (&other.source.text, other.per_event)
    }
}

fn explain(error: &Error, source: &str) -> String {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, detail) => {
            detail.unwrap_or("it takes too many steps or too much memory").to_owned()
        }
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let line = error.line().map(|line| format!(" at its line {line}")).unwrap_or_default();
    let spot = error.range().and_then(|range| source.get(range));
    let spot = spot.filter(|spot| !spot.is_empty() && spot.len() <= 80 && !spot.contains(source::CHECKPOINT));
    let remedy = match error.kind() {
        ErrorKind::UndefinedError => {
            "check the spelling, or allow for its absence with `is defined` or `| default(…)`"
        }
        _ if limits::exceeded(error) => "make it do less",
        _ => "correct the template",
    };
    format!(
        "the template fails{line}{}: {cause}; {remedy}",
        spot.map(|spot| format!(" on `{spot}`")).unwrap_or_default()
    )
}

#[cfg(test)]
mod escape_tests;
#[cfg(test)]
mod leave_out_tests;
#[cfg(test)]
mod tests;
