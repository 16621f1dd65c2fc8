//! `wait` commands, their durations and their files.

use std::fs;

use serde_json::{Value, json};

use super::{Case, Outcome::*, compare};
use crate::support::{
    cluster::{ADMIN, Cluster},
    until,
};

const A: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";
const B: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n";
const MISSING: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: missing\n";

/// A namespace with the ConfigMaps `a`, which has the label `app=a`, and `b`.
fn namespace() -> String {
    let (cluster, name) = (Cluster::shared(), Cluster::shared().namespace());
    for metadata in [json!({"name": "a", "labels": {"app": "a"}}), json!({"name": "b"})] {
        cluster.post(&format!("/api/v1/namespaces/{name}/configmaps"), &json!({"metadata": metadata}));
    }
    name
}

/// Defines the kind `Gadget` in the group and the category named after `namespace`. Each gadget is at
/// generation 2, with the status given.
fn gadgets(namespace: &str, statuses: &[(&str, Value)]) {
    let (cluster, group) = (Cluster::shared(), format!("{namespace}.example.com"));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema});
    let spec = json!({
        "group": group, "scope": "Namespaced", "versions": [version("v1", true), version("v1beta1", false)],
        "names": {"plural": "gadgets", "kind": "Gadget", "categories": [namespace]},
    });
    let definition = json!({"metadata": {"name": format!("gadgets.{group}")}, "spec": spec});
    cluster.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    let path = format!("/apis/{group}/v1/namespaces/{namespace}/gadgets");
    until("the definition", || {
        [&path, &format!("/apis/{group}")]
            .iter()
            .all(|path| cluster.try_request("GET", path, None).unwrap().0 == 200)
    });
    for (name, status) in statuses {
        cluster.post(
            &path,
            &json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": name}}),
        );
        let patched = cluster.request("PATCH", &format!("{path}/{name}"), Some(&json!({"status": status})));
        assert_eq!(patched["metadata"]["generation"], 2);
    }
}

#[test]
fn conditions() {
    let namespace = namespace();
    let ready = |own: Option<u8>, of_status: Option<u8>| {
        let condition = json!({"type": "Ready", "status": "True", "observedGeneration": own});
        json!({"observedGeneration": of_status, "conditions": [condition]})
    };
    let list = |conditions: &[(&str, Value)]| json!({"conditions": Vec::from_iter(conditions.iter().map(|(name, status)| json!({"type": name, "status": status})))});
    gadgets(
        &namespace,
        &[
            ("undated", ready(None, None)),
            ("old-status", ready(None, Some(1))),
            ("old-condition", ready(Some(1), Some(2))),
            ("new-condition", ready(Some(2), Some(1))),
            ("ahead", ready(None, Some(3))),
            ("twice", list(&[("Ready", Value::Null), ("Ready", json!("False")), ("Ready", json!("True"))])),
            (
                "odd",
                list(&[
                    ("Stalled", json!("True")),
                    ("example.com/Größe", json!("a=b")),
                    ("Flag", json!(true)),
                ]),
            ),
        ],
    );
    let case = |goal: &str, name: &str, timeout: &str| {
        let line = format!("wait --for={goal} gadgets.{namespace}.example.com/{name} --timeout {timeout}");
        Case::new(&format!("{goal} of {name}"), &line).admin(&namespace)
    };
    let met = |condition: &str, name| case(&format!("condition={condition}"), name, "1m");
    let unmet = |condition: &str, name| case(&format!("condition={condition}"), name, "1s").both(TimesOut);
    compare([
        met("Ready", "undated").says("all have Ready=True"),
        met("rEADY=tRUE", "undated"),
        unmet("Ready=False", "undated"),
        unmet("Absent=False", "undated"),
        unmet("Ready", "old-status"),
        unmet("Ready", "old-condition"),
        met("Ready", "new-condition"),
        met("Ready", "ahead"),
        met("Ready=False", "twice"),
        unmet("Ready", "twice"),
        met("EXAMPLE.com/GRÖßE=A=B", "odd"),
        unmet("Ready", "odd"),
        case("create", "odd", "1m"),
        met("Flag", "odd").differs(TimesOut, Succeeds, "an unquoted `true`").with("--timeout 8s"),
        unmet("Ready", "missing").differs(Fails, TimesOut, "waits for it"),
        unmet("Ready=", "undated").differs(TimesOut, Fails, "an empty name or value"),
        case("Condition=Ready", "undated", "1m").both(Fails),
        case("jsonpath={.kind}=Gadget", "undated", "1m").differs(Succeeds, Fails, "`--for=jsonpath`"),
        met("Ready", "undated").with("--for=create").differs(Succeeds, Fails, "A second `--for`"),
    ]);
}

