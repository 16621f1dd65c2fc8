//! What bounds the time, the memory and the output of a render.

use std::io;

use minijinja::{
    Environment, Error, ErrorKind, State, Value, escape_formatter, filters,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs},
};
use tokio_util::sync::CancellationToken;

const MAX_OUTPUT: usize = 64 << 20;
/// minijinja charges one unit of fuel for a step, or for this many bytes.
const BYTES_PER_FUEL: usize = 64;
/// Enough to build and print `MAX_OUTPUT`, and about 128 MiB of memory.
const BASE_FUEL: u64 = 2_000_000;
/// Ample for a loop in a loop over 1,100 pods.
const FUEL_PER_POD: u64 = 200_000;
const MAX_FUEL: u64 = 200_000_000;
/// minijinja prints and drops values by recursion. A pod is 5 levels deep.
const MAX_NESTING: usize = 64;
/// How much of an assigned value is searched for nesting. All of it would make a loop of `set`s quadratic.
const SEARCHED_ITEMS: u64 = 512;
const MAX_INDENT: usize = 16;

/// It grows with the view, so that a runaway template is refused quickly on the sample pod.
pub(crate) fn fuel(pods: usize) -> u64 {
    MAX_FUEL.min(BASE_FUEL + FUEL_PER_POD * pods as u64)
}

/// Whether `error` is one of these limits, or one of minijinja's own, which have no kind.
pub(crate) fn exceeded(error: &Error) -> bool {
    let own = ["is too large", "has too many elements", "recursion limit exceeded"];
    error.kind() == ErrorKind::OutOfFuel
        || error.detail().is_some_and(|detail| own.iter().any(|end| detail.ends_with(end)))
}

fn over(cause: String) -> Error {
    Error::new(ErrorKind::OutOfFuel, cause)
}

/// A function that ends an abandoned render, or one whose arguments nest too deeply.
pub(crate) fn checkpoint(abandoned: CancellationToken) -> Value {
    Value::from_function(move |assigned: Rest<Value>| {
        if abandoned.is_cancelled() {
            return Err(Error::new(ErrorKind::InvalidOperation, "the render was abandoned"));
        }
        assigned.iter().try_for_each(|value| measure(value, 0, &mut { SEARCHED_ITEMS }))
    })
}

/// minijinja charges for a list's text only once it is built, and `[text] * 100000` costs nothing before.
pub(crate) fn guard_printing(environment: &mut Environment<'_>) {
    let printers = [
        ("join", Value::from_function(filters::join)),
        ("pprint", Value::from_function(filters::pprint)),
        ("string", Value::from_function(filters::string)),
        ("tojson", Value::from_function(tojson)),
    ];
    for (name, filter) in printers {
        environment.add_filter(name, move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            arguments.first().map_or(Ok(()), |value| charge(state, value))?;
            filter.call(state, &arguments)
        });
    }
    environment.set_formatter(|output, state, value| {
        charge(state, value)?;
        escape_formatter(output, state, value)
    });
}

pub(crate) fn tojson(value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, Error> {
    let width = indent.clone().or(options.peek("indent")?).and_then(|width| width.as_usize());
    if width.is_some_and(|width| width > MAX_INDENT) {
        return Err(over(format!("the indent is over {MAX_INDENT}")));
    }
    filters::tojson(value, indent, options)
}

/// Takes the fuel for printing a list or a map.
pub(crate) fn charge(state: &State, value: &Value) -> Result<(), Error> {
    let Some((_, before)) = state.fuel_levels().filter(|_| value.as_object().is_some()) else {
        return Ok(());
    };
    // One more than is left, so that running out here runs out there.
    let mut left = before + 1;
    measure(value, 0, &mut left)?;
    state.consume_fuel(before + 1 - left)
}

/// Subtracts the size of `value` from `fuel`, and stops early where that runs out.
fn measure(value: &Value, depth: usize, fuel: &mut u64) -> Result<(), Error> {
    if depth > MAX_NESTING {
        return Err(over(format!("a value nests over {MAX_NESTING} levels, or holds itself")));
    }
    *fuel = fuel.saturating_sub(1 + (value.as_str().map_or(0, str::len) / BYTES_PER_FUEL) as u64);
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Map | ValueKind::Iterable) {
        return Ok(());
    }
    for item in value.try_iter().into_iter().flatten() {
        if *fuel == 0 {
            break;
        }
        measure(&item, depth + 1, fuel)?;
        if value.kind() == ValueKind::Map {
            measure(&value.get_item(&item)?, depth + 1, fuel)?;
        }
    }
    Ok(())
}

/// Passes on at most `MAX_OUTPUT` bytes.
pub(crate) struct LimitedOutput<'a> {
    output: &'a mut dyn io::Write,
    offered: usize,
}

impl<'a> LimitedOutput<'a> {
    pub(crate) fn new(output: &'a mut dyn io::Write) -> Self {
        Self { output, offered: 0 }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.offered > MAX_OUTPUT {
            return Err(over(format!("its output is over the limit of {} MiB", MAX_OUTPUT >> 20)));
        }
        Ok(())
    }
}

impl io::Write for LimitedOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.offered += bytes.len();
        self.check().map_err(io::Error::other)?;
        self.output.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
