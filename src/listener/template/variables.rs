//! What a template sees.

use std::{borrow::Cow, sync::Arc};

use minijinja::{
    Value, context,
    value::{Enumerator, Object, ObjectRepr, Serde},
};
use serde::Serialize;

use super::escape;
use crate::model::{EventKind, Notification, samples};

/// Those that every template has; one that runs per event also has `event`.
pub(super) const NAMES: [&str; 10] =
    ["apiVersion", "node", "listener", "resync", "instance", "sequence", "time", "dropped", "events", "pods"];

pub(super) fn variables(n: &Notification, per_event: bool) -> Value {
    context! {
        apiVersion => n.api_version,
        node => n.node.as_str(),
        listener => n.listener.as_str(),
        resync => n.resync,
        instance => n.instance.as_str(),
        sequence => n.sequence,
        time => n.time.as_str(),
        dropped => n.dropped,
        events => Value::from_object(LazyList(n.events.as_slice().into())),
        pods => Value::from_object(LazyList(n.pods.clone())),
        event => n.events.first().filter(|_| per_event).map_or(Value::UNDEFINED, value),
    }
}

/// No string of the value holds a stand-in.
fn value(record: &impl Serialize) -> Value {
    // As JSON, all of its keys and values are one text.
    if let Ok(json) = serde_json::to_string(record)
        && let Cow::Owned(hidden) = escape::hide(&json)
        && let Ok(record) = serde_json::from_str::<serde_json::Value>(&hidden)
    {
        return Value::from(Serde(record));
    }
    Value::from(Serde(record))
}

/// A list whose items become template values one at a time; all at once they would dwarf the cache.
#[derive(Debug)]
struct LazyList<T>(Arc<[T]>);

impl<T: Serialize + std::fmt::Debug + Send + Sync> Object for LazyList<T> {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, index: &Value) -> Option<Value> {
        self.0.get(index.as_usize()?).map(value)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.len())
    }
}

pub(super) fn sample() -> Notification {
    samples::notification(EventKind::Created, samples::running())
}
