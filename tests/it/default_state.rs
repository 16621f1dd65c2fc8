//! Where the state is when the configuration names none, and the flags that win over the file.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use rustix::process::Signal;

use crate::support::{
    agent::{Agent, LOG},
    cluster::Cluster,
    node::Node,
    process::{BINARY, Process, isolated, podbell},
    proxy::Proxy,
};

const HOOK: &str =
    "listeners: [{name: hook, exec: {onDeleted: [sh, -c, 'echo $PODBELL_POD_NAME >>deleted']}}]";

/// `podbell run` in the node's directory, with no home.
fn command(node: &Node) -> Command {
    let mut command = podbell();
    command.current_dir(&node.dir).args(["run", "--log-format", "json", "--node", &node.name]);
    command.env("KUBECONFIG", &node.kubeconfig).env_remove("XDG_STATE_HOME").env_remove("HOME");
    command
}

fn start(node: &Node, command: &mut Command) -> Agent {
    let agent = Agent { process: Process::spawn(command), socket: node.path("podbell.sock") };
    agent.wait_log("startup resync complete");
    agent
}

/// The directory in which such a run keeps its state, if any.
fn state_of(node: &Node, command: &mut Command) -> Option<String> {
    let mut agent = start(node, command);
    agent.terminate();
    let path = agent.logs("keeping state").pop()?["path"].take();
    Some(path.as_str()?.strip_suffix(&format!("/{}", node.name))?.to_owned())
}

fn without_home() -> Command {
    let mut command = isolated("env");
    command.args(["XDG_STATE_HOME=", "HOME=/dev/null/home", BINARY]);
    command
}

#[test]
fn the_shortest_configuration_sends_the_delete_that_it_missed_while_killed() {
    for (setting, expected) in [("", "a\n"), ("stateDir: false\n", "")] {
        let (node, config) = (Node::new(), format!("{setting}{HOOK}"));
        node.create("a");
        let mut agent = node.start(&config);
        agent.process.signal(Signal::KILL);
        agent.process.wait();
        node.delete("a");
        node.start(&config);
        assert_eq!(node.read("deleted"), expected);
        assert_eq!(node.path("xdg").exists(), setting.is_empty());
    }
}

#[test]
fn the_flag_wins_then_the_file_then_systemd_then_the_users_directory() {
    let node = Node::new();
    let path = |name: &str| node.path(name).display().to_string();
    let state = |setting: Option<&str>, flags: &[&str], variables: &[(&str, String)]| {
        let mut command = command(&node);
        if let Some(setting) = setting {
            node.write("podbell.yaml", &format!("{setting}\n{LOG}"));
            command.args(["--config", "podbell.yaml"]);
        }
        state_of(&node, command.args(flags).envs(variables.iter().cloned()))
    };
    let all = [
        ("STATE_DIRECTORY", format!("{}:{}", path("unit"), path("second"))),
        ("XDG_STATE_HOME", path("xdg")),
        ("HOME", path("home")),
    ];
    for setting in [None, Some("stateDir: file"), Some("stateDir: false")] {
        assert_eq!(state(setting, &["--state-dir", "flag"], &all).unwrap(), "flag");
    }
    assert_eq!(state(Some("stateDir: file"), &[], &all).unwrap(), "file");
    assert_eq!(state(Some(""), &[], &all).unwrap(), path("unit"));
    assert!(state(Some(""), &[], &all[1..]).unwrap().starts_with(&path("xdg/podbell/")));
    assert!(state(Some(""), &[], &all[2..]).unwrap().starts_with(&path("home/.local/state/podbell/")));
    assert_eq!([Some("stateDir: false"), None].map(|setting| state(setting, &[], &all)), [None, None]);
}

