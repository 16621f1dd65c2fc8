//! A half-edited configuration is accepted, and warned of wherever it is read.

use crate::support::{
    agent::SERVER,
    node::Node,
    process::{podbell, run},
};

#[test]
fn check_run_and_a_reload_warn_of_an_empty_match() {
    let node = Node::new();
    node.create("a");
    let agent = node.start("listeners: [{name: log, match: , log: }]");
    assert_eq!(agent.wait_events(1), ["created resync a"]);
    let cause = agent.wait_log("has an empty key")["cause"].as_str().unwrap().to_owned();
    assert!(cause.starts_with("line 2: listeners[0].match: is empty, so every pod matches"), "{cause}");

    let checked = run(podbell().args(["check", "--config"]).arg(node.path("podbell.yaml")));
    assert_eq!(checked.code, Some(0));
    assert!(checked.stdout.contains(&format!("warning: {cause}\n")), "{}", checked.stdout);

    node.write("podbell.yaml", &format!("{SERVER}listeners: [{{name: log, match: {{labels: ''}}, log: }}]"));
    let warnings = agent.wait_logs("has an empty key", 2);
    assert!(warnings[1]["cause"].as_str().unwrap().contains("match.labels: is empty"));
}

#[test]
fn an_empty_file_is_refused_and_one_without_listeners_is_warned_of() {
    let node = Node::new();
    let config = node.path("podbell.yaml");
    node.write("podbell.yaml", "# cut off here\n");
    for args in [&["check"][..], &["run", "--node", "a"], &["preview", "--pods", "-"]] {
        let ended = run(podbell().args(args).arg("--config").arg(&config));
        assert!(ended.code == Some(2) && ended.stderr.contains("the file is empty; add"), "{}", ended.stderr);
    }
    let agent = node.start("shutdownTimeout: 5s");
    assert_eq!(agent.wait_log("has no `listeners`")["level"], "WARN");
    let checked = run(podbell().args(["check", "--config"]).arg(&config));
    assert!(checked.stdout.contains("warning: the configuration has no `listeners`"), "{}", checked.stdout);
    agent.reload(&node, "");
    agent.wait_logs("has no `listeners`", 2);
}
