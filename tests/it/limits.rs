//! Files that are past a limit, wherever a file is read.

use rustix::process::Signal;

use crate::support::{
    agent::{LOG, SERVER},
    node::Node,
    process::{podbell, run},
    until,
};

fn yaml_bombs() -> [(String, &'static str); 2] {
    let list = |item: &str| format!("[{}]", [item; 5000].join(","));
    [
        (format!("x-a: &a {}\nx-b: {}\n", list("1"), list("*a")), "aliases expand"),
        (format!("x-a: {}", "[".repeat(200_000)), "128 levels"),
    ]
}

fn template_bombs() -> [(String, &'static str); 2] {
    let config =
        |template: &str| format!("listeners: [{{name: a, file: {{path: out, template: \"{template}\"}}}}]");
    [
        (config(&format!("{{{{ 1{} }}}}", " + 1".repeat(100_000))), "over 256 operators"),
        (
            config(&format!("{{% for i in range(100000) %}}{}{{% endfor %}}", "x".repeat(80_000))),
            "limit of 64 MiB",
        ),
    ]
}

#[test]
fn every_command_refuses_them() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("pods.json"), r#"{"items": []}"#).unwrap();
    let refuses = |command: &str, text: &str, cause: &str| {
        std::fs::write(dir.path().join("file"), text).unwrap();
        let ended = run(podbell().args(command.split(' ')).current_dir(&dir));
        assert!(
            ended.code == Some(2) && ended.stderr.contains(cause),
            "{command}: {:?} {}",
            ended.code,
            ended.stderr
        );
    };
    for (text, cause) in yaml_bombs().into_iter().chain(template_bombs()) {
        refuses("check --config file", &text, cause);
        refuses("preview --config file --pods pods.json", &text, cause);
    }
    for (text, cause) in yaml_bombs() {
        refuses("status --local -f file", &text, cause);
    }
    refuses("preview --config file --pods /dev/zero", "listeners: []", "limit of 128 MiB");
}

#[test]
fn a_reload_refuses_them_and_the_agent_goes_on() {
    let node = Node::new();
    let agent = node.start(LOG);
    for (text, cause) in yaml_bombs().into_iter().chain(template_bombs()) {
        node.write("podbell.yaml", &format!("{SERVER}{text}"));
        agent.process.signal(Signal::HUP);
        until(cause, || {
            agent.logs("not reloaded").iter().any(|line| line["cause"].to_string().contains(cause))
        });
    }
    node.create("a");
    assert_eq!(agent.wait_events(1), ["created added a"]);
}
