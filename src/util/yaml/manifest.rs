//! The Kubernetes objects in a file, by kubectl's rules: those of YAML 1.1, and looser than the standard.

use serde_json::Value;

use super::{Fault, Node, Rules, tree};

/// Below these keys only text is valid, so `name: y` and the label `version: 1.10` stay as they are typed.
const TEXT_KEYS: [&str; 4] = ["name", "namespace", "labels", "annotations"];
/// kubectl reads the escape `\'` and the likes of `!!bool yes`. Less their first character, so does serde_yaml.
const REPAIRABLE: [&str; 5] = ["\\'", "!!bool ", "!!int ", "!!float ", "!!null "];

/// One object of a file. It is a map, but nothing else about it is checked.
pub(crate) struct FileObject {
    /// Such as `document 2, item 3`.
    pub(crate) place: String,
    pub(crate) value: Value,
}

/// The objects in YAML or JSON, with lists flattened; `None` if it has no document, not even an empty list.
/// An error quotes no value, which may be a Secret's.
pub(crate) fn objects(text: &str) -> Result<Option<Vec<FileObject>>, Fault> {
    // Files that were joined keep their byte-order marks.
    let text: String = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{FEFF}')).collect();
    if text.contains('\0') {
        return Err(Fault::new(
            "",
            "it has NUL bytes, as UTF-32 and unmarked UTF-16 do; save the file as UTF-8",
        ));
    }
    // Objects that follow each other with no `---`, as jq prints them, are not YAML.
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    let mut documents = as_json.or_else(|not_json| match json_documents(&text) {
        Err(not_yaml) if text.trim_start().starts_with(['{', '[']) => {
            Err(Fault::new("", format!("not valid JSON: {not_json}; {not_yaml}")))
        }
        read => read,
    })?;
    // `helm template` prints this ahead of a chart that it has pulled from a registry.
    documents.retain(|value| !(value.is_null() || (value["kind"].is_null() && value["Pulled"].is_string())));
    let mut objects = (!documents.is_empty()).then(Vec::new);
    for (number, document) in (1..).zip(documents) {
        let flattened = flatten(format!("document {number}"), document, objects.get_or_insert_default());
        flattened.map_err(|fault| fault.noting_pasted(&text))?;
    }
    Ok(objects)
}

/// Every document of `text` that is not empty.
pub(crate) fn json_documents(text: &str) -> Result<Vec<Value>, Fault> {
    // kubectl splits a file at these lines before it parses, so a comment needs no space there.
    let is_separator = |line: &str| {
        let rest = line.strip_prefix("---").filter(|rest| !rest.trim_end().contains('\r'));
        rest.is_some_and(|rest| matches!(rest.trim_start().chars().next(), None | Some('#')))
    };
    let mut text: String =
        text.split_inclusive('\n').map(|line| if is_separator(line) { "---\n" } else { line }).collect();
    // Each repair costs another reading of the text, so a large one gets fewer.
    let mut repairs = 0..100.min((64 << 20) / text.len().max(1));
    loop {
        let fault = match tree::documents(&text, Rules::Kubectl) {
            Ok(found) => return Ok(found.into_iter().map(|node| to_json(&node, false)).collect()),
            Err(fault) => fault,
        };
        let is_repairable = |at: &usize| REPAIRABLE.iter().any(|start| text[*at..].starts_with(start));
        let (at, _) = fault
            .offset
            .filter(is_repairable)
            .zip(repairs.next())
            .ok_or_else(|| fault.noting_pasted(&text))?;
        text.remove(at);
    }
}

pub(super) fn to_json(node: &Node, wants_text: bool) -> Value {
    let entry = |(key, node): &(String, Node)| {
        (key.clone(), to_json(node, wants_text || TEXT_KEYS.contains(&&**key)))
    };
    match &node.value {
        tree::Value::Null => Value::Null,
        tree::Value::Scalar { text, is_text } if wants_text || is_text.get() => text.as_str().into(),
        tree::Value::Scalar { text, .. } => yaml_1_1(text).unwrap_or_else(|| text.as_str().into()),
        tree::Value::List(items) => items.iter().map(|item| to_json(item, wants_text)).collect(),
        tree::Value::Map(entries) => entries.iter().map(entry).collect(),
    }
}

fn yaml_1_1(word: &str) -> Option<Value> {
    match word {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if word.starts_with('_') => None,
        _ => {
            let digits = word.replace('_', "");
            let octal = i64::from_str_radix(&digits, 8).ok().filter(|_| digits.starts_with('0'));
            let whole = octal.or_else(|| digits.parse::<serde_yaml::Number>().ok()?.as_i64());
            whole
                .map(Value::from)
                .or_else(|| serde_json::Number::from_f64(digits.parse().ok()?).map(Value::from))
        }
    }
}

fn flatten(place: String, mut value: Value, objects: &mut Vec<FileObject>) -> Result<(), Fault> {
    let item_kind = item_kind(&value);
    let items = match (&mut value, &item_kind) {
        (Value::Array(items), _) => std::mem::take(items),
        (Value::Object(list), Some(_)) => match list.remove("items") {
            Some(Value::Array(items)) => items,
            Some(Value::Null) | None => Vec::new(),
            Some(_) => return Err(Fault::new(&place, "`items` is not a list; start each item with `- `")),
        },
        (Value::Object(_), None) => {
            objects.push(FileObject { place, value });
            return Ok(());
        }
        _ => {
            return Err(Fault::new(
                "",
                format!("{place} is not a Kubernetes object; remove it, or make it a comment"),
            ));
        }
    };
    let item_kind = item_kind.filter(|kind| !kind.is_empty());
    for (number, mut item) in (1..).zip(items) {
        // The API server leaves the type out of the items of a `PodList`.
        if item_kind.is_some() && item.is_object() && item["kind"].is_null() {
            item["kind"] = item_kind.clone().into();
            item["apiVersion"] = value["apiVersion"].clone();
        }
        flatten(format!("{place}, item {number}"), item, objects)?;
    }
    Ok(())
}

