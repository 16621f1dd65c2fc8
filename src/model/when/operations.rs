//! The functions that a compiled expression calls. To minijinja, a missing value is the least of all values,
//! or an error; to these it is false. A null counts as missing.

use std::sync::LazyLock;

use minijinja::{
    Environment, Error, ErrorKind, State, UndefinedBehavior, Value,
    value::{Rest, ValueKind, ValueOrKwargs},
};

use super::{WhenError, cut, invalid};

/// It runs on the runtime's thread, for each change to a pod. This is about a millisecond, and enough to
/// go over the largest record many times.
const FUEL: u64 = 50_000;

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_fuel(Some(FUEL));
    environment.add_function("compare", compare);
    environment.add_function("filter", filter);
    environment
        .add_function("test", |state: &mut State, name: String, on: Rest<Value>| test(state, &name, &on));
    environment.add_function("operands", operands);
    // These replace minijinja's tests, since `select` and `selectattr` call them directly.
    let orders = [("lt lessthan <", -1..0), ("le <=", -1..1), ("gt greaterthan >", 1..2), ("ge >=", 0..2)];
    for (names, accepted) in orders {
        let test = move |a: &Value, b: &Value| Ok(order(a, b)?.is_some_and(|sign| accepted.contains(&sign)));
        names
            .split(' ')
            .for_each(|name| environment.add_test::<_, _, Result<_, Error>, _>(name, test.clone()));
    }
    environment
});

/// `kind` is `filter` or `test`.
pub(super) fn require(kind: &str, name: &str) -> Result<(), WhenError> {
    match ENVIRONMENT.empty_state().perform_test(kind, &[name.into()]) {
        Ok(true) => Ok(()),
        _ => invalid(format!("`{name}` is no {kind} of minijinja; check the spelling")),
    }
}

fn is_missing(value: &Value) -> bool {
    value.is_undefined() || value.is_none()
}

fn compare(state: &mut State, chain: Rest<Value>) -> Result<bool, Error> {
    for link in chain.windows(3).step_by(2) {
        let (name, operands) = (link[1].as_str().unwrap_or_default(), [link[0].clone(), link[2].clone()]);
        let (name, expected) = name.strip_prefix("not ").map_or((name, true), |name| (name, false));
        if test(state, name, &operands)? != expected {
            return Ok(false);
        }
    }
    Ok(true)
}

fn test(state: &mut State, name: &str, arguments: &[Value]) -> Result<bool, Error> {
    if let Some(answer) = cut::answer(name, arguments) {
        return Ok(answer);
    }
    match name {
        "missing" | "none" | "undefined" => Ok(arguments.iter().all(is_missing)),
        _ if arguments.iter().any(is_missing) => Ok(name == "ne"),
        _ => state.perform_test(name, arguments),
    }
}

fn filter(state: &mut State, name: String, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut arguments = arguments.into_values();
    if is_missing(&arguments[0]) {
        arguments[0] = Value::UNDEFINED;
        if !matches!(name.as_str(), "default" | "d") {
            return Ok(Value::UNDEFINED);
        }
    }
    state.apply_filter(&name, &arguments).inspect(|_| cut::filtered(state, &arguments[0]))
}

/// -1, 0 or 1. minijinja would order text and a number by their types, which is the same for every pod.
fn order(a: &Value, b: &Value) -> Result<Option<i8>, Error> {
    match (a.kind(), b.kind()) {
        _ if is_missing(a) || is_missing(b) => Ok(None),
        (ValueKind::String, ValueKind::Number) | (ValueKind::Number, ValueKind::String) => {
            Err(Error::new(ErrorKind::InvalidOperation, "text is compared with a number; use `| int`"))
        }
        _ => Ok(Some(a.cmp(b) as i8)),
    }
}

/// The operands of `+`, `~` or else of arithmetic, with a missing one as 0, or as empty text or an empty list.
/// `example` has the type of the result, if that is known.
fn operands(a: Value, b: Value, operator: &str, example: Value) -> Result<Vec<Value>, Error> {
    let like = [&a, &b].into_iter().find(|value| operator == "+" && !is_missing(value)).unwrap_or(&example);
    let empty = match like.kind() {
        ValueKind::String => Value::from(""),
        ValueKind::Seq | ValueKind::Iterable => Value::from(Vec::<Value>::new()),
        _ => Value::from(0),
    };
    let fill = |value: Value| match value {
        _ if is_missing(&value) => Ok(empty.clone()),
        _ if value.is_number() || matches!(operator, "+" | "~") => Ok(value),
        // Repeating a list with `*` costs no fuel, yet comparing the result could take minutes.
        _ => Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("a {} is no number; use `| int`", value.kind()),
        )),
    };
    // `UnpackList` leaves the first on top.
    [b, a].into_iter().map(fill).collect()
}
