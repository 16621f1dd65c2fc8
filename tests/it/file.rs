//! The `file` listener.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::{agent::names, node::Node, until};

#[test]
fn it_follows_records_unless_track_is_given() {
    let node = Node::new();
    node.create("a");
    let template = "template: \"{% for p in pods %}{{ p.name }}={{ p.phase }} {% endfor %}\"";
    let agent = node.start(&format!(
        "listeners:
- {{name: json, file: {{path: out/pods.json}}}}
- {{name: follows, file: {{path: follows, {template}}}}}
- {{name: events, track: [], file: {{path: events, {template}}}}}"
    ));
    assert_eq!(names(&serde_json::from_str(&node.read("out/pods.json")).unwrap()), ["a"]);
    assert_eq!(node.path("out/pods.json").metadata().unwrap().mode() & 0o777, 0o644);
    node.set_running("a", "10.0.0.1");
    until("the update", || node.read("follows") == "a=Running ");
    until("no pending write", || agent.metric(r#"podbell_listener_backlog{listener="events"}"#) == 0.0);
    assert_eq!(
        (node.read("events"), agent.metric(r#"podbell_listener_notifications_total{listener="events"}"#)),
        ("a=Pending ".into(), 1.0)
    );
    node.create("b");
    until("the create", || node.read("events") == "a=Running b=Pending ");
}

#[test]
fn it_is_replaced_only_when_its_bytes_change_and_on_change_is_retried() {
    let node = Node::new();
    node.write("count", "0");
    node.write(".count.a1B2c3.podbell-tmp", "left by a crash");
    let inode = || node.path("count").metadata().unwrap().ino();
    let first = inode();
    let hook = "[sh, -c, '[ ! -e broken ] && echo $(cat count) $PODBELL_RESYNC >>ran']";
    let agent = node.start(&format!("listeners: [{{name: f, file: {{path: count, template: '{{{{ pods | length }}}}', onChange: {hook}}}}}]"));
    assert_eq!((inode(), node.lines("ran", 1)), (first, vec!["0 true".into()]));
    assert!(!node.path(".count.a1B2c3.podbell-tmp").exists());

    node.write("broken", "");
    node.create("a");
    agent.wait_log("delivery failed");
    assert!(node.read("count") == "1" && inode() != first);
    std::fs::remove_file(node.path("broken")).unwrap();
    assert_eq!(node.lines("ran", 2)[1], "1 false");

    let second = inode();
    node.set_running("a", "10.0.0.1");
    until("the update", || agent.metric(r#"podbell_listener_notifications_total{listener="f"}"#) == 3.0);
    assert_eq!((inode(), node.lines("ran", 2).len()), (second, 2));
}

#[test]
fn the_old_file_stays_while_the_template_fails_on_every_pod() {
    let node = Node::new();
    node.create_with("a", json!({"metadata": {"labels": {"app": "web"}}}));
    let agent = node.start("listeners: [{name: f, file: {path: apps, template: '{% for p in pods %}{{ p.labels.app }};{% endfor %}'}}]");
    node.patch("a", json!({"metadata": {"labels": {"app": null}}}));
    assert!(agent.wait_log("delivery failed")["cause"].as_str().unwrap().contains("undefined"));
    assert_eq!(node.read("apps"), "web;");
    node.patch("a", json!({"metadata": {"labels": {"app": "db"}}}));
    until("the repair", || node.read("apps") == "db;");
}
