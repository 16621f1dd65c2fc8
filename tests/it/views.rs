//! `reasons`, `when` and tracked keys in the running agent.

use std::fs;

use serde_json::{Value, json};

use crate::support::node::Node;

#[test]
fn a_when_that_fails_on_one_pod_affects_no_other() {
    let node = Node::new();
    let sized = |size: &str| json!({"metadata": {"labels": {"size": size}}});
    node.create_with("small", sized("1"));
    let when = format!("node == '{}' and range(pod.labels.size | int) | list | length > 1", node.name);
    let agent = node.start(&format!("listeners: [{{name: log, match: {{when: \"{when}\"}}, log: }}]"));
    for (name, size) in [("odd", "x"), ("huge", "999999999"), ("large", "2")] {
        node.create_with(name, sized(size));
    }
    agent.wait_events(1);
    node.patch("large", sized("x"));
    node.patch("small", sized("3"));
    assert_eq!(agent.wait_events(2), ["created added large", "created added small"]);
    let failed: Vec<Value> =
        agent.logs("match.when failed").into_iter().map(|mut line| line["pod"].take()).collect();
    assert_eq!(failed, ["odd", "huge", "large"].map(|name| json!(format!("{}/{name}", node.namespace))));
}

#[test]
fn an_eviction_matches_and_only_the_tracked_annotation_is_a_change() {
    let node = Node::new();
    node.create("a");
    let agent = node
        .start("listeners: [{name: log, match: {reasons: [Evicted]}, track: [annotations.a.io/x], log: }]");
    node.set_status("a", json!({"phase": "Failed", "reason": "Evicted"}));
    agent.wait_events(1);
    for key in ["a.io/x", "other"] {
        node.patch("a", json!({"metadata": {"annotations": {key: "1"}}}));
        agent.wait_events(3);
    }
    node.delete("a");
    assert_eq!(
        agent.wait_events(4),
        ["created added a", "deleted changed a", "created changed a", "deleted removed a"]
    );
}

#[test]
fn state_without_the_newer_fields_gives_no_change_and_no_delete() {
    let node = Node::new();
    let mut pod: Value = serde_json::from_str(include_str!("../fixtures/pod.json")).unwrap();
    pod["metadata"]["namespace"] = json!(node.namespace);
    let uid = node.create_with("web-0", pod.clone());
    node.set_status("web-0", pod["status"].take());

    // The row that 0.1 saved of this very pod.
    let saved = include_str!("../fixtures/state/0.1/log.jsonl").lines().nth(1).unwrap();
    let mut entry = serde_json::from_str::<Value>(saved).unwrap()[1].take();
    assert_eq!((&entry["pod"]["name"], entry["pod"].get("limits")), (&json!("web-0"), None));
    (entry["pod"]["uid"], entry["pod"]["namespace"]) = (json!(uid), json!(node.namespace));
    let row = format!("[{},{entry}]\n", crc32fast::hash(entry.to_string().as_bytes()));
    fs::create_dir_all(node.path(&format!("state/{}", node.name))).unwrap();
    node.write(
        &format!("state/{}/log.jsonl", node.name),
        &format!("{{\"format\":1,\"length\":{:<20}}}\n{row}", 0),
    );

    let track = "[ips, labels, annotations, containerIds, ready, phase, restarts, requests, labels.app]";
    let agent = node.start(&format!(
        "stateDir: state\nlisteners: [{{name: log, match: {{when: pod.workload}}, track: {track}, log: }}]"
    ));
    assert_eq!(agent.wait_log("state restored")["pods"], 1);
    assert_eq!(agent.events("log"), ["created resync web-0"]);
}
