//! Query strings: the `match` keys, the look-ups, and the other routes' parameters.

use std::{collections::BTreeMap, fmt::Display, net::IpAddr};

use axum::http::StatusCode;
use form_urlencoded::Serializer;
use serde::{Deserialize, de::DeserializeOwned};

use super::reply::Refusal;
use crate::model::Match;

/// The filters that are not keys of `match`.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub(super) struct Filters {
    pub name: Option<String>,
    pub ip: Option<IpAddr>,
    pub uid: Option<String>,
    pub container: Option<String>,
    pub cgroup: Option<String>,
    pub pid: Option<u32>,
    #[serde(default)]
    pub recent: bool,
    pub listener: Option<String>,
}

const FILTERS: [&str; 8] = ["name", "ip", "uid", "container", "cgroup", "pid", "recent", "listener"];

pub(super) fn bad(key: impl Display, cause: impl Display) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("parameter `{key}`: {cause}"))
}

pub(super) fn read<T: DeserializeOwned>(query: Option<&str>) -> Result<T, Refusal> {
    let query = query.unwrap_or_default().as_bytes();
    // A script's unset variable must not find every pod.
    if let Some((key, _)) = form_urlencoded::parse(query).find(|(_, value)| value.is_empty()) {
        return Err(bad(key, "it is empty; give it a value, or leave it out"));
    }
    serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query)).map_err(|error| {
        bad(error.path(), error.inner().to_string().replace("unsupported value", "given twice; keep one"))
    })
}

pub(super) fn filters(query: Option<&str>) -> Result<(Match, Filters), Refusal> {
    let [mut keys, mut filters] = [String::new(), String::new()].map(Serializer::new);
    let mut selectors = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        match &*key {
            // Whoever shares the socket could keep the agent busy with one.
            "when" => return Err(bad(key, "the socket takes no expression; filter the answer instead")),
            "labels" | "annotations" if value.trim().is_empty() => {}
            "labels" | "annotations" => selectors.entry(key).or_default().push(value),
            key if FILTERS.contains(&key) => _ = filters.append_pair(key, &value),
            key => _ = keys.extend_pairs(value.split(',').map(|item| (key, item.trim()))),
        }
    }
    // Repeated selectors must all hold.
    keys.extend_pairs(selectors.iter().map(|(key, parts)| (key, parts.join(","))));
    // The list of known keys in an error must be the socket's, not the configuration's.
    let keys = read(Some(&keys.finish())).map_err(|Refusal(status, cause)| {
        Refusal(status, cause.replace("`when`", &format!("`{}`", FILTERS.join("`, `"))))
    })?;
    Ok((keys, read(Some(&filters.finish()))?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::yaml::Document;

    fn configured(yaml: &str) -> Result<Match, String> {
        Document::parse(yaml).and_then(|document| document.read()).map_err(|fault| fault.to_string())
    }

    #[test]
    fn a_query_reads_as_the_configuration_does() {
        let query = "namespaces=a,+1&namespaces=true&excludeOwnerKinds=Job&labels=a%3Db&labels=&labels=!c\
                     &annotations=d&hasIP=true&ready=false&minRestarts=3&reasons=Evicted,OOMKilled";
        let yaml = "{namespaces: [a, 1, true], excludeOwnerKinds: [Job], labels: 'a=b,!c', annotations: d, \
                    hasIP: true, ready: false, minRestarts: 3, reasons: [Evicted, OOMKilled]}";
        assert_eq!(filters(Some(query)).unwrap().0, configured(yaml).unwrap());
    }

    #[test]
    fn only_the_socket_takes_look_ups() {
        for key in FILTERS {
            let value = if key == "pid" {
                "1"
            } else if key == "recent" {
                "true"
            } else {
                "10.0.0.1"
            };
            assert_ne!(filters(Some(&format!("{key}={value}"))).unwrap().1, Filters::default());
            let error = configured(&format!("{key}: {value}")).unwrap_err();
            assert!(error.contains(&format!("unknown key `{key}`")), "{error}");
        }
    }

    #[test]
    fn an_error_names_its_filter() {
        for (query, expected) in [
            ("hasIP=true&ready=1&terminating=true", "parameter `ready`: invalid value: string \"1\""),
            ("minRestarts=-1", "parameter `minRestarts`: invalid digit"),
            ("namespaces=", "parameter `namespaces`: it is empty"),
            ("pid=", "parameter `pid`: it is empty"),
            ("labels=a%3D*", "parameter `labels`: bad selector"),
            ("when=true", "parameter `when`: the socket takes no expression"),
            ("pid=../1", "parameter `pid`: invalid digit"),
            ("uid=a&uid=b", "parameter `uid`: given twice"),
            ("containr=a", "parameter `containr`: unknown field"),
        ] {
            let error = filters(Some(query)).unwrap_err().1;
            assert!(error.starts_with(expected), "{error}");
        }
        let error = filters(Some("containr=a")).unwrap_err().1;
        assert!(error.contains("`container`") && !error.contains("`when`"), "{error}");
    }
}
