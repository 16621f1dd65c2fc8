//! What a pod writes cannot change the shape of a file or a body, or stop a file for other pods.

use serde_json::json;

use crate::support::{
    node::Node,
    process::{podbell, run},
    server::Server,
    until,
};

#[test]
fn a_note_adds_no_key_to_a_body_and_is_only_percent_encoded_in_a_path() {
    let (node, receiver, note) = (Node::new(), Server::agreeing(), r#"x", "admin": true, "y": ""#);
    node.create_with("a", json!({"metadata": {"annotations": {"note": note}}}));
    let request = json!({
        "path": "/{{ event.pod.annotations.note[:2] }}",
        "template": r#"{"note": "{{ event.pod.annotations.note }}", "ready": {{ event.pod.ready }}}"#,
    });
    let _agent = node.start(&format!(
        "listeners: [{{name: w, webhook: {{url: '{}', onCreated: {request}}}}}]",
        receiver.url
    ));
    let request = receiver.wait(1).remove(0);
    assert_eq!((request.json(), request.path.as_str()), (json!({"note": note, "ready": false}), "/x%22"));
}

#[test]
fn an_annotation_adds_no_line_to_a_hosts_file() {
    let node = Node::new();
    node.create_with("a", json!({"metadata": {"annotations": {"host": "shop\n10.6.6.6 bank.example"}}}));
    node.set_running("a", "10.0.0.1");
    let template = json!("{% for pod in pods %}{{ pod.ips[0] }} {{ pod.annotations.host }}\n{% endfor %}");
    let _agent =
        node.start(&format!("listeners: [{{name: f, file: {{path: hosts, template: {template}}}}}]"));
    assert_eq!(node.read("hosts"), "10.0.0.1 shop\\n10.6.6.6 bank.example\n");
}

const TEAMS: &str = "listeners: [{name: f, file: {path: teams, template: '{% for pod in pods %}{{ pod.labels.team }};{% endfor %}'}}]";

#[test]
fn a_pod_without_the_label_is_left_out_and_named_once() {
    let node = Node::new();
    let label = |team: Option<&str>| json!({"metadata": {"labels": {"team": team}}});
    let shows = |content: &str| until(content, || node.read("teams") == content);
    node.write("teams", "old");
    node.create_with("a", label(Some("red")));
    let uid = node.create("b");
    let agent = node.start(TEAMS);
    assert_eq!(node.read("teams"), "red;");
    let line = agent.wait_log("a pod is left out of the file");
    assert_eq!([&line["pod"], &line["uid"]], [&json!(format!("{}/b", node.namespace)), &json!(uid)]);
    assert!(line["cause"].as_str().unwrap().contains("team"), "{line}");

    node.create_with("c", label(Some("blue")));
    shows("red;blue;");
    node.patch("b", label(Some("green")));
    shows("red;green;blue;");
    node.patch("a", label(None));
    shows("green;blue;");
    let named = agent.wait_logs("a pod is left out of the file", 2);
    assert_eq!(named[1]["pod"], format!("{}/a", node.namespace));
    assert!(agent.logs("delivery failed").is_empty());
}

#[test]
fn preview_names_the_pod_that_is_left_out() {
    let node = Node::new();
    node.write("podbell.yaml", TEAMS);
    let pod = |name: &str, labels| json!({"metadata": {"namespace": "shop", "name": name, "uid": name, "labels": labels}});
    node.write(
        "pods.json",
        &json!({"items": [pod("a", json!({})), pod("b", json!({"team": "red"}))]}).to_string(),
    );
    let args = ["preview", "--config", "podbell.yaml", "--pods", "pods.json"];
    let ended = run(podbell().args(args).current_dir(&node.dir));
    let expected = "writes teams:\n  red;\n  FAILED: shop/a is left out of the file: the template fails";
    assert!(ended.code == Some(1) && ended.stdout.contains(expected), "{}", ended.stdout);
}

#[test]
fn the_manuals_table_of_escapes_is_true() {
    let node = Node::new();
    node.write(
        "pod.json",
        r#"{"kind": "Pod", "metadata": {"name": "a", "uid": "1", "annotations": {"n": "a\"b"}}}"#,
    );
    node.write("podbell.yaml", "listeners: [{name: f, file: {path: out, templateFile: template}}]");
    let (_, section) = include_str!("../../docs/listeners.md").split_once("### Escaping").unwrap();
    let rows = section.split("###").next().unwrap().lines().filter(|line| line.starts_with("| `"));
    let cell = |row: &str, index| row.split('`').nth(index).unwrap().replace("\\|", "|") + "\n";
    let (templates, outputs): (String, String) = rows.map(|row| (cell(row, 1), cell(row, 3))).unzip();
    node.write("template", &format!("{{% set note = pods[0].annotations.n %}}{templates}"));
    let args = ["preview", "--config", "podbell.yaml", "--pods", "pod.json", "--execute"];
    let ended = run(podbell().args(args).current_dir(&node.dir));
    assert!(ended.code == Some(0) && !outputs.is_empty(), "{}{}", ended.stdout, ended.stderr);
    assert_eq!(node.read("out"), outputs);
}
