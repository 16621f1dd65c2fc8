//! The names that the manual gives to variables, fields, metrics and log messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::support::{
    agent::LOG,
    cluster::Cluster,
    node::Node,
    process::{BINARY, isolated},
    server::{Server, forward, reply},
};

fn keys(object: &Value) -> String {
    BTreeSet::from_iter(object.as_object().unwrap().keys().cloned()).into_iter().collect::<Vec<_>>().join(" ")
}

#[test]
fn hooks_and_templates_get_their_variables() {
    let (node, receiver) = (Node::new(), Server::agreeing());
    node.create("a");
    let template = "{{ [apiVersion, node, listener, resync, dropped, event.type, events[0].reason, pods[0].name] | tojson }}";
    let _agent = node.start(&format!(
        "listeners:
- {{name: batch, exec: {{command: [sh, -c, 'echo $PODBELL_NODE $PODBELL_RESYNC >batch']}}}}
- {{name: single, exec: {{onCreated: [sh, -c, 'cat >single']}}}}
- {{name: template, webhook: {{url: '{}', perEvent: true, template: '{template}'}}}}",
        receiver.url
    ));
    assert_eq!(node.read("batch"), format!("{} true\n", node.name));
    assert_eq!(
        keys(&node.read("single").parse().unwrap()),
        "apiVersion dropped instance listener node pod reason resync sequence time type"
    );
    assert_eq!(
        receiver.requests()[0].json(),
        json!(["podbell/v1", node.name, "template", true, 0, "created", "resync", "a"])
    );
}

#[test]
fn the_routes_have_the_documented_fields() {
    let node = Node::new();
    node.create("a");
    let agent = node.start("resync: {timeout: 1s}\nlisteners: [{name: fails, exec: {command: ['false']}}]");
    agent.wait_log("delivery failed");
    for (request, status, list) in [
        ("GET /v1/listeners", 200, "listeners"),
        ("GET /v1/backlog", 200, "events"),
        ("POST /v1/resync", 504, "listeners"),
    ] {
        let start = format!("| `{}` |", request.split_once(' ').unwrap().1);
        let row = include_str!("../../docs/api.md").lines().find_map(|line| line.strip_prefix(&start));
        let documented: Value = row.unwrap().split('`').skip(1).step_by(2).map(|key| (key, 0)).collect();
        let answer = agent.ask(request);
        assert_eq!((answer.0, keys(&answer.1[list][0])), (status, keys(&documented)), "{request}");
    }
    assert_eq!(agent.wait_log("requested resync capped")["pending"], 1);
}

#[test]
fn the_metrics_and_their_labels_are_the_documented_ones() {
    /// The name and the label names of `name{a,b}` or `name{a="1",b="2"}`.
    fn parse(series: &str) -> (&str, Vec<&str>) {
        let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
        let labels = labels.split_terminator(',').map(|pair| pair.split('=').next().unwrap());
        (name.trim_end_matches("_count"), labels.collect())
    }
    let rows =
        include_str!("../../docs/operations.md").lines().filter(|line| line.starts_with("| `podbell_"));
    let documented: BTreeMap<_, _> = rows.map(|row| parse(row.split('`').nth(1).unwrap())).collect();

    let node = Node::new();
    let metrics = node.start(LOG).get("/metrics").1;
    let series =
        metrics.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(' ').next().unwrap());
    let served = series.map(parse).filter(|(name, _)| !name.ends_with("_bucket") && !name.ends_with("_sum"));
    assert_eq!(served.collect::<BTreeMap<_, _>>(), documented);
}

#[test]
fn the_log_tells_of_a_server_error() {
    let front = Server::start(|_, out| reply(out, "500 Oops", "nonsense"));
    let node = Node::new().via(&front.url);
    assert_eq!(node.spawn(LOG).wait_log("the API server answers with an error")["level"], "WARN");
}

#[test]
fn the_log_tells_of_a_pod_that_does_not_decode() {
    let front = Server::start(|request, out| {
        forward(Cluster::shared(), request, out, |line| line.replace(r#""image":"odd""#, r#""image":{}"#))
    });
    let node = Node::new().via(&front.url);
    let uid = node.create_with("odd", json!({"spec": {"containers": [{"name": "c", "image": "odd"}]}}));
    assert_eq!(node.spawn(LOG).wait_log("a pod does not decode")["uid"], uid);
}

#[test]
fn the_log_tells_of_a_lack_of_open_files() {
    let (node, mut limited) = (Node::new(), isolated("sh"));
    limited.args(["-c", "ulimit -n 64; exec \"$0\" \"$@\"", BINARY]);
    let agent = node.spawn_as(limited, LOG);
    agent.wait_ready();
    let address = agent.address();
    let connections: Vec<_> = (0..64).map(|_| TcpStream::connect(&address).unwrap()).collect();
    agent.wait_log("cannot accept connections");
    drop(connections);
    assert_eq!(agent.get("/healthz").0, 200);
}
