//! `waitForStop`, with plain directories for the cgroup tree.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{agent::Agent, node::Node, until};

const CONFIG: &str = "stateDir: state\nhost: {cgroups: cgroup}\nlisteners:
- {name: log, sticky: true, waitForStop: true, rateLimit: {interval: 10ms}, log: }
- {name: prompt, rateLimit: {interval: 10ms}, log: }";

/// Runs a pod, and returns its cgroup's directory.
fn run_pod(node: &Node, name: &str) -> std::path::PathBuf {
    let dir = node.path(&format!("cgroup/kubepods/besteffort/pod{}", node.create(name)));
    fs::create_dir_all(&dir).unwrap();
    node.set_status(name, json!({"phase": "Running"}));
    dir
}

fn deletes(agent: &Agent) -> Vec<String> {
    agent.events("log").into_iter().filter(|event| event.starts_with("deleted")).collect()
}

#[test]
fn a_delete_waits_for_the_cgroup_across_a_crash_and_delays_no_other_listener() {
    let node = Node::new();
    let [_, slow, quick] = ["living", "slow", "quick"].map(|name| run_pod(&node, name));
    let mut agent = node.start(CONFIG);
    let cgroup = agent.ask("GET /v1/pods?name=slow").1["pods"][0]["cgroup"].take();
    assert_eq!(node.path(&format!("cgroup{}", cgroup.as_str().unwrap())), slow);
    ["slow", "quick"].iter().for_each(|name| node.delete(name));
    assert_eq!(agent.wait_events_of("prompt", 5)[3..], ["deleted removed slow", "deleted removed quick"]);
    assert_eq!(agent.wait_logs("waiting for a deleted pod to stop", 2)[0]["event"], "deleted");
    until("both to wait", || agent.backlog() == ["deleted quick stopping", "deleted slow stopping"]);
    assert_eq!(agent.metric("podbell_listener_stopping{listener=\"log\"}"), 2.0);
    assert_eq!(deletes(&agent), [""; 0]);

    agent.process.signal(Signal::KILL);
    agent.process.wait();
    fs::remove_dir(quick).unwrap();
    let agent = node.start(CONFIG);
    assert_eq!(agent.events("log"), ["deleted missed quick", "created resync slow", "created resync living"]);
    assert!(agent.cli(&["backlog"]).stdout.contains(" stopping "));
    fs::remove_dir(slow).unwrap();
    assert_eq!(agent.wait_events(4)[3], "deleted missed slow");
    assert_eq!(agent.metric("podbell_listener_stopping{listener=\"log\"}"), 0.0);
}

#[test]
fn a_cgroup_that_appears_late_is_waited_for() {
    let node = Node::new();
    run_pod(&node, "living");
    let late = node.path(&format!("cgroup/kubepods/besteffort/pod{}", node.create("late")));
    let agent = node.start(CONFIG);
    node.delete("late");
    agent.wait_log("waiting for a deleted pod to stop");
    fs::create_dir(&late).unwrap();
    // The poll that finds this one stopped has seen the other's cgroup.
    let witness = run_pod(&node, "witness");
    fs::remove_dir(witness).unwrap();
    node.delete("witness");
    until("the witness", || deletes(&agent) == ["deleted removed witness"]);
    fs::remove_dir(late).unwrap();
    until("the delete", || deletes(&agent).len() == 2);
}

#[test]
fn a_tree_that_vanishes_or_shows_no_running_pod_holds_the_deletes() {
    let node = Node::new();
    let [living, gone, _] = ["living", "gone", "skipped"].map(|name| run_pod(&node, name));
    let agent = node.start(CONFIG);
    let (kubepods, aside) = (node.path("cgroup/kubepods"), node.path("aside"));
    fs::rename(&kubepods, &aside).unwrap();
    ["gone", "skipped"].iter().for_each(|name| node.delete(name));
    assert_eq!(agent.wait_log("their deletes are held")["level"], "ERROR");
    agent.wait_backlog("deleted skipped stopping");
    fs::rename(&aside, &kubepods).unwrap();
    agent.wait_log("the cgroup tree can be read again");

    fs::remove_dir(&living).unwrap();
    assert!(
        agent.wait_logs("their deletes are held", 2)[1]["cause"]
            .as_str()
            .unwrap()
            .contains("none of the node's")
    );
    fs::remove_dir(gone).unwrap();
    let uid = agent.backlog_events()[1]["uid"].take();
    assert_eq!(agent.cli(&["skip", "--listener", "log", "--uid", uid.as_str().unwrap()]).code, Some(0));
    assert_eq!((agent.backlog(), deletes(&agent).len()), (vec!["deleted gone stopping".to_owned()], 0));
    fs::create_dir(living).unwrap();
    until("the delete", || deletes(&agent) == ["deleted removed gone"]);
}

#[test]
fn a_wrong_or_missing_mount_is_refused_with_the_remedy() {
    let node = Node::new();
    fs::create_dir_all(node.path("cgroup/system.slice")).unwrap();
    for (config, remedy) in
        [(CONFIG, "mount the node's /sys/fs/cgroup"), ("host: {proc: absent}", "mount the node's /proc")]
    {
        let ended = node.spawn(config).process.wait();
        assert!(ended.code == Some(1) && ended.stderr.contains(remedy), "{}", ended.stderr);
    }
    let agent = node.start("stateDir: state");
    agent.reload(&node, CONFIG);
    assert!(agent.wait_log("configuration not reloaded")["cause"].as_str().unwrap().contains("and restart"));
}

#[test]
fn a_shutdown_says_that_it_forgets_a_held_delete() {
    let node = Node::new();
    run_pod(&node, "slow");
    let mut agent = node.start(&CONFIG.replace("stateDir: state", "stateDir: false"));
    node.delete("slow");
    agent.wait_backlog("deleted slow stopping");
    agent.terminate();
    let warning = agent.wait_log("stopping with events undelivered");
    assert_eq!(
        json!([warning["listener"], warning["backlog"], warning["remembered"]]),
        json!(["log", 1, false])
    );
}