/// If `value` is a list, the kind of its items: `Pod` for a `PodList`, and empty where it does not say.
fn item_kind(value: &Value) -> Option<String> {
    let kind = value["kind"].as_str().unwrap_or("List");
    let (item_kind, end) = kind.split_at_checked(kind.len().checked_sub("List".len())?)?;
    // A custom kind may end in "List" too, but its objects have names.
    let is_list = end.eq_ignore_ascii_case("List")
        && value.get("items").is_some()
        && (item_kind.is_empty() || value["metadata"]["name"].is_null());
    is_list.then(|| item_kind.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        Ok(objects(text)
            .map_err(|fault| fault.to_string())?
            .into_iter()
            .flatten()
            .map(|object| object.value)
            .collect())
    }

    #[test]
    fn every_way_to_write_two_objects_reads_the_same() {
        let [a, b] =
            ["a", "b"].map(|name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}));
        for text in [
            format!("\u{FEFF}---\r\n# nothing\r\n---\r\n{a}\r\n---\r\n{b}\r\n---\r\n"),
            format!("---\r{a}\r--- # b\r{b}\r"),
            format!("\u{FEFF}{a}\n\u{FEFF}---\n\u{FEFF}{b}"),
            format!("\u{FEFF}{a}\n\u{FEFF}{b}\nnull"),
            format!("%YAML 1.1\n--- {a}\n...\n---# b\n{b}\n---\u{A0}\n~"),
            format!("Pulled: example.com/app:1\nDigest: sha256:0\n---\n# Source: a\n{a}\n---\n{b}"),
            format!("{a:#}{b:#}"),
            format!("[{a}, {b}]"),
            format!("items: [{a}, {b}]"),
            format!("kind: List\nmetadata: {{name: all}}\nitems: [{a}, {b}]"),
            format!("kind: List\nitems: [{a}, {{kind: list, items: [{b}]}}, {{kind: List, items: null}}]"),
            "apiVersion: v1\nkind: PodList\nitems: [metadata: {name: a}, metadata: {name: b}]".into(),
            format!("- &a {a}\n- {{<<: *a, metadata: {{name: b}}}}"),
        ] {
            assert_eq!(read(&text), Ok(json!([a, b])), "{text}");
        }
        let custom = json!({"kind": "AllowList", "metadata": {"name": "a"}, "items": [1]});
        assert_eq!(read(&custom.to_string()), Ok(json!([custom])));
        assert!(objects("---\n# nothing").unwrap().is_none() && objects("items: []").unwrap().is_some());
    }

    #[test]
    fn values_are_what_kubectl_makes_of_them() {
        for (text, expected) in [
            ("{a: 1, a: 2}", json!({"a": 2})),
            ("{a: {b: 1}, a: {c: 2}}", json!({"a": {"c": 2}})),
            ("{a: 1, <<: {a: 2, b: 2}, <<: [{c: 3}, {c: 4}], b: 5}", json!({"a": 2, "b": 5, "c": 3})),
            ("{'<<': a, 80: !x b}", json!({"<<": "a", "80": "b"})),
            ("[yes, Off, 'yes', \"no\", !!str on, yES]", json!([true, false, "yes", "no", "on", "yES"])),
            ("[0644, 1_000, '0644', 0x10, 10.0.0.1]", json!([420, 1000, "0644", 16, "10.0.0.1"])),
            ("[100000000000000000000, -1.5, nan, _1, !!bool true]", json!([1e20, -1.5, "nan", "_1", true])),
            ("[!!bool yes, !!int 1_0]", json!([true, 10])),
            (r#"[é, "\'a\'", '\', "\\'"]"#, json!(["é", "'a'", "\\", "\\'"])),
            (
                "{name: 0644, labels: {a: True, v: 1.10}}",
                json!({"name": "0644", "labels": {"a": "True", "v": "1.10"}}),
            ),
            ("{name: y, labels: {backup: yes}}", json!({"name": "y", "labels": {"backup": "yes"}})),
        ] {
            assert_eq!(read(&format!("x: {text}")), Ok(json!([{"x": expected}])), "{text}");
        }
    }

    #[test]
    fn errors_name_the_place_and_quote_no_value() {
        for (text, cause) in [
            ("kind: Pod\n---\nhunter2", "document 2 is not a Kubernetes object"),
            ("kind: List\nitems: {kind: Pod}", "`items` is not a list"),
            ("{\"kind\": \"Pod\"}\n{}\n{\"a\": hunter2}", "JSON: expected value at line 3"),
            ("kind: Secret\ndata: {a: 'hunter2", "line 2"),
            ("kind: Secret\ndata: {a: &a !!int hunter2}", "line 2"),
            ("kind: Pod\n...\nkind: hunter2", "put a line of --- before it"),
            ("kind: Pod\n\u{1b}[0mhunter2", "line 2 has a control character"),
            ("k\0i\0n\0d\0", "save the file as UTF-8"),
            ("kind: Pod\nmetadata:\n\u{A0}\u{A0}name: hunter2", "line 3 has a no-break space"),
            (&format!("a: \"{}\"", "\\'".repeat(101)), "unknown escape character at line 1"),
            ("// hunter2\n{\n\"kind\": \"Pod\"}", "start a comment with #"),
            ("kind:\u{2003}hunter2", "line 1 has an unusual space"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
