//! How values become text: the formatter, and the filters that must agree with it.

use std::{borrow::Cow, fmt, sync::Arc};

use minijinja::{
    AutoEscape, Environment, Error, HtmlEscape, Output, State, Value, filters,
    value::{Enumerator, Kwargs, Object, ObjectRepr, Rest, StringInput, ValueKind, ValueOrKwargs},
};

use super::{
    escape,
    limits::{MAX_INDENT, charge, over},
};

/// With it, minijinja marks what macros and blocks print as safe, and prints a value before it joins a safe one.
pub(super) const ESCAPING: AutoEscape = AutoEscape::Custom(Cow::Borrowed("text"));
/// The function that prepares the operands of `~`. It returns them in the order of a stack.
pub(super) const OPERANDS: &str = "<operands>";

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.set_formatter(print);
    environment.add_function(OPERANDS, |state: &State, a: Value, b: Value| {
        charge(state, &a).and(charge(state, &b)).map(|()| vec![spelled(b), spelled(a)])
    });
    for (name, filter) in [
        ("string", Value::from_function(filters::string)),
        ("pprint", Value::from_function(filters::pprint)),
        ("join", Value::from_function(filters::join)),
        ("urlencode", Value::from_function(urlencode)),
        ("escape", Value::from_function(html)),
        ("e", Value::from_function(html)),
    ] {
        environment.add_filter(name, move |state: &mut State, input: Value, rest: Rest<ValueOrKwargs>| {
            charge(state, &input)?;
            filter.call(state, &[vec![spelled(input)], rest.into_values()].concat())
        });
    }
    environment.add_filter("tojson", tojson);
    environment.add_filter("format", format);
    environment.add_filter("title", |text: StringInput<'_>| {
        text.preserve_safety(filters::title(text.as_str().into()))
    });
}

fn print(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    charge(state, value)?;
    Ok(match value.as_str() {
        Some(text) if value.is_safe() => output.write_str(text),
        Some(text) => output.write_str(&escape::printed(text)),
        None => output.write_str(&escape::printed(&spelled(value.clone()).to_string())),
    }?)
}

/// minijinja prints `True`, which neither JSON nor most configuration files accept.
fn spelled(value: Value) -> Value {
    use ValueKind::*;
    if matches!(value.kind(), Bool | Seq | Iterable | Map) {
        Value::from_object(Spelled(value))
    } else {
        value
    }
}

/// A boolean, which minijinja prints through `Debug`; or a view of a list or a map whose items are `spelled`.
struct Spelled(Value);

impl fmt::Debug for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.is_true().fmt(f)
    }
}

impl Object for Spelled {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.0.as_object().map_or(ObjectRepr::Plain, |object| object.repr())
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get_item(key).ok().map(spelled)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.0.as_object().and_then(|object| object.try_iter()) {
            Some(keys) if self.0.kind() == ValueKind::Map => Enumerator::Iter(keys),
            Some(items) => Enumerator::Iter(Box::new(items.map(spelled))),
            None => Enumerator::NonEnumerable,
        }
    }
}

fn tojson(state: &State, value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, Error> {
    charge(state, value)?;
    let width = indent.clone().or(options.peek("indent")?).and_then(|width| width.as_usize());
    if width > Some(MAX_INDENT) {
        return Err(over(format!("the indent is over {MAX_INDENT}")));
    }
    let json = filters::tojson(value, indent, options)?;
    Ok(Value::from_safe_string(escape::json(json.as_str().unwrap_or_default())))
}

fn format(state: &mut State, mut pattern: Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut arguments = arguments.into_values();
    let specifiers = pattern.as_str().unwrap_or_default().replace("%%", "");
    for (argument, specifier) in arguments.iter_mut().zip(specifiers.split('%').skip(1)) {
        // To `%d`, a boolean is a number.
        if argument.as_object().is_some() || specifier.chars().find(char::is_ascii_alphabetic) == Some('s') {
            *argument = spelled(argument.clone());
        }
    }
    // As `~` does, it keeps a macro's own text and the quotes of `tojson`.
    if pattern.kind() == ValueKind::String && arguments.iter().any(Value::is_safe) {
        pattern = Value::from_safe_string(state.format(pattern)?);
    }
    Value::from_function(filters::format).call(state, &[vec![pattern], arguments].concat())
}

fn urlencode(value: &Value) -> Result<String, Error> {
    let original = |value: Value| match value.kind() {
        ValueKind::None | ValueKind::Undefined => value,
        _ => escape::original(&value.to_string()).into(),
    };
    filters::urlencode(&match value.as_object().and_then(|map| map.try_iter_pairs()) {
        Some(pairs) if value.kind() == ValueKind::Map => {
            Value::from_pairs(pairs.map(|(key, value)| (original(key), original(value))))
        }
        _ => original(value.clone()),
    })
}

/// minijinja's own `escape` would only print the value, where HTML or XML is meant.
fn html(value: Value) -> Value {
    let html = HtmlEscape(&escape::with_quotes(&value.to_string())).to_string();
    if value.is_safe() { Value::from_safe_string(html) } else { html.into() }
}
