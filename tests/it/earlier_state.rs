//! The import of format 1. The real 0.2 binary wrote the fixtures, with `config`, and was then killed.

use std::{fs, path::PathBuf, thread, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{agent::Agent, node::Node};

const FIXTURES: [(&str, &str); 2] = [
    ("hook", include_str!("../fixtures/state/0.2/hook.jsonl")),
    ("log", include_str!("../fixtures/state/0.2/log.jsonl")),
];
const HOOK: &str = "[sh, -c, 'test ! -e fail-$PODBELL_EVENT-$PODBELL_POD_NAME && echo $PODBELL_EVENT $PODBELL_POD_NAME >>calls']";
const MARKER: &str = "{\"format\":2}\n";

fn config() -> String {
    format!(
        "stateDir: state\nlisteners:
- {{name: log, log: }}
- {{name: hook, once: true, sticky: true, exec: {{onCreated: {HOOK}, onDeleted: {HOOK}}}}}"
    )
}

fn dir(node: &Node) -> PathBuf {
    node.path("state").join(&node.name)
}

/// A node on which the fixtures' pods `confirmed` and `skipped` live on. `failing` and `gone` are deleted.
/// Returns the files of its state.
fn upgraded() -> (Node<'static>, [(String, String); 2]) {
    let node = Node::new();
    let living = ["confirmed", "skipped"].map(|name| (name, node.create(name)));
    let adapt = |line: &str| {
        let mut entry = serde_json::from_str::<Value>(line).unwrap()[1].take();
        if let Some((_, uid)) = living.iter().find(|(name, _)| entry["pod"]["name"] == *name) {
            (entry["pod"]["uid"], entry["pod"]["namespace"]) = (json!(uid), json!(node.namespace));
        }
        format!("[{},{entry}]\n", crc32fast::hash(entry.to_string().as_bytes()))
    };
    let files = FIXTURES.map(|(listener, journal)| {
        let (rows, header) = (journal.lines().skip(1).map(adapt).collect::<String>(), |length| {
            format!("{{\"format\":1,\"length\":{length:<20}}}\n")
        });
        (format!("{listener}.jsonl"), header(header(0).len() + rows.len()) + &rows)
    });
    restore(&node, &files);
    (node, files)
}

fn restore(node: &Node, files: &[(String, String)]) {
    let _ = fs::remove_dir_all(dir(node));
    fs::create_dir_all(dir(node)).unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir(node).join(name), text).unwrap());
}

/// The failing delete goes last, and the creates that were confirmed or skipped do not come again.
#[track_caller]
fn assert_whole(node: &Node, agent: &Agent) {
    assert_eq!(node.read("calls"), "deleted gone\ndeleted failing\n");
    assert_eq!(
        agent.events("log"),
        ["deleted missed gone", "created resync confirmed", "created resync skipped"]
    );
    assert_eq!(agent.logs("damaged"), [Value::Null; 0]);
    fs::remove_file(node.path("calls")).unwrap();
}

#[test]
fn the_state_of_0_2_opens_whole_and_then_makes_0_2_refuse_it() {
    let (node, files) = upgraded();
    let agent = node.start(&config());
    assert_whole(&node, &agent);
    assert!(files.iter().all(|(name, _)| fs::read_to_string(dir(&node).join(name)).unwrap() == MARKER));
    drop(agent);
    node.delete("skipped");
    let agent = node.start(&config());
    assert_eq!((node.read("calls").as_str(), agent.logs("importing").len()), ("deleted skipped\n", 0));

    // A backup that is copied over the markers gives each listener its own file again.
    drop(agent);
    files.iter().for_each(|(name, text)| fs::write(dir(&node).join(name), text).unwrap());
    assert!(files.iter().all(|(name, text)| fs::read_to_string(dir(&node).join(name)).unwrap() == *text));
}

#[test]
fn a_kill_at_any_instant_of_the_import_loses_nothing() {
    let (mut node, files) = upgraded();
    // More files make the import long enough for a kill to fall between its steps.
    let more = (0..40).map(|n| (format!("more-{n}.jsonl"), files[0].1.clone()));
    let files: Vec<(String, String)> = files.iter().cloned().chain(more).collect();
    // With no list, nothing is delivered, so each round has the same state to lose.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = json!({"server": format!("https://{}", silent.local_addr().unwrap())});
    let mut other = node.cluster.custom_kubeconfig(server, json!({"token": "none"}), "default");
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..12 {
        restore(&node, &files);
        std::mem::swap(&mut node.kubeconfig, &mut other);
        let mut agent = node.spawn(&config());
        let (imported, deadline) =
            (dir(&node).join("journal"), std::time::Instant::now() + crate::support::TIMEOUT);
        agent.wait_log("keeping state");
        // Every other kill comes just after the journal is in place, among the markers.
        while round % 2 == 1 && !imported.exists() && std::time::Instant::now() < deadline {
            thread::yield_now();
        }
        thread::sleep(Duration::from_micros(random.u64(0..if round % 2 == 1 { 3000 } else { 60_000 })));
        agent.process.signal(Signal::KILL);
        agent.process.wait();

        std::mem::swap(&mut node.kubeconfig, &mut other);
        let agent = node.start(&config());
        assert_whole(&node, &agent);
        let kept = agent.logs("not configured");
        assert!(kept.len() == 40 && kept.iter().all(|line| line["pods"] == 4), "round {round}: {kept:?}");
    }
}

#[test]
fn a_damaged_file_is_set_aside_and_its_sound_rows_are_imported() {
    let (node, [hook, (name, text)]) = upgraded();
    let damaged = text.replace(r#""name":"confirmed""#, r#""name":"confirmex""#);
    restore(&node, &[hook, (name, damaged.clone())]);
    let agent = node.start(&config());
    let line = agent.wait_log("a state file is damaged");
    assert_eq!(fs::read_to_string(node.path(line["set_aside"].as_str().unwrap())).unwrap(), damaged);
    assert_eq!((&line["salvaged"], &agent.events("log")[0]), (&json!(2), &"deleted missed gone".to_owned()));
    assert_eq!(node.read("calls"), "deleted gone\ndeleted failing\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_the_old_files_until_the_import_can_be_saved() {
    let (node, files) = upgraded();
    let fill = "mv state old && mkdir state && mount -t tmpfs -o size=128k tmpfs state && cp -r old/* state && \
                { head -c 131072 /dev/zero >state/filler 2>/dev/null; true; }";
    let agent = crate::state::after_mounting(&node, fill, &config());
    agent.wait_ready();
    assert!(agent.wait_log("cannot save state")["cause"].as_str().unwrap().contains("No space left"));
    assert_whole(&node, &agent);
    let inside = PathBuf::from(format!("/proc/{}/root{}", agent.process.child.id(), dir(&node).display()));
    assert!(files.iter().all(|(name, text)| fs::read_to_string(inside.join(name)).unwrap() == *text));
    fs::remove_file(inside.with_file_name("filler")).unwrap();
    agent.wait_log("state is saved again");
    assert!(files.iter().all(|(name, _)| fs::read_to_string(inside.join(name)).unwrap() == MARKER));
}
