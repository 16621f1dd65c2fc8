//! What bounds a render, where minijinja's fuel does not.

use minijinja::{Error, ErrorKind, State, Value};
use tokio_util::sync::CancellationToken;

pub(super) const MAX_OUTPUT: usize = 64 << 20;
/// minijinja prints and drops values by recursion. A pod is 5 levels deep.
const MAX_NESTING: usize = 64;
/// How much of an assigned value is searched for nesting. All of it would make a loop of `set`s quadratic.
const SEARCHED_ITEMS: usize = 512;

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
    check_nesting(&assigned.unwrap_or_default(), 0, &mut { SEARCHED_ITEMS })
}

fn check_nesting(value: &Value, depth: usize, items_left: &mut usize) -> Result<(), Error> {
    if depth > MAX_NESTING {
        return Err(over(format!("a value nests over {MAX_NESTING} levels, or holds itself")));
    }
    let pairs = value.as_object().and_then(|object| object.try_iter_pairs());
    let mut items = pairs.into_iter().flatten().flat_map(<[Value; 2]>::from);
    while let Some(item) = items.next().filter(|_| *items_left > 0) {
        *items_left -= 1;
        check_nesting(&item, depth + 1, items_left)?;
    }
    Ok(())
}
