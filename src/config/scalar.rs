//! Single values of the configuration, each checked as it is read.

use std::{
    borrow::Cow,
    net::{Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::Fault;
use crate::util::duration;
pub(super) use crate::util::scalar::Text;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Span<const LEAST_MILLIS: u64 = 1>(pub Duration);

/// `host:port`, or `:port` for every address.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Address(pub SocketAddr);

/// A directory, or `false`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum StateSetting {
    #[default]
    Default,
    Off,
    At(PathBuf),
}

impl TryFrom<String> for StateSetting {
    type Error = Fault;

    fn try_from(text: String) -> Result<Self, Fault> {
        let remedy =
            format!("write false for no state, ./{text} for a directory, or remove the key for the default");
        match text.to_lowercase().as_str() {
            "false" => Ok(Self::Off),
            // These are meant as a switch more often than as a directory's name.
            "true" | "yes" | "on" | "no" | "off" | "none" => {
                Err(Fault::new("", format!("{text:?} is ambiguous; {remedy}")))
            }
            _ => Ok(Self::At(text.into())),
        }
    }
}

impl<const LEAST_MILLIS: u64> TryFrom<String> for Span<LEAST_MILLIS> {
    type Error = duration::Error;

    fn try_from(text: String) -> Result<Self, duration::Error> {
        let (span, least) = (duration::parse(&text)?, Duration::from_millis(LEAST_MILLIS));
        if span < least { Err(duration::Error::Below(least)) } else { Ok(Self(span)) }
    }
}

impl TryFrom<String> for Address {
    type Error = Fault;

    fn try_from(text: String) -> Result<Self, Fault> {
        let address = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(|port| SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port)),
            None => text.replace("localhost:", "127.0.0.1:").parse().ok(),
        };
        let remedy = r#"write it like ":9470" or "127.0.0.1:9470""#;
        address.map(Self).ok_or_else(|| Fault::new("", format!("{text:?} is not an address; {remedy}")))
    }
}

macro_rules! schema {
    ($type:ident $(<$least:ident>)?, $schema:tt) => {
        impl$(<const $least: u64>)? JsonSchema for $type$(<$least>)? {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

// The chart enforces the schema, so it must take all that `duration::parse` does.
const SPAN: &str = "^[-+]?(0|([0-9.]+(h|m|mins?|[muµμn]?s) *)+)$";

schema!(Span<N>, {"type": ["string", "integer"], "pattern": SPAN, "minimum": 0, "maximum": 0});
schema!(Address, {"type": "string", "pattern": ":[0-9]+$"});
schema!(StateSetting, {"anyOf": [{"type": "string"}, {"const": false}]});
