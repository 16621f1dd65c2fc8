//! Reading an object of any kind. Files are written by hand, so anything may be missing or mistyped.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

pub(super) use crate::util::text::quote;

/// A string, or the empty one.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list, or the empty one.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A whole number, also as `3.0` or `"3"`.
pub(super) fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_f64().map(|n| n as i64)).or_else(|| text(value).parse().ok())
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    text(value).parse().ok()
}

/// One entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Condition {
    pub(super) name: String,
    pub(super) status: String,
    pub(super) reason: String,
    /// What the controller had to say.
    said: String,
    /// Whether it describes an earlier generation of its object.
    pub(super) is_outdated: bool,
}

impl Condition {
    pub(super) fn all(object: &Value) -> impl Iterator<Item = Self> {
        items(&object["status"]["conditions"]).iter().map(|entry| {
            let [name, status, reason, message] =
                ["type", "status", "reason", "message"].map(|key| text(&entry[key]));
            // YAML reads an unquoted `True` as a boolean.
            let status =
                entry["status"].as_bool().map_or(status, |is_true| if is_true { "True" } else { "False" });
            // As in kubectl, its own generation comes before the status's, and with neither it is up to date.
            let observed =
                entry["observedGeneration"].as_i64().or(object["status"]["observedGeneration"].as_i64());
            let is_outdated = observed.is_some() && observed < object["metadata"]["generation"].as_i64();
            let said = quote(if message.is_empty() { reason } else { message });
            Self { name: name.into(), status: status.into(), reason: reason.into(), said, is_outdated }
        })
    }

    /// The first condition of this type with this status.
    pub(super) fn find(object: &Value, name: &str, status: &str) -> Option<Self> {
        Self::all(object).find(|condition| condition.state() == (name, status))
    }

    pub(super) fn state(&self) -> (&str, &str) {
        (&self.name, &self.status)
    }

    pub(super) fn explain(&self, summary: &str) -> String {
        if self.said.is_empty() { summary.to_owned() } else { format!("{summary}: {}", self.said) }
    }
}

/// ", held by ..." if the object has finalizers.
pub(super) fn held_by(object: &Value) -> String {
    let finalizers: Vec<_> = items(&object["metadata"]["finalizers"]).iter().map(text).collect();
    match finalizers.as_slice() {
        [] => String::new(),
        [one] => format!(", held by the finalizer {}", quote(one)),
        many => format!(", held by the finalizers {}", quote(&many.join(", "))),
    }
}
