//! Checking the keys of a listener's kind.

mod exec;
mod file;
mod template;
#[cfg(test)]
mod tests;
mod webhook;

use super::{Fault, Files, keys};
use crate::listener::Kind;

/// Takes the one kind that a listener has.
pub(super) fn take(keys: &mut keys::Listener, files: &mut Files<'_>) -> Result<Kind, Fault> {
    let key = match given(keys)[..] {
        [] => return Err(Fault::new("", "has no kind; add one of log, file, exec and webhook")),
        [first, second, ..] => {
            return Err(Fault::new(second, format!("{first} is set too; make two listeners")));
        }
        [key] => key,
    };
    let kind = match (keys.file.take(), keys.exec.take(), keys.webhook.take()) {
        (Some(keys), ..) => file::check(keys, files).map(Kind::File),
        (_, Some(keys), _) => exec::check(keys).map(Kind::Exec),
        (.., Some(keys)) => webhook::check(keys, files).map(|settings| Kind::Webhook(settings.into())),
        _ => Ok(Kind::Log),
    };
    kind.map_err(|fault| fault.below(key))
}

/// The kinds that `keys` names.
pub(super) fn given(keys: &keys::Listener) -> Vec<&'static str> {
    let given = [keys.log.is_some(), keys.file.is_some(), keys.exec.is_some(), keys.webhook.is_some()];
    ["log", "file", "exec", "webhook"]
        .into_iter()
        .zip(given)
        .filter_map(|(kind, is)| is.then_some(kind))
        .collect()
}