#[test]
fn targets() {
    let namespace = namespace();
    gadgets(&namespace, &[("one", json!({}))]);
    let spec = json!({"containers": [{"name": "app", "image": "app"}]});
    let pod = json!({"metadata": {"name": "web"}, "spec": spec});
    Cluster::shared().post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod);
    let case = |line: &str| Case::new(line, &format!("wait --timeout 1m --for={line}")).admin(&namespace);
    let waits = |line: &str| case(line).with("--timeout 1s").both(TimesOut);
    compare([
        case("CREATE cm a b").says("all created"),
        waits("create cm a missing"),
        case("create cm --all").says("configmap/a").says("configmap/b"),
        case("create cm --all=true -l app=a").says("configmap/a"),
        waits("create secrets --all"),
        case("create secrets,cm --all"),
        case("create all --all").says("pod/web"),
        case(&format!("create {namespace},cm --all")).says("gadget/one").says("configmap/a"),
        waits("create all -l app=none"),
        case("create all/web").both(Fails).says("all is a category"),
        case(&format!("create gadgets.{namespace}.exa/one")),
        case("create ns/default -A"),
        case("create cm/a -A").both(Fails).says("use -n"),
        case(&format!("create cm/a -n default -n {namespace} --all-namespaces=false")),
        case("create --all").both(Fails),
        case("delete cm/missing").says("found no cm/missing"),
        waits("delete cm/a"),
        case("delete secrets --all"),
        waits("delete all --all"),
        case("delete all -l app=none").says("found no all with app=none"),
        case("delete nothings/a").both(Fails),
        case("delete secrets").differs(Fails, Succeeds, "A type with no name"),
        waits("create nothings/a").differs(Fails, TimesOut, "waits for it"),
        case("create cm/a -o name").differs(Succeeds, Fails, "`-o`"),
        Case::new("the kubeconfig at home", "wait --for=create cm/a")
            .kubeconfig(fs::read(Cluster::shared().kubeconfig(ADMIN, &namespace)).unwrap()),
    ]);
}

#[test]
fn durations() {
    let namespace = namespace();
    let case = |goal: &str, timeout: &str| {
        Case::new(timeout, &format!("wait --for={goal} cm/a --timeout={timeout}")).admin(&namespace)
    };
    let read = ["1.5h30m", ".5h", "5.m", "+1m", "1s1m1m", "90000000µs", "90000000μs", "99999h", "-1s", "0"];
    let refused = ["", "30", "1d", "1m30", "1m0", ".s", "--1s", "1e3s"];
    let others = [
        case("delete", ".5s").both(TimesOut).says("timed out after 500ms"),
        case("delete", "0.01m.1s").both(TimesOut).says("timed out after 700ms"),
        case("create", "1s").with("--timeout -1s"),
        case("create", "1min").differs(Fails, Succeeds, "`1min`"),
    ];
    let read = read.map(|timeout| case("create", timeout));
    compare(read.into_iter().chain(refused.map(|timeout| case("create", timeout).both(Fails))).chain(others));
}

