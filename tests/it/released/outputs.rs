//! Payloads, hook variables, routes, metrics and state.

use std::{fs, io::BufRead, path::Path};

use serde_json::{Map, Value, json};

use super::{OBSERVED, assert_kept, copy_directory, create_pod, placeholder, releases};
use crate::support::{
    agent::{Agent, LOG},
    node::Node,
    server::Server,
    until,
};

/// Fields whose values differ from run to run, or are prose.
const VARYING: [&str; 8] =
    ["instance", "sequence", "time", "createdAt", "lastSuccess", "lastError", "lastErrorTime", "error"];

/// What a test saw, by topic, less whatever is particular to this run.
struct Observations {
    topics: Map<String, Value>,
    /// Texts of this run, and what stands for each.
    names: [(String, &'static str); 3],
}

impl Observations {
    fn new(node: &Node, uid: &str) -> Self {
        let names =
            [(node.name.clone(), "NODE"), (node.namespace.clone(), "NAMESPACE"), (uid.to_owned(), "UID")];
        Self { topics: Map::new(), names }
    }

    fn add(&mut self, topic: &str, value: Value) {
        let value = self.generalize(value);
        self.topics.insert(topic.to_owned(), value);
    }

    fn generalize(&self, value: Value) -> Value {
        let value = match value {
            Value::String(text) => {
                json!(self.names.iter().fold(text, |text, (from, to)| text.replace(from, to)))
            }
            Value::Array(items) => items.into_iter().map(|item| self.generalize(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, value)| {
                    let value =
                        if VARYING.contains(&&*key) { placeholder(&value) } else { self.generalize(value) };
                    (key, value)
                })
                .collect(),
            other => other,
        };
        if self.topics.get("record") == Some(&value) { json!("<pod>") } else { value }
    }

    #[track_caller]
    fn assert_kept(&self, name: &str) {
        releases().iter().for_each(|release| assert_kept(release, name, &self.topics));
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn record(agent: &Agent) -> Value {
    agent.ask("GET /v1/pods").1["pods"][0].take()
}

#[test]
fn listeners_get_what_they_did() {
    let (node, batch, single) = (Node::new(), Server::agreeing(), Server::agreeing());
    let mut seen = Observations::new(&node, &create_pod(&node));
    let hook = |name: &str| format!("[sh, -c, 'env | grep ^PODBELL_ >{name}.env; cat >{name}']");
    let template = "{{ [apiVersion, node, listener, resync, dropped, event, events, pods] | tojson }}";
    let agent = node.start(&format!(
        "listeners:
- {{name: command, exec: {{command: {}}}}}
- {{name: per-event, exec: {{onCreated: {}, onDeleted: {}}}}}
- {{name: file, file: {{path: file, onChange: {}}}}}
- {{name: batch, webhook: {{url: '{}/in'}}}}
- {{name: single, webhook: {{url: '{}/in', perEvent: true}}}}
- {{name: template, webhook: {{url: '{4}/template', perEvent: true, template: '{template}'}}}}",
        hook("command"),
        hook("onCreated"),
        hook("onDeleted"),
        hook("onChange"),
        batch.url,
        single.url,
    ));
    let observe_hook = |seen: &mut Observations, name: &str| {
        seen.add(&format!("{name} input"), parse(&node.lines(name, 1)[0]));
        let variables = node.read(&format!("{name}.env"));
        seen.add(
            &format!("{name} variables"),
            variables.lines().filter_map(|line| line.split_once('=')).collect(),
        );
    };
    seen.add("record", record(&agent));
    seen.add("file", parse(&node.read("file")));
    ["command", "onCreated", "onChange"].iter().for_each(|name| observe_hook(&mut seen, name));
    for request in [batch.requests(), single.requests()].concat() {
        let body = request.json();
        let topic = format!("webhook {}", body["listener"].as_str().unwrap_or("template"));
        let content_type = &request.headers["content-type"];
        seen.add(&topic, json!([request.method, request.path, content_type, body]));
    }
    node.delete("web-0");
    observe_hook(&mut seen, "onDeleted");
    seen.assert_kept("payloads");
}

#[test]
fn routes_and_metrics_answer_as_they_did() {
    let node = Node::new();
    let uid = create_pod(&node);
    let mut seen = Observations::new(&node, &uid);
    let agent = node.start(
        "resync: {timeout: 2s}\nlisteners: [{name: log, log: }, {name: fails, exec: {command: ['false']}}]",
    );
    agent.wait_log("delivery failed");
    until("a complete resync", || agent.ask("POST /v1/resync?listener=log").0 == 200);
    seen.add("record", record(&agent));
    for request in [
        "GET /v1/pods?ip=10.244.1.8&uid=UID&container=containerd://60b9",
        "GET /v1/pods?namespaces=NAMESPACE,b&excludeNamespaces=c&ownerKinds=StatefulSet&excludeOwnerKinds=Job",
        "GET /v1/pods?labels=app%3Dweb&annotations=prometheus.io/port&minRestarts=3",
        "GET /v1/pods?hasIP=true&hostNetwork=false&ready=true&terminating=false&finished=false",
        "GET /v1/pods?finished=true",
        "GET /v1/pods?nonsense=1",
        "GET /v1/listeners",
        "POST /v1/resync?listener=log",
        "POST /v1/resync?listener=fails",
        "POST /v1/resync?listener=absent",
        "GET /v1/resync",
    ] {
        seen.add(
            request,
            json!(agent.ask(&request.replace("UID", &uid).replace("NAMESPACE", &node.namespace))),
        );
    }
    let (status, stream) = agent.open("GET /v1/watch?hasIP=true");
    let lines: Value = stream.lines().take(2).map(|line| parse(&line.unwrap())).collect();
    seen.add("GET /v1/watch", json!([status, lines]));
    for path in ["/healthz", "/readyz", "/metrics"] {
        seen.add(path, json!({"port": agent.get(path).0, "socket": agent.open(&format!("GET {path}")).0}));
    }
    seen.add("exit code of a capped resync", json!(agent.cli(&["resync"]).code));
    let status =
        agent.cli(&["status", "-o", "json", "pod/web-0", "--kubeconfig", node.kubeconfig.to_str().unwrap()]);
    seen.add("podbell status", parse(&status.stdout));
    seen.assert_kept("routes");

    let metrics = metrics(&agent.get("/metrics").1);
    releases().iter().for_each(|release| assert_kept(release, "metrics", &metrics));
}

/// The type of each metric, and the labels of each series with the values that they take.
fn metrics(text: &str) -> Map<String, Value> {
    let mut found = json!({});
    for line in text.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            found[name]["type"] = json!(kind);
        } else if !line.starts_with('#') {
            let series = line.split(' ').next().unwrap().trim_end_matches('}');
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            found[name]["served"] = json!(true);
            for (label, value) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
                let value = if label == "version" { "<string>" } else { value.trim_matches('"') };
                found[name][label][value] = json!(true);
            }
        }
    }
    serde_json::from_value(found).unwrap()
}

#[test]
fn a_state_directory_opens_and_gives_its_pending_deletes() {
    for release in releases() {
        let node = Node::new();
        copy_directory(&release.join("state"), &node.path(&format!("state/{}", node.name)));
        let agent =
            node.start("stateDir: state\nlisteners: [{name: log, exec: {command: [sh, -c, 'cat >got']}}]");
        assert_eq!(agent.logs("damaged"), [Value::Null; 0]);
        assert_kept(
            &release,
            "state",
            &Map::from_iter([("events".into(), parse(&node.read("got"))["events"].take())]),
        );
    }
}

/// An earlier release skips fields that it does not know, so it can still read this after a rollback.
#[test]
fn state_is_written_as_it_was() {
    let node = Node::new();
    let mut seen = Observations::new(&node, &create_pod(&node));
    let mut agent = node.start(&format!("stateDir: state\n{LOG}"));
    seen.add("record", record(&agent));
    let state = node.path(&format!("state/{}", node.name));
    let journal = fs::read_to_string(state.join("log.jsonl")).unwrap();
    let (header, row) = journal.trim_end().split_once('\n').unwrap();
    let (checksum, entry) = row[1..row.len() - 1].split_once(',').unwrap();
    assert_eq!(checksum, crc32fast::hash(entry.as_bytes()).to_string());
    assert_eq!(parse(header)["length"], journal.len());
    seen.add("header", json!({"format": parse(header)["format"], "width": header.len()}));
    let mut pod = parse(entry)["pod"].take();
    // Only state files have it, and earlier releases ignore it.
    pod.as_object_mut().unwrap().remove("cut");
    seen.add("entry", json!({"row": placeholder(&parse(entry)["row"]), "pod": pod}));

    // The next release's fixture should have a removal too.
    node.create("gone");
    agent.wait_events(2);
    node.delete("gone");
    agent.wait_events(3);
    agent.terminate();
    copy_directory(&state, &Path::new(OBSERVED).join("state"));
    seen.assert_kept("journal");
}
