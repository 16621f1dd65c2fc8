//! What a template sees.

use std::{borrow::Cow, sync::Arc};

use minijinja::{
    Value, context,
    value::{Enumerator, Object, ObjectRepr, Serde},
};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Template, escape};
use crate::{
    model::{EventKind, Notification, samples},
    util::jinja::limits,
};

/// Those that every template has; one that runs per event also has `event`.
pub(super) const NAMES: [&str; 10] =
    ["apiVersion", "node", "listener", "resync", "instance", "sequence", "time", "dropped", "events", "pods"];

pub(super) fn variables(n: &Notification, template: &Template, abandoned: &CancellationToken) -> Value {
    let Template { per_event, escapes, .. } = *template;
    let event =
        n.events.first().filter(|_| per_event).map_or(Value::UNDEFINED, |event| value(event, escapes));
    context! {
        apiVersion => n.api_version,
        node => n.node.as_str(),
        listener => n.listener.as_str(),
        resync => n.resync,
        instance => n.instance.as_str(),
        sequence => n.sequence,
        time => n.time.as_str(),
        dropped => n.dropped,
        events => Value::from_object(LazyList { items: n.events.as_slice().into(), escapes }),
        pods => Value::from_object(LazyList { items: n.pods.clone(), escapes }),
        event,
        __checkpoint => limits::checkpoint(abandoned.clone()),
    }
}

/// Where the template `escapes`, no string of the value holds a stand-in.
fn value(record: &impl Serialize, escapes: bool) -> Value {
    // As JSON, all of its keys and values are one text.
    if escapes
        && let Ok(json) = serde_json::to_string(record)
        && let Cow::Owned(hidden) = escape::hide(&json)
        && let Ok(record) = serde_json::from_str::<serde_json::Value>(&hidden)
    {
        return Value::from(Serde(record));
    }
    Value::from(Serde(record))
}

/// A list whose items become template values one at a time; all at once they would dwarf the cache.
#[derive(Debug)]
struct LazyList<T> {
    items: Arc<[T]>,
    escapes: bool,
}

impl<T: Serialize + std::fmt::Debug + Send + Sync> Object for LazyList<T> {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, index: &Value) -> Option<Value> {
        self.items.get(index.as_usize()?).map(|item| value(item, self.escapes))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.items.len())
    }
}

pub(super) fn sample() -> Notification {
    samples::notification(EventKind::Created, samples::running())
}
