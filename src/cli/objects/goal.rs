//! The values of `--for`.

use crate::objects::goal::Goal;

#[derive(Clone, PartialEq)]
pub(super) enum For {
    Deleted,
    Polled(Goal),
}

pub(super) fn parse(text: &str) -> Result<For, &'static str> {
    if let Some(condition) = text.strip_prefix("condition=") {
        let (name, status) = condition.split_once('=').unwrap_or((condition, "True"));
        if name.is_empty() || status.is_empty() {
            return Err("the name or the value is empty; write condition=NAME or condition=NAME=VALUE");
        }
        return Ok(For::Polled(Goal::Condition { name: name.into(), status: status.into() }));
    }
    match text.to_lowercase().as_str() {
        "deleted" | "delete" => Ok(For::Deleted),
        "current" => Ok(For::Polled(Goal::Current)),
        "ready" => Ok(For::Polled(Goal::Ready)),
        "create" => Ok(For::Polled(Goal::Created)),
        _ => Err("podbell has no such goal; use deleted, current, ready, create or condition=NAME[=VALUE]"),
    }
}
