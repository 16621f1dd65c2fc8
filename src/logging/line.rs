//! A log line: the event's own fields and those of its spans, side by side, so that one search finds them all.

use std::fmt;

use serde::Serializer;
use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{
    Layer,
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::Writer,
        time::{FormatTime, SystemTime},
    },
    layer::Context,
    registry::LookupSpan,
};

use super::Format;
use crate::util::text;

/// Keeps each span's fields as values, where the `fmt` layer keeps them as text.
pub(super) struct SpanFields;

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SpanFields {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        context.span(id).inspect(|span| span.extensions_mut().insert(fields));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Format
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            fields.0.extend(span.extensions().get::<Fields>().into_iter().flat_map(|own| own.0.clone()));
        }
        event.record(&mut fields);
        fields.0.sort_by_key(|(name, _)| (*name != "message", *name != "listener"));
        let (mut time, level) = (String::new(), event.metadata().level().as_str());
        SystemTime.format_time(&mut Writer::new(&mut time))?;

        if *self == Self::Json {
            let (mut line, head) = (Vec::new(), [("timestamp", time.into()), ("level", level.into())]);
            serde_json::Serializer::new(&mut line)
                .collect_map(head.into_iter().chain(fields.0))
                .map_err(|_| fmt::Error)?;
            return writeln!(out, "{}", String::from_utf8_lossy(&line));
        }
        write!(out, "{time} {level:>5}")?;
        // Escaping here, once, keeps every line one line whatever a call site passes.
        for (name, value) in fields.0 {
            let is_word = |text: &str| {
                !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"\"\\=".contains(c))
            };
            match value {
                Value::String(message) if name == "message" => write!(out, " {}", text::printable(&message)),
                Value::String(word) if is_word(&word) => write!(out, " {name}={word}"),
                Value::String(other) => write!(out, " {name}={}", text::printable(&format!("{other:?}"))),
                other => write!(out, " {name}={other}"),
            }?;
        }
        writeln!(out)
    }
}

impl Fields {
    /// An event's field replaces its span's of the same name.
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        let name = field.name().trim_start_matches("r#");
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, value.into()));
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}
