//! Query strings: the `match` keys, plus the look-ups.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use serde::de::{
    self, Deserialize, Deserializer, IntoDeserializer, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};

use crate::{
    model::{LookUps, Match, cgroup},
    util::text,
};

/// The filters that are not keys of `match`.
const LOOK_UPS: [&str; 8] = ["name", "ip", "uid", "container", "cgroup", "pid", "recent", "listener"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Query {
    pub matching: Match,
    pub pid: Option<u32>,
    pub recent: bool,
    pub listener: Option<String>,
}

pub(super) fn parse(query: &str) -> Result<Query, String> {
    let mut filters = BTreeMap::<String, Values>::new();
    for (key, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
        filters.entry(key).or_default().0.push(value);
    }
    // Whoever shares the socket could keep the agent busy with one.
    if filters.contains_key("when") {
        return Err("filter `when`: the socket takes no expression; filter the answer instead".into());
    }
    let path: Option<String> = look_up(&mut filters, "cgroup", "a cgroup's path")?;
    let look_ups = LookUps {
        name: look_up(&mut filters, "name", "a pod's name")?,
        ip: look_up(&mut filters, "ip", "an IPv4 or IPv6 address")?,
        uid: look_up(&mut filters, "uid", "a UID")?,
        container: look_up(&mut filters, "container", "a container's ID")?,
        cgroup: path.as_deref().map(cgroup::identifiers),
    };
    let pid = look_up(&mut filters, "pid", "a process's number")?;
    let recent = look_up(&mut filters, "recent", "true or false")?.unwrap_or(false);
    let listener = look_up(&mut filters, "listener", "a listener's name")?;
    if look_ups.name.as_ref().is_some_and(|name| name.contains('/')) {
        return Err("filter `name`: a name has no `/`; give the namespace in `namespaces`, or with -n".into());
    }
    if pid.is_some() && path.is_some() {
        return Err("filter `pid`: it stands for a `cgroup`; give one of the two".into());
    }

    let mut last_key = String::new();
    let entries = filters.into_iter().inspect(|(key, _)| last_key.clone_from(key));
    let keys = Match::deserialize(MapDeserializer::new(entries)).map_err(|error| error.at(&last_key))?;
    Ok(Query { matching: Match { look_ups, ..keys }, pid, recent, listener })
}

fn look_up<T: FromStr>(
    filters: &mut BTreeMap<String, Values>,
    key: &str,
    expected: &str,
) -> Result<Option<T>, String> {
    filters.remove(key).map(|values| values.single(expected)).transpose().map_err(|error| error.at(key))
}

/// All that a query gives for one key, read as whatever type that key has in [`Match`].
#[derive(Default)]
struct Values(Vec<String>);

impl Values {
    fn single<T: FromStr>(&self, expected: &str) -> Result<T, FilterError> {
        let [value] = self.0.as_slice() else { return Err(FilterError("given twice; keep one".into())) };
        let parsed = value.parse().ok().filter(|_| !value.is_empty());
        parsed.ok_or_else(|| FilterError(format!("expected {expected}, found {value:?}")))
    }
}

impl<'de> Deserializer<'de> for Values {
    type Error = FilterError;

    /// Text is a selector, and repeated selectors must all hold.
    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, FilterError> {
        self.0.retain(|selector| !selector.trim().is_empty());
        visitor.visit_str(&self.0.join(","))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FilterError> {
        visitor.visit_bool(self.single("true or false")?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FilterError> {
        visitor.visit_u32(self.single("a whole number")?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FilterError> {
        visitor.visit_seq(SeqDeserializer::new(self.0.iter().flat_map(|list| list.split(',')).map(str::trim)))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, FilterError> for Values {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct FilterError(String);

impl FilterError {
    fn at(self, key: &str) -> String {
        format!("filter `{key}`: {self}")
    }
}

impl de::Error for FilterError {
    fn custom<T: Display>(cause: T) -> Self {
        Self(cause.to_string())
    }

    fn unknown_field(key: &str, match_keys: &[&str]) -> Self {
        let mut known = [match_keys, &LOOK_UPS].concat();
        known.retain(|key| *key != "when");
        Self(match text::nearest(key, known.iter().copied()) {
            Some(nearest) => format!("unknown; did you mean `{nearest}`?"),
            None => format!("unknown; use one of {}", known.join(", ")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::yaml::Document;

    fn configured(yaml: &str) -> Result<Match, String> {
        Document::parse(yaml)?.read()
    }

    #[test]
    fn a_query_reads_as_the_configuration_does() {
        let query = "namespaces=a,+1&namespaces=true&excludeOwnerKinds=Job&labels=a%3Db&labels=&labels=!c\
                     &annotations=d&hasIP=true&ready=false&minRestarts=3&reasons=Evicted,OOMKilled";
        let yaml = "{namespaces: [a, 1, true], excludeOwnerKinds: [Job], labels: 'a=b,!c', annotations: d, \
                    hasIP: true, ready: false, minRestarts: 3, reasons: [Evicted, OOMKilled]}";
        assert_eq!(parse(query).unwrap().matching, configured(yaml).unwrap());
    }

    #[test]
    fn only_the_socket_takes_look_ups() {
        for key in LOOK_UPS {
            let value = if key == "pid" {
                "1"
            } else if key == "recent" {
                "true"
            } else {
                "10.0.0.1"
            };
            assert_ne!(parse(&format!("{key}={value}")).unwrap(), Query::default());
            let error = configured(&format!("{key}: {value}")).unwrap_err();
            assert!(error.contains(&format!("unknown key `{key}`")), "{error}");
        }
    }

    #[test]
    fn an_error_names_its_filter() {
        for (query, expected) in [
            ("hasIP=true&ready=1&terminating=true", "filter `ready`: expected true or false, found \"1\""),
            ("minRestarts=-1", "filter `minRestarts`: expected a whole number"),
            ("namespaces=", "filter `namespaces`: \"\" cannot be a namespace"),
            ("labels=a%3D*", "filter `labels`: bad selector"),
            ("when=true", "filter `when`: the socket takes no expression"),
            ("name=shop/web", "filter `name`: a name has no `/`"),
            ("pid=../1", "filter `pid`: expected a process's number"),
            ("pid=1&cgroup=/", "filter `pid`: it stands for a `cgroup`"),
            ("uid=a&uid=b", "filter `uid`: given twice"),
            ("containr=a", "filter `containr`: unknown; did you mean `container`?"),
        ] {
            let error = parse(query).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
