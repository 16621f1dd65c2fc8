//! Pods out of bytes: a list item by item, a watch line by line. No error quotes a pod's content.

mod managed_fields;

use kube::core::Status;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use tracing::warn;

use super::wire::WirePod;
use crate::{
    k8s::{ApiError, framing::MAX_OBJECT_BYTES},
    model::Pod,
    reconcile::{Key, Observed},
};

/// A list is parsed in batches of this size, so that little work is lost on the item that is cut off.
const BATCH_BYTES: usize = 256 * 1024;

/// A pod, and where it says it is.
pub(crate) struct Item {
    pub observed: Observed,
    pub node: Option<String>,
    pub version: String,
}

/// One line of a watch.
pub(crate) enum WatchLine {
    Updated(Item),
    Deleted(Item),
    Bookmark(String),
    Error(ApiError),
}

/// The part of a pod that must decode even when the rest does not.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct WireIdentity {
    uid: String,
    namespace: String,
    name: String,
    resource_version: String,
}

#[derive(Deserialize)]
struct MetadataOnly {
    metadata: WireIdentity,
}

#[derive(Deserialize)]
struct Envelope<'a, T> {
    r#type: &'a str,
    object: T,
}

pub(crate) fn line(bytes: &[u8]) -> Result<WatchLine, String> {
    let bytes = managed_fields::emptied(bytes);
    // Checked once, which is cheaper than for each key and value.
    let text = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
    if let Ok(Envelope::<WirePod> { r#type, object }) = serde_json::from_str(&text) {
        match r#type {
            "ADDED" | "MODIFIED" => return item(object).map(WatchLine::Updated),
            "DELETED" => return item(object).map(WatchLine::Deleted),
            _ => {}
        }
    }
    let Envelope::<&RawValue> { r#type, object } =
        serde_json::from_str(&text).map_err(|error| describe(&error))?;
    match r#type {
        "ADDED" | "MODIFIED" => pod(object.get()).map(WatchLine::Updated),
        "DELETED" => pod(object.get()).map(WatchLine::Deleted),
        "BOOKMARK" => identity(object.get()).map(|identity| WatchLine::Bookmark(identity.resource_version)),
        "ERROR" => {
            let status: Status = serde_json::from_str(object.get()).map_err(|error| describe(&error))?;
            Ok(WatchLine::Error(status.into()))
        }
        _ => Err("an event of an unknown type".into()),
    }
}

/// Decodes one pod, slowly but with the place of an error: if only its identity is readable, it is logged and has no record.
pub(crate) fn pod(json: &str) -> Result<Item, String> {
    let error = match serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)) {
        Ok(pod) => return item(pod),
        Err(error) => error,
    };
    let WireIdentity { uid, namespace, name, resource_version } = identity(json)?;
    require_identity(&uid, &namespace, &name)?;
    warn!(
        pod = format!("{namespace}/{name}"),
        uid,
        field = error.path().to_string(),
        cause = describe(error.inner()),
        "a pod does not decode; it keeps its last record, if it has one, until it is gone"
    );
    Ok(Item {
        observed: Observed { key: Key::new(&namespace, &name, &uid), pod: None },
        node: None,
        version: resource_version,
    })
}

fn item(mut pod: WirePod) -> Result<Item, String> {
    require_identity(&pod.metadata.uid, &pod.metadata.namespace, &pod.metadata.name)?;
    let (node, version) = (pod.spec.node_name.take(), std::mem::take(&mut pod.metadata.resource_version));
    Ok(Item { observed: Pod::from(pod).into(), node, version })
}

fn identity(json: &str) -> Result<WireIdentity, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map(|pod: MetadataOnly| pod.metadata)
        .map_err(|error| format!("{} at {}", describe(error.inner()), error.path()))
}

fn require_identity(uid: &str, namespace: &str, name: &str) -> Result<(), String> {
    match [("name", name), ("uid", uid)].into_iter().find(|(_, value)| value.is_empty()) {
        Some((field, _)) => Err(format!("the pod {namespace}/{name} has no metadata.{field}")),
        None => Ok(()),
    }
}

/// serde quotes the value that it did not expect, which may be a secret.
fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    text.rsplit_once(", expected ")
        .map_or_else(|| text.to_owned(), |(_, wanted)| format!("expected {wanted}"))
}

/// Decodes a list as it arrives, holding one batch of bytes at a time.
#[derive(Default)]
pub(crate) struct ListDecoder {
    buffer: Vec<u8>,
    /// What the last batch left over; the next is at least twice that, so a huge pod is not parsed over and over.
    leftover: usize,
    position: ListPosition,
    version: String,
    items: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum ListPosition {
    #[default]
    Start,
    Field,
    Item,
    End,
}

/// Why parsing stopped.
enum ParseStop {
    NeedMore,
    Malformed(String),
}

impl ListDecoder {
    pub(crate) fn feed(&mut self, bytes: &[u8], each: &mut dyn FnMut(Item)) -> Result<(), String> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() < (2 * self.leftover).clamp(BATCH_BYTES, MAX_OBJECT_BYTES) {
            return Ok(());
        }
        self.parse_batch(each)
    }

