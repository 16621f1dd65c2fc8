//! The operations that an expression is rewritten to use. To minijinja, a missing value is the least of all
//! values, or an error; to these it is false. A null counts as missing.

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Rest, ValueOrKwargs},
};

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_function("__compare", compare);
    environment.add_function("__filter", filter);
    environment.add_function("__test", test);
    environment.add_function("__number", number);
    // For `select` and `selectattr`, which call a test directly.
    for name in ["lt", "lessthan", "<"] {
        environment.add_test(name, |a: &Value, b: &Value| !is_missing(a) && a < b);
    }
    for name in ["le", "<="] {
        environment.add_test(name, |a: &Value, b: &Value| !is_missing(a) && a <= b);
    }
}

fn is_missing(value: &Value) -> bool {
    value.is_undefined() || value.is_none()
}

/// `a < b <= c` is `compare(a, "lt", b, "le", c)`.
fn compare(state: &mut State, chain: Rest<Value>) -> Result<bool, Error> {
    for link in chain.windows(3).step_by(2) {
        let (name, operands) = (link[1].as_str().unwrap_or_default(), [link[0].clone(), link[2].clone()]);
        let (name, expected) = name.strip_prefix("not ").map_or((name, true), |name| (name, false));
        if perform(state, name, &operands)? != expected {
            return Ok(false);
        }
    }
    Ok(true)
}

fn filter(state: &mut State, name: String, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut arguments = arguments.into_values();
    if let Some(input) = arguments.first_mut().filter(|input| is_missing(input)) {
        if !matches!(name.as_str(), "default" | "d") {
            return Ok(Value::UNDEFINED);
        }
        *input = Value::UNDEFINED;
    }
    state.apply_filter(&name, &arguments)
}

fn test(state: &mut State, name: String, arguments: Rest<Value>) -> Result<bool, Error> {
    perform(state, &name, &arguments)
}

fn perform(state: &mut State, test: &str, arguments: &[Value]) -> Result<bool, Error> {
    if let Some(answer) = super::cut::answer(test, arguments) {
        return answer;
    }
    match test {
        "missing" | "none" | "undefined" => Ok(arguments.iter().all(is_missing)),
        _ if arguments.iter().any(is_missing) => Ok(test == "ne"),
        _ => state.perform_test(test, arguments),
    }
}

/// Repeating a list with `*` costs no fuel, yet comparing the result could take minutes.
fn number(value: Value) -> Result<Value, Error> {
    match value {
        _ if is_missing(&value) => Ok(0.into()),
        _ if value.is_number() => Ok(value),
        _ => Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("a {} is no number; use `| int`", value.kind()),
        )),
    }
}
