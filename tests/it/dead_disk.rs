//! A disk or a file that does not answer stops neither deliveries nor a shutdown.

use std::{fs, process::Command};

use rustix::process::Signal;

use crate::support::{
    agent::{Agent, LOG},
    node::Node,
    process::{Process, podbell},
    until,
};

/// Opening a pipe with nobody at its other end blocks, as a dead disk does.
fn replace_with_pipe(node: &Node, name: &str) {
    assert!(Command::new("mkfifo").arg(node.path("pipe")).status().unwrap().success());
    fs::rename(node.path("pipe"), node.path(name)).unwrap();
}

/// An agent whose next save never ends, and the path of its state file.
fn with_a_dead_disk(node: &Node) -> (Agent, String) {
    node.create("a");
    let (agent, file) =
        (node.start(&format!("stateDir: state\n{LOG}")), format!("state/{}/journal", node.name));
    replace_with_pipe(node, &file);
    (agent, file)
}

#[test]
fn a_save_that_hangs_has_failed_and_is_made_good_once_the_disk_answers() {
    let node = Node::new();
    let (agent, file) = with_a_dead_disk(&node);
    node.create("b");
    assert_eq!(agent.wait_log("cannot save state")["cause"], "the disk took over 5s");
    let last = node.create("c");
    assert_eq!(agent.wait_events(3)[1..], ["created added b", "created added c"]);
    assert_eq!(agent.metric("podbell_state_save_failures_total"), 1.0);
    let _reader = fs::File::open(node.path(&file)).unwrap();
    agent.wait_log("state is saved again");
    assert!(node.read(&file).contains(&last));
}

#[test]
fn sigterm_ends_a_reload_that_waits_for_the_disk() {
    let node = Node::new();
    let (mut agent, _) = with_a_dead_disk(&node);
    node.create("b");
    until("the pod", || agent.pod_names("").len() == 2);
    node.write("podbell.yaml", &node.read("podbell.yaml").replace("10ms", "20ms"));
    agent.process.signal(Signal::HUP);
    assert_eq!(agent.terminate().code, Some(0));
    agent.wait_log("podbell stopped");
}

#[test]
fn a_file_that_never_opens_keeps_out_neither_later_reloads_nor_sigterm() {
    let node = Node::new();
    let mut agent = node.start(LOG);
    replace_with_pipe(&node, "podbell.yaml");
    agent.process.signal(Signal::HUP);
    assert!(
        agent.wait_log("configuration not reloaded")["cause"].as_str().unwrap().contains("took over 10s")
    );
    fs::remove_file(node.path("podbell.yaml")).unwrap();
    node.write("podbell.yaml", LOG);
    agent.process.signal(Signal::HUP);
    agent.wait_log("configuration reloaded");

    replace_with_pipe(&node, "podbell.yaml");
    agent.process.signal(Signal::HUP);
    // This open returns once the agent is reading, and then gives it nothing.
    let _writer = fs::File::create(node.path("podbell.yaml")).unwrap();
    assert_eq!(agent.terminate().code, Some(0));
}

#[test]
fn sigterm_ends_a_start_that_waits_for_its_configuration_or_its_state() {
    let node = Node::new();
    replace_with_pipe(&node, "never.yaml");
    let mut run =
        Process::spawn(podbell().args(["run", "--node", "n", "--config"]).arg(node.path("never.yaml")));
    let _writer = fs::File::create(node.path("never.yaml")).unwrap();
    run.signal(Signal::TERM);
    assert_eq!(run.wait().code, Some(0));

    let (agent, file) = with_a_dead_disk(&node);
    drop(agent);
    let mut agent = node.spawn(&format!("stateDir: state\n{LOG}"));
    let _writer = fs::File::create(node.path(&file)).unwrap();
    assert_eq!((agent.get("/healthz").0, agent.terminate().code), (200, Some(0)));
}
