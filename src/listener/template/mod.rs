//! minijinja templates over a notification.

mod error;
mod escape;
mod helpers;
mod leave_out;
mod limits;
mod path;
mod printing;
mod program;
mod variables;

use std::{io, sync::Arc};

use minijinja::{
    Environment, ErrorKind, UndefinedBehavior,
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};
use tokio_util::sync::CancellationToken;

pub(crate) use error::TemplateError;
pub(crate) use leave_out::LeftOut;
pub(crate) use path::PathTemplate;

use crate::{
    model::Notification,
    util::{
        jinja::{self, Depth, MAX_DEPTH},
        text,
    },
};
use error::invalid;
use limits::MAX_OUTPUT;
use program::{Program, Take};
use variables::{NAMES, sample, variables};

#[derive(Clone, Debug)]
pub(crate) struct Template {
    environment: Arc<Environment<'static>>,
    program: Arc<Program>,
    per_event: bool,
    reads_pods: bool,
}

impl Template {
    /// Compiles `source`, and tries it on a sample pod to find what can never work.
    pub(crate) fn new(source: String, per_event: bool) -> Result<Self, TemplateError> {
        let reads_pods = check_tokens(&source)?;
        let program = Program::compile(escape::hide(&source).into()).map_err(TemplateError::Failed)?.into();
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_debug(true);
        environment.add_function("hostport", helpers::hostport);
        environment.add_function("port", helpers::port);
        environment.add_function(limits::CHECKPOINT, limits::checkpoint);
        printing::add_to(&mut environment);
        let template = Self { environment: environment.into(), program, per_event, reads_pods };
        // A failure that may be the sample's own, such as a label that it lacks, is let pass.
        if let Err(TemplateError::Failed(error)) = template.write(&sample(), &<_>::default(), &mut io::sink())
        {
            use ErrorKind::*;
            if jinja::is_limit(&error)
                || matches!(error.kind(), UnknownFilter | UnknownFunction | UnknownTest)
            {
                return Err(TemplateError::Failed(error));
            } else if error.kind() == UndefinedError {
                template.check_variables(&source)?;
            }
        }
        Ok(template)
    }

    /// Refuses a variable that cannot exist.
    fn check_variables(&self, source: &str) -> Result<(), TemplateError> {
        let known: Vec<&str> = NAMES.into_iter().chain(self.per_event.then_some("event")).collect();
        let mut used = self
            .environment
            .template_from_str(source)
            .map_err(TemplateError::Failed)?
            .undeclared_variables(false);
        used.retain(|name| !known.contains(&name.as_str()) && !source.contains(&format!("set {name}")));
        self.environment.globals().for_each(|(global, _)| _ = used.remove(global));
        let Some(name) = used.into_iter().min() else { return Ok(()) };
        let remedy = match text::nearest(&name, known.iter().copied()) {
            _ if name == "event" => "it exists only where perEvent is true; loop over `events`".to_owned(),
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("use one of {}", known.join(", ")),
        };
        invalid(format!("the template uses `{name}`, which is undefined; {remedy}"))
    }

    /// It may be true of a template that does not. minijinja's own analysis misses some that do.
    pub(crate) fn reads_pods(&self) -> bool {
        self.reads_pods
    }

    /// Blocks until it is done or `abandoned`.
    pub(super) fn render(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<String, TemplateError> {
        let mut output = Vec::new();
        self.write(notification, abandoned, &mut output)?;
        Ok(String::from_utf8(output).map_err(io::Error::other)?)
    }

    fn write(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        output: &mut dyn io::Write,
    ) -> Result<(), TemplateError> {
        let mut length = 0;
        self.for_each_piece(notification, abandoned, &mut |piece| {
            let text = escape::escaped(piece);
            length += text.len();
            if length > MAX_OUTPUT {
                let cause = format!("its output is over the limit of {} MiB", MAX_OUTPUT >> 20);
                return Err(TemplateError::Failed(limits::over(cause)));
            }
            Ok(output.write_all(text.as_bytes())?)
        })
    }

    fn for_each_piece(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        take: Take<'_>,
    ) -> Result<(), TemplateError> {
        // The clone shares the filters.
        let mut environment = Environment::clone(&self.environment);
        environment.set_fuel(Some(limits::fuel(notification.pods.len().max(notification.events.len()))));
        self.program.run(&environment, variables(notification, self.per_event), abandoned, take)
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        (&self.program, self.per_event) == (&other.program, other.per_event)
    }
}

/// Returns whether they may read `pods`. The parser stops at the same bad token, and reports it.
fn check_tokens(source: &str) -> Result<bool, TemplateError> {
    let (mut depth, mut reads_pods, mut is_keyword) = (Depth::default(), false, false);
    for (token, span) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok) {
        let refuse =
            |cause: &str| invalid(format!("the template fails at its line {}: {cause}", span.start_line));
        if depth.is_exceeded_by(&token) {
            return refuse(&format!(
                "over {MAX_DEPTH} operators or branches are chained; use a list, a map or several `set`s"
            ));
        }
        if is_keyword && matches!(token, Token::Ident("autoescape")) {
            return refuse(
                "`autoescape` cannot change how values are escaped; remove it, and pass a value through `safe`, \
                 `tojson` or, for HTML, `escape`",
            );
        }
        reads_pods |= matches!(token, Token::Ident("pods" | "debug"));
        is_keyword = matches!(token, Token::BlockStart);
    }
    Ok(reads_pods)
}

#[cfg(test)]
mod tests;
