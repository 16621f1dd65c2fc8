//! `match.when`: a minijinja expression over a pod.

mod cut;
mod operations;
mod rewrite;
mod shape;

use std::sync::Arc;

use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value, context,
    machinery::{ast::Expr, parse_expr, tokenize},
    syntax::SyntaxConfig,
    value::Serde,
};
use serde::{Deserialize, Deserializer, de};

use super::Pod;
use crate::util::{
    jinja::{
        depth::{Depth, MAX_DEPTH},
        limits,
    },
    scalar::Text,
    text,
};
use rewrite::Rewriter;

const EXAMPLE: &str = "write it like \"pod.labels.tier == 'web' and pod.requests.cpu > 1\"";
const NAME: &str = "when";
/// It runs on the runtime's thread, for each change to a pod. This is about a millisecond, and enough to
/// go over the largest record many times.
const FUEL: u64 = 50_000;

#[derive(Clone, Debug)]
pub(crate) struct When {
    expression: Arc<str>,
    environment: Arc<Environment<'static>>,
}

impl When {
    pub(crate) fn new(expression: &str) -> Result<Self, String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_fuel(Some(FUEL));
        limits::guard_printing(&mut environment);
        operations::add_to(&mut environment);
        let rewritten = Rewriter(&environment).rewrite(&parse(expression)?)?.source;
        // A compiled expression would borrow its environment; a template can live in it.
        let template = format!("{{% if {rewritten} %}}true{{% endif %}}");
        environment.add_template_owned(NAME, template).map_err(|error| explain(&error))?;
        Ok(Self { expression: expression.into(), environment: environment.into() })
    }

    pub(crate) fn holds(&self, pod: &Pod, node: &str) -> Result<bool, String> {
        let (mut record, needs) = (Value::from(Serde(pod)), cut::Needs::default());
        if pod.cut.is_some() {
            let (labels, annotations) = (needs.map(pod.all_labels()), needs.map(pod.all_annotations()));
            record = context! { labels, annotations, ..record };
        }
        let variables = context! { pod => record, node };
        let output = self.environment.get_template(NAME).and_then(|template| template.render(variables));
        match needs.unmet() {
            Some(cause) => Err(cause),
            None => output.map(|output| !output.is_empty()).map_err(|error| explain(&error)),
        }
    }
}

fn parse(expression: &str) -> Result<Expr<'_>, String> {
    let mut tokens = tokenize(expression, true, SyntaxConfig::default()).map_while(Result::ok);
    let mut depth = Depth::default();
    if tokens.any(|(token, _)| depth.after(&token, false) > MAX_DEPTH) {
        return Err(format!("over {MAX_DEPTH} operators are chained; use `in` with a list"));
    }
    if expression.trim_start().starts_with("{{") {
        return Err(format!("it is an expression, not a template, so leave out the braces; {EXAMPLE}"));
    }
    parse_expr(expression).map_err(|error| {
        let rest =
            error.range().and_then(|range| expression.get(range.start..)).filter(|rest| !rest.is_empty());
        let place = rest.map(|rest| format!(" at {:?}", rest.chars().take(20).collect::<String>()));
        format!("it does not compile{}: {}; {EXAMPLE}", place.unwrap_or_default(), explain(&error))
    })
}

fn explain(error: &Error) -> String {
    match error.detail() {
        _ if limits::exceeded(error) => "it takes too many steps or too much memory".into(),
        Some(detail) if error.kind() == ErrorKind::SyntaxError => text::quote(detail),
        Some(detail) => format!("{}: {}", error.kind(), text::quote(detail)),
        None => error.kind().to_string(),
    }
}

impl PartialEq for When {
    fn eq(&self, other: &Self) -> bool {
        self.expression == other.expression
    }
}

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::new(&Text::deserialize(source)?.0).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests;
