//! How values become text: the formatter, and the filters that must agree with it.

use std::collections::BTreeMap;

use minijinja::{
    AutoEscape, Environment, Error, HtmlEscape, Output, State, Value, escape_formatter, filters,
    value::{Kwargs, Rest, StringInput, ValueKind, ValueOrKwargs},
};

use super::escape;
use crate::util::jinja::limits;

/// For every template. It escapes nothing.
pub(super) fn plain() -> Environment<'static> {
    let mut environment = Environment::new();
    limits::guard_printing(&mut environment);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|output, state, value| {
        limits::charge(state, value)?;
        escape_formatter(output, state, &spelled(value.clone()))
    });
    environment.add_filter("string", |state: &State, value: Value| {
        limits::charge(state, &value)?;
        filters::string(state, &spelled(value))
    });
    environment.add_filter("join", join);
    environment
}

/// For a file or a body, whose output must pass through `escape::Escaping`.
///
/// minijinja marks what macros and blocks print as safe, and formats a value before it joins a safe one.
pub(super) fn escaping() -> Environment<'static> {
    let mut environment = plain();
    environment.set_auto_escape_callback(|_| AutoEscape::Custom("text".into()));
    environment.set_formatter(print);
    environment.add_filter("tojson", tojson);
    environment.add_filter("format", format);
    environment.add_filter("urlencode", urlencode);
    environment.add_filter("escape", html);
    environment.add_filter("e", html);
    environment.add_filter("title", |text: StringInput<'_>| {
        text.preserve_safety(filters::title(text.as_str().into()))
    });
    environment
}

fn print(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    limits::charge(state, value)?;
    Ok(match value.as_str() {
        Some(text) if value.is_safe() => output.write_str(text),
        Some(text) => output.write_str(&escape::printed(text)),
        None => output.write_str(&escape::printed(&spelled(value.clone()).to_string())),
    }?)
}

/// minijinja spells it `True`, which neither JSON nor most configuration files accept.
fn spelled(value: Value) -> Value {
    if value.kind() == ValueKind::Bool { value.is_true().to_string().into() } else { value }
}

fn join(state: &mut State, items: Value, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    limits::charge(state, &items)?;
    let items = match items.kind() {
        ValueKind::Seq | ValueKind::Iterable => Value::make_object_iterable(items, |items| {
            Box::new(items.try_iter().into_iter().flatten().map(spelled))
        }),
        _ => items,
    };
    Value::from_function(filters::join).call(state, &[vec![items], rest.into_values()].concat())
}

fn tojson(state: &State, value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, Error> {
    limits::charge(state, value)?;
    let json = limits::tojson(value, indent, options)?;
    Ok(Value::from_safe_string(escape::json(json.as_str().unwrap_or_default())))
}

/// As `~` does, it keeps a macro's own text and the quotes of `tojson`.
fn format(state: &mut State, mut pattern: Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    if pattern.kind() == ValueKind::String && arguments.iter().any(Value::is_safe) {
        pattern = Value::from_safe_string(state.format(pattern)?);
    }
    Value::from_function(filters::format).call(state, &[vec![pattern], arguments].concat())
}

fn urlencode(state: &State, value: &Value) -> Result<String, Error> {
    limits::charge(state, value)?;
    let original = |value: &Value| match value.kind() {
        ValueKind::None | ValueKind::Undefined => value.clone(),
        _ => escape::original(&spelled(value.clone()).to_string()).into(),
    };
    if value.kind() != ValueKind::Map {
        return filters::urlencode(&original(value));
    }
    let pair = |key: Value| Ok((original(&key).to_string(), original(&value.get_item(&key)?)));
    let pairs: BTreeMap<_, _> = value.try_iter()?.map(pair).collect::<Result<_, Error>>()?;
    filters::urlencode(&pairs.into())
}

/// minijinja's own `escape` would only print the value, where HTML or XML is meant.
fn html(state: &State, value: Value) -> Result<Value, Error> {
    limits::charge(state, &value)?;
    let text = spelled(value.clone()).to_string();
    let html = HtmlEscape(&escape::with_quotes(&text)).to_string();
    Ok(if value.is_safe() { Value::from_safe_string(html) } else { html.into() })
}
