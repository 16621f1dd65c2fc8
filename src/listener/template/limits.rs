//! What bounds a render, where minijinja's fuel does not.

use minijinja::{Error, ErrorKind, State, Value};
use tokio_util::sync::CancellationToken;

pub(super) const MAX_OUTPUT: usize = 64 << 20;
/// minijinja prints and drops values by recursion. A pod is 5 levels deep.
const MAX_NESTING: usize = 64;
/// How much of an assigned value is searched for nesting. All of it would make a loop of `set`s quadratic.
const SEARCHED_ITEMS: u64 = 512;
/// minijinja charges one unit of fuel for a step, or for this many bytes.
const BYTES_PER_FUEL: usize = 64;
pub(super) const MAX_INDENT: usize = 16;

/// It grows with the view, so that a runaway template is refused quickly on the sample pod. The base is enough
/// to build and print `MAX_OUTPUT`, and the rest for a loop in a loop over 1,100 pods.
pub(super) fn fuel(pods: usize) -> u64 {
    (2_000_000 + 200_000 * pods as u64).min(200_000_000)
}

pub(super) fn over(cause: String) -> Error {
    Error::new(ErrorKind::OutOfFuel, cause)
}

pub(super) const CHECKPOINT: &str = "<checkpoint>";

/// It runs at each assignment, and so in each turn of a loop and each call of a macro with arguments.
pub(super) fn checkpoint(state: &State, assigned: Option<Value>) -> Result<(), Error> {
    if state.get_extension().is_some_and(CancellationToken::is_cancelled) {
        return Err(over("the render was abandoned".into()));
    }
    measure(&assigned.unwrap_or_default(), 0, &mut { SEARCHED_ITEMS })
}

/// Takes the fuel for printing a list or a map. minijinja does so only once the text is built, and
/// `[text] * 100000` costs nothing before.
pub(super) fn charge(state: &State, value: &Value) -> Result<(), Error> {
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
    let pairs = value.as_object().and_then(|object| object.try_iter_pairs());
    let mut items = pairs.into_iter().flatten().flat_map(<[Value; 2]>::from);
    while let Some(item) = items.next().filter(|_| *fuel > 0) {
        measure(&item, depth + 1, fuel)?;
    }
    Ok(())
}
