//! The level and the fields of each log message. Each function provokes some, and returns the log.

use std::{
    fs,
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{assert_kept, placeholder, releases};
use crate::support::{
    agent::{LOG, SERVER},
    cluster::Cluster,
    node::Node,
    process::{BINARY, isolated},
    server::{Server, forward, hang, reply},
    until,
};

#[test]
fn every_message_has_the_level_and_fields_that_it_had() {
    let runs: [fn() -> String; 8] =
        [deliveries, reloads, state, shutdowns, api_errors, relists, overflow, out_of_files];
    let logs = runs.map(thread::spawn).map(|run| run.join().unwrap()).concat();
    let mut messages = json!({});
    for line in logs.lines() {
        let Value::Object(mut fields) = serde_json::from_str(line).unwrap() else { panic!("{line}") };
        let title = ["level", "message"].map(|key| fields.remove(key).unwrap().as_str().unwrap().to_owned());
        for (key, value) in &fields {
            // Which of a message's lines comes last is up to the timing, so any false counts.
            let seen = &mut messages[title.join(" ")][key];
            if *seen != json!(false) {
                *seen = placeholder(value);
            }
        }
    }
    releases().iter().for_each(|release| assert_kept(release, "logs", messages.as_object().unwrap()));
}

fn deliveries() -> String {
    let (node, receiver) = (Node::new(), Server::agreeing());
    node.create("a");
    let agent = node.start(&format!(
        "resync: {{timeout: 2s}}\nlog: {{level: debug}}\nlisteners:
- {{name: log, log: }}
- {{name: picky, match: {{hasIP: true}}, log: }}
- {{name: file, file: {{path: out}}}}
- {{name: webhook, webhook: {{url: '{}', perEvent: true}}}}
- {{name: hook, exec: {{onCreated: [sh, -c, 'echo output; test -e fixed']}}}}",
        receiver.url
    ));
    agent.wait_log("delivery failed");
    agent.ask("POST /v1/resync");
    node.write("fixed", "");
    until("a complete resync", || agent.ask("POST /v1/resync").0 == 200);
    node.delete("a");
    for message in ["startup resync capped", "requested resync complete", "delivery recovered", "pod deleted"]
    {
        agent.wait_log(message);
    }
    until("a delivery outside a resync", || {
        agent.logs("delivered").iter().any(|line| line["resync"] == false)
    });
    agent.process.stderr()
}

fn reloads() -> String {
    let node = Node::new();
    let agent = node.start("listeners: [{name: changed, log: }, {name: removed, log: }]");
    let listeners = "listeners: [{name: changed, sticky: true, log: }, {name: added, log: }]";
    node.write("next.yaml", &format!("{SERVER}resync: {{timeout: 5s}}\n{listeners}"));
    fs::rename(node.path("next.yaml"), node.path("podbell.yaml")).unwrap();
    agent.wait_log("configuration reloaded");
    agent.wait_log("need a restart");
    node.write("podbell.yaml", "nonsense: 1");
    agent.wait_log("configuration not reloaded");
    agent.process.stderr()
}

fn state() -> String {
    let (node, config) = (Node::new(), format!("stateDir: state\n{LOG}"));
    fs::create_dir_all(node.path(&format!("state/{}", node.name))).unwrap();
    ["log", "other"]
        .iter()
        .for_each(|name| node.write(&format!("state/{}/{name}.jsonl", node.name), "damaged\n"));
    let agent = node.start(&config);
    let second = node.spawn(&config).process.wait();
    fs::rename(node.path("state"), node.path("aside")).unwrap();
    node.write("state", "not a directory");
    node.create("a");
    agent.wait_log("cannot save state");
    fs::remove_file(node.path("state")).unwrap();
    agent.wait_log("state is saved again");
    agent.process.stderr() + &second.stderr
}

fn shutdowns() -> String {
    let logs = [false, true].map(|second_signal| {
        let node = Node::new();
        node.create("a");
        let mut agent = node.spawn(
            "stateDir: false\nlisteners: [{name: a, timeout: 1h, exec: {command: [sh, -c, 'echo >ran; exec sleep 600']}}]",
        );
        node.lines("ran", 1);
        agent.process.signal(Signal::TERM);
        agent.wait_log("shutting down");
        if second_signal {
            agent.process.signal(Signal::TERM);
        }
        agent.process.wait().stderr
    });
    logs.concat()
}

fn api_errors() -> String {
    let statuses = ["401 Unauthorized", "403 Forbidden", "429 Too Many Requests", "500 Oops", "200 OK", ""];
    let logs = statuses.map(|status| {
        let healthy = Arc::new(AtomicBool::new(false));
        let is_healthy = healthy.clone();
        let front = Server::start(move |request, out| match status {
            _ if is_healthy.load(SeqCst) => forward(Cluster::shared(), request, out, |line| line),
            "" => Ok(()),
            _ => reply(out, status, "nonsense"),
        });
        let node = Node::new().via(&front.url);
        let agent = node.spawn(&format!("resync: {{timeout: 1s}}\n{LOG}"));
        front.wait(2);
        agent.wait_log("no list of pods has succeeded");
        healthy.store(true, SeqCst);
        // One recovery is enough.
        if status.is_empty() {
            agent.wait_log("a list has succeeded at last");
            agent.wait_log("the API server is back");
        }
        agent.process.stderr()
    });
    logs.concat()
}

/// The first watch expires and the later ones say nothing, so only lists show what changes.
fn relists() -> String {
    let expired = AtomicBool::new(false);
    let front = Server::start(move |request, out| match request.path.contains("watch=") {
        false => {
            forward(Cluster::shared(), request, out, |line| line.replace(r#""image":"odd""#, r#""image":{}"#))
        }
        true if !expired.swap(true, SeqCst) => {
            reply(out, "200 OK", "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n")
        }
        true => out.write_all(b"HTTP/1.1 200 OK\r\n\r\n").and_then(|()| hang()),
    });
    let node = Node::new().via(&front.url);
    node.create_with("odd", json!({"spec": {"containers": [{"name": "c", "image": "odd"}]}}));
    let agent = node.spawn(&format!("resync: {{relistEvery: 1s}}\n{LOG}"));
    agent.wait_log("after a gap in the watch");
    node.create("a");
    agent.wait_log("the safety relist found differences");
    agent.process.stderr()
}

/// Thousands of pods come and go past a listener that hangs and a subscriber that does not read.
fn overflow() -> String {
    let subscribed = Arc::new(AtomicBool::new(false));
    let is_subscribed = subscribed.clone();
    let front = Server::start(move |request, out| {
        if !request.path.contains("watch=") {
            return forward(Cluster::shared(), request, out, |line| line);
        }
        out.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        until("the subscriber", || is_subscribed.load(SeqCst));
        for n in 0..4000 {
            let name = format!("p{n}");
            let pod =
                json!({"metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": "1"}});
            let events =
                ["ADDED", "DELETED"].map(|kind| format!("{}\n", json!({"type": kind, "object": pod})));
            out.write_all(events.concat().as_bytes())?;
        }
        hang()
    });
    let node = Node::new().via(&front.url);
    let agent = node.start("listeners: [{name: slow, rateLimit: {interval: 1h}, log: }]");
    let _subscriber = agent.open("GET /v1/watch");
    subscribed.store(true, SeqCst);
    agent.wait_log("dropped a pod");
    agent.wait_log("disconnected a subscriber");
    agent.process.stderr()
}

fn out_of_files() -> String {
    let (node, mut limited) = (Node::new(), isolated("sh"));
    limited.args(["-c", "ulimit -n 64; exec \"$0\" \"$@\"", BINARY]);
    let agent = node.spawn_as(limited, LOG);
    agent.wait_ready();
    let address = agent.address();
    let _connections: Vec<_> = (0..64).map(|_| TcpStream::connect(&address).unwrap()).collect();
    agent.wait_log("cannot accept connections");
    agent.process.stderr()
}