    /// Returns the list's resource version, if the list was whole.
    pub(crate) fn finish(mut self, each: &mut dyn FnMut(Item)) -> Result<String, String> {
        self.parse_batch(each)?;
        match (self.position, self.items) {
            (ListPosition::End, Some(_)) => Ok(self.version),
            (ListPosition::End, None) => Err("it has no items".into()),
            _ => Err("it is cut short".into()),
        }
    }

    fn parse_batch(&mut self, each: &mut dyn FnMut(Item)) -> Result<(), String> {
        let batch = managed_fields::emptied(&self.buffer);
        let mut rest = batch.as_slice();
        loop {
            let mut ahead = rest;
            match self.advance(&mut ahead, each) {
                Ok(()) => rest = ahead,
                Err(ParseStop::NeedMore) if rest.len() <= MAX_OBJECT_BYTES => break,
                Err(ParseStop::NeedMore) => return Err("an item is over 16 MiB".into()),
                Err(ParseStop::Malformed(cause)) if self.position == ListPosition::Item => {
                    return Err(format!("items[{}]: {cause}", self.items.unwrap_or(0)));
                }
                Err(ParseStop::Malformed(cause)) => return Err(cause),
            }
        }
        self.leftover = rest.len();
        rest.clone_into(&mut self.buffer);
        Ok(())
    }

    /// Takes one bracket, field or item from the front of `rest`; all of it or none.
    fn advance(&mut self, rest: &mut &[u8], each: &mut dyn FnMut(Item)) -> Result<(), ParseStop> {
        self.position = match (self.position, peek(rest)?) {
            (ListPosition::Start, b'{') | (ListPosition::Field, b',') | (ListPosition::Item, b']') => {
                ListPosition::Field
            }
            (ListPosition::Item, b',') => ListPosition::Item,
            (ListPosition::Field, b'}') => ListPosition::End,
            (ListPosition::Field, _) => return self.field(rest),
            (ListPosition::Item, _) => {
                let item = match value::<WirePod>(rest) {
                    Ok(pod) => item(pod),
                    Err(ParseStop::Malformed(_)) => pod(value::<&RawValue>(rest)?.get()),
                    Err(ParseStop::NeedMore) => return Err(ParseStop::NeedMore),
                };
                each(item.map_err(ParseStop::Malformed)?);
                self.items = self.items.map(|count| count + 1);
                return Ok(());
            }
            (ListPosition::Start | ListPosition::End, _) => {
                return Err(ParseStop::Malformed("it is not one JSON object".into()));
            }
        };
        *rest = &rest[1..];
        Ok(())
    }

    fn field(&mut self, rest: &mut &[u8]) -> Result<(), ParseStop> {
        let name: String = value(rest)?;
        if peek(rest)? != b':' {
            return Err(ParseStop::Malformed("expected `:`".into()));
        }
        *rest = &rest[1..];
        match (name.as_str(), peek(rest)?) {
            ("items", b'[') => (*rest, self.position, self.items) = (&rest[1..], ListPosition::Item, Some(0)),
            ("items", _) => self.items = value::<()>(rest).map(|()| Some(0))?,
            ("metadata", _) => self.version = value::<WireIdentity>(rest)?.resource_version,
            _ => drop(value::<IgnoredAny>(rest)?),
        }
        // A number at the very end may yet go on.
        if self.position == ListPosition::Field { peek(rest).map(drop) } else { Ok(()) }
    }
}

fn peek(rest: &mut &[u8]) -> Result<u8, ParseStop> {
    *rest = rest.trim_ascii_start();
    rest.first().copied().ok_or(ParseStop::NeedMore)
}

fn value<'a, T: Deserialize<'a>>(rest: &mut &'a [u8]) -> Result<T, ParseStop> {
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
    match values.next() {
        Some(Ok(value)) => {
            *rest = &rest[values.byte_offset()..];
            Ok(value)
        }
        // A number cut off after its sign or point is reported as malformed, on the last byte.
        Some(Err(error)) if !error.is_eof() && !is_on_last_byte(&error, rest) => {
            Err(ParseStop::Malformed(describe(&error)))
        }
        _ => Err(ParseStop::NeedMore),
    }
}

fn is_on_last_byte(error: &serde_json::Error, json: &[u8]) -> bool {
    let last_line = memchr::memrchr(b'\n', json).map_or(0, |newline| newline + 1);
    error.line() > memchr::memchr_iter(b'\n', json).count() && error.column() >= json.len() - last_line
}

#[cfg(test)]
mod tests;
