//! Single values of the configuration, each checked as it is read.

use std::{
    borrow::Cow,
    net::{Ipv6Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::util::duration;
pub(super) use crate::util::scalar::Text;

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "Text")]
pub(super) struct Span(pub Duration);

/// `host:port`, or `:port` for every address.
#[derive(serde::Deserialize)]
#[serde(try_from = "Text")]
pub(super) struct Address(pub SocketAddr);

/// A directory, or `false`.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "Text")]
pub(crate) enum StateSetting {
    #[default]
    Default,
    Off,
    At(PathBuf),
}

impl TryFrom<Text> for StateSetting {
    type Error = String;

    fn try_from(Text(text): Text) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "false" => Ok(Self::Off),
            // These are meant as a switch more often than as a directory's name.
            "true" | "yes" | "on" | "no" | "off" | "none" => Err(format!(
                "{text:?} is ambiguous; write false for no state, ./{text} for a directory, or remove the key for the default"
            )),
            _ => Ok(Self::At(text.into())),
        }
    }
}

impl TryFrom<Text> for Span {
    type Error = String;

    fn try_from(Text(text): Text) -> Result<Self, String> {
        duration::parse(&text).map(Self)
    }
}

impl TryFrom<Text> for Address {
    type Error = String;

    fn try_from(Text(text): Text) -> Result<Self, String> {
        let address = match text.split_once(':') {
            Some(("", port)) => {
                port.parse().ok().map(|port| SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), port))
            }
            Some(("localhost", port)) => {
                format!("127.0.0.1:{port}").to_socket_addrs().ok().and_then(|mut found| found.next())
            }
            _ => text.parse().ok(),
        };
        address.map(Self).ok_or_else(|| {
            format!(r#"{text:?} is not an address; write it like ":9470" or "127.0.0.1:9470""#)
        })
    }
}

macro_rules! schema {
    ($type:ident, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

// The chart enforces the schema, so it must take all that `duration::parse` does: `5 min`, `PT5M`, `00:05:00`.
const SPAN: &str = concat!(
    "^[-+]?(0|[Pp][Tt].+|[0-9]+:[0-9]+:[0-9.,]+|([0-9.,]+ *",
    "(h|hrs?|hours?|m|mins?|minutes?|[muµμn]?s(ecs?)?|(milli|micro|nano)s?|(milli|micro|nano)?seconds?),? *)+)$",
);

schema!(Span, {"type": ["string", "integer"], "pattern": SPAN, "minimum": 0, "maximum": 0});
schema!(Address, {"type": "string", "pattern": ":[0-9]+$"});
schema!(StateSetting, {"anyOf": [{"type": "string"}, {"const": false}]});