#[test]
fn each_file_and_cluster_has_its_own_directory_however_they_are_reached() {
    let node = Node::new();
    fs::create_dir(node.path("etc")).unwrap();
    symlink("etc", node.path("link")).unwrap();
    ["etc/a.yaml", "etc/b.yaml"].iter().for_each(|name| node.write(name, HOOK));
    let state = |config: &Path, kubeconfig: &Path| {
        let mut command = command(&node);
        command.env("XDG_STATE_HOME", node.path("xdg")).env("KUBECONFIG", kubeconfig);
        state_of(&node, command.arg("--config").arg(config)).unwrap()
    };
    node.create("a");
    let (config, here) = (node.path("etc/a.yaml"), &node.kubeconfig);
    let first = state(&config, here);
    for spelling in ["etc/a.yaml", "./etc/../etc/a.yaml", "link/a.yaml"] {
        assert_eq!(state(spelling.as_ref(), here), first, "{spelling}");
    }
    let proxy = Proxy::to(node.cluster);
    let moved = Node::new().via(&proxy.url());
    assert_eq!(state(&config, &moved.kubeconfig), first);
    assert_ne!(state("etc/b.yaml".as_ref(), here), first);
    let other = Cluster::start();
    assert_ne!(state(&config, &Node::on(&other).kubeconfig), first);
    assert_eq!(node.read("deleted"), "");
}

#[test]
fn without_a_directory_only_a_listener_with_deletes_to_lose_is_refused() {
    let node = Node::new();
    let webhook =
        |keys: &str| format!("listeners: [{{name: hook, webhook: {{url: 'http://127.0.0.1:9'{keys}}}}}]");
    let refused = |text: &str| {
        ["cannot make a state directory (/dev/null/home", "`hook`", "--state-dir", "stateDir: false"]
            .iter()
            .all(|part| text.contains(part))
    };
    let batch = HOOK.replace("onDeleted", "command");
    for config in [HOOK.into(), batch, webhook(""), webhook(", perEvent: true"), webhook(", onDeleted: {}")] {
        let ended = node.spawn_as(without_home(), &config).process.wait();
        assert!(ended.code == Some(1) && refused(&ended.stderr), "{config}: {}", ended.stderr);
    }
    node.spawn_as(without_home(), &format!("stateDir: false\n{HOOK}")).wait_ready();
    for config in [LOG.into(), HOOK.replace("onDeleted", "onCreated"), webhook(", onCreated: {}")] {
        let agent = node.spawn_as(without_home(), &config);
        agent.wait_ready();
        assert_eq!(agent.wait_log("running without state")["level"], "WARN");
        agent.reload(&node, HOOK);
        assert!(refused(agent.wait_log("configuration not reloaded")["cause"].as_str().unwrap()));
    }
}

#[test]
fn the_deployments_flags_win_over_the_file_also_at_a_reload() {
    let node = Node::new();
    let uid = node.create("a");
    let cgroup = format!("/kubepods/besteffort/pod{uid}");
    fs::create_dir_all(node.path(&format!("cgroup{cgroup}"))).unwrap();
    fs::create_dir_all(node.path("proc/7")).unwrap();
    node.write("proc/7/cgroup", &format!("0::{cgroup}\n"));
    let file = "stateDir: /dev/null/state\nserver: {http: '192.0.2.1:80', socket: /dev/null/socket}\n\
                host: {cgroups: /dev/null/cgroup, proc: /dev/null/proc}\n";
    node.write("podbell.yaml", &format!("{file}{LOG}"));
    let flags = "--config podbell.yaml --state-dir state --http 127.0.0.1:0 --socket podbell.sock \
                 --host-cgroups cgroup --host-proc proc";
    let agent = start(&node, command(&node).args(flags.split(' ')));
    agent.wait_ready();
    assert_eq!(agent.ask("GET /v1/pods?pid=7").1["pods"][0]["cgroup"], cgroup);
    assert!(node.path("state").join(&node.name).join("journal").exists());
    agent.reload(&node, LOG);
    agent.wait_log("configuration reloaded");
    assert_eq!(agent.logs("need a restart").len(), 0);
}