#[test]
fn files() {
    let namespace = namespace();
    let case = |name: &str, rest: &str| {
        Case::new(name, &format!("wait --for=create --timeout 1m {rest}")).admin(&namespace)
    };
    let both_found = |case: Case| case.says("configmap/a").says("configmap/b");
    let file = |name: &str, content: &[u8]| case(name, "-f app.yaml").file("app.yaml", content);
    let read = |name: &str, text: &str| both_found(file(name, text.as_bytes()));
    let with_a = |name: &str, rest: &str| read(name, &format!("{A}{rest}\n---\n{B}"));
    let [a, b] =
        ["a", "b"].map(|name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    let two = format!("{A}---\n{B}");
    let utf16: Vec<u8> = format!("\u{FEFF}{two}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let helm =
        format!("---\n# Source: app/none.yaml\n---\n# Source: app/a.yaml\n{A}\n---\n\n---# b\n{B}...\n");
    let tree = |name: &str, rest: &str, below: &str| {
        let files = [
            ("d/a.json", &*a.to_string()),
            ("d/empty.yaml", ""),
            ("d/README.md", "text"),
            ("d/sub/b.yml", below),
        ];
        files.into_iter().fold(case(name, rest), |case, (path, content)| case.file(path, content))
    };
    compare([
        read("Helm's output", &helm),
        read("CRLF and a mark", &format!("\u{FEFF}{}", helm.replace('\n', "\r\n"))),
        both_found(file("UTF-16", &utf16)),
        both_found(file("Latin-1", &[b"# caf\xE9\n", two.as_bytes()].concat())),
        read("joined files with marks", &format!("\u{FEFF}{A}---\n\u{FEFF}{B}")),
        read("joined JSON", &format!("{a:#}\n{b}")),
        read("JSON, then YAML", &format!("{a}\n---\n{B}")),
        read("a List", &json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).to_string()),
        read("a repeated key", &format!("{MISSING}  name: a\n---\n{B}")),
        read("a late merge", &format!("{MISSING}  <<: {{name: a}}\n---\n{B}")),
        with_a("a huge number", "x: 123456789012345678901234567890"),
        with_a("tags", "x: [!!bool yes, !!binary aGk=, !own a]"),
        with_a("an escaped quote", r#"x: "it\'s""#),
        with_a("no indentation in brackets", "x:\n  y: [\na,\n\"b\nc\"]"),
        Case::new("standard input", "wait --for=delete -f -")
            .admin(&namespace)
            .stdin(MISSING)
            .says("found no configmap/missing"),
        case("standard input, read twice", "-f -").stdin(A).differs(Fails, Succeeds, "`--for=create -f -`"),
        file("no kind", b"a: b").both(Fails).says("app.yaml, document 1: it has no `kind`"),
        file("an open quote", format!("{A}x: 'a").as_bytes()).both(Fails).says("line 5"),
        file("text after the end", format!("{A}...\n{B}").as_bytes()).differs(
            Succeeds,
            Fails,
            "after the end of a document",
        ),
        file("a last colon", format!("{A}x: [a:, b]").as_bytes()).differs(Succeeds, Fails, "`[a:, b]`"),
        file("an array", json!([a]).to_string().as_bytes()).differs(Fails, Succeeds, "a bare array"),
        Case::new("nothing", "wait --for=delete -f -").admin(&namespace).stdin("").differs(
            Succeeds,
            Fails,
            "holds no document",
        ),
        both_found(tree("a directory", "-f d", B)),
        both_found(tree("-R", "-Rf {dir}/d/", B)),
        tree("-R=false", "-f d -R=false", MISSING).says("configmap/a"),
        both_found(tree("commas and a pattern", "-f d/a.json,d/*/?.yml", B)),
        case("a selector", "-f app.yaml -l app=a")
            .file("app.yaml", format!("{A}  labels: {{app: a}}\n---\n{B}"))
            .says("configmap/a"),
        case("no manifest", "-f d").file("d/README.md", A).both(Fails).says("has no file that ends in .json"),
        case("no such file", "-f none*.yaml").both(Fails).says("cannot read none*.yaml"),
    ]);
}
