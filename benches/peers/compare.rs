//! The four watchers side by side: memory, CPU, delay and start.

use std::{
    fs::OpenOptions,
    io::Write,
    os::unix::net::UnixStream,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Score, chart, percentile, pods,
    support::{cluster::Cluster, node::Node},
    watcher::{self, Lines, NAMES, PEERS, Peer, Watcher},
};

const UPDATES: usize = 2000;
const STARTS: usize = 9;
const CREATES: usize = 300;
/// Lets each create be handled alone.
const BETWEEN_CREATES: Duration = Duration::from_millis(25);

/// A row of the table, with a figure for each of `PEERS`.
pub struct Row {
    pub title: String,
    pub figures: [f64; 4],
}

pub fn run(score: &mut Score) {
    let cluster = Cluster::start();
    let node = Node::on(&cluster);
    println!("\n## Beside the peers\n\n| Measure | {} |\n|---|---|---|---|---|", NAMES.join(" | "));
    let row = |title: String, figures: [f64; 4], digits: usize| {
        println!("| {title} | {} |", figures.map(|figure| format!("{figure:.digits$}")).join(" | "));
        Row { title, figures }
    };
    let (mut have, mut drawn, mut targets) = (0, Vec::new(), Vec::new());
    for (size, of_kube_rs, of_kubectl) in [(110, 0.45, 0.18), (1100, 0.13, 0.08)] {
        pods::fill(&node, have..size);
        have = size;
        let [_, _, kube_rs, podbell] =
            row(format!("Start to ready, {size} pods (ms)"), start(&node, size), 0).figures;
        targets.push((format!("start, {size} pods, × kube-rs"), podbell / kube_rs, 1.0));

        let watchers = PEERS.map(|peer| Watcher::start(peer, &node));
        watchers.iter().for_each(|watcher| _ = watcher.ready(size));
        let cpu = row(format!("CPU per update, {size} pods (µs)"), cpu_per_update(&node, &watchers, size), 0);
        targets.push((format!("CPU, {size} pods, × curl"), cpu.figures[3] / cpu.figures[0], 1.5));
        let memory = row(
            format!("Peak memory, {size} pods (MiB)"),
            watchers.each_ref().map(|watcher| watcher.cost().peak_mib()),
            1,
        );
        targets.push((
            format!("memory, {size} pods, × kube-rs"),
            memory.figures[3] / memory.figures[2],
            of_kube_rs,
        ));
        targets.push((
            format!("memory, {size} pods, × kubectl"),
            memory.figures[3] / memory.figures[1],
            of_kubectl,
        ));
        drawn.extend([memory, cpu]);

        if size == 110 {
            let delays = delays(&node, &watchers);
            let median = row(
                "Delay after curl, median (ms)".into(),
                delays.each_ref().map(|delays| percentile(delays, 0.5)),
                2,
            );
            row(
                "Delay after curl, 99th percentile (ms)".into(),
                delays.each_ref().map(|delays| percentile(delays, 0.99)),
                2,
            );
            targets.push(("median delay after curl, ms".into(), median.figures[3], 1.0));
        }
    }
    let bytes = cluster.try_request("GET", &format!("{}/pod-0", node.pods_path()), None).unwrap().1.len();
    let hook = hook_delays(&Node::on(&cluster));
    println!("\nA pod is {bytes} bytes.");
    println!(
        "Delay to a hook with stateDir, after curl: median {:.1} ms, 99th percentile {:.1} ms\n",
        percentile(&hook, 0.5),
        percentile(&hook, 0.99)
    );
    targets.iter().for_each(|(what, figure, limit)| score.target(what, *figure, *limit));
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/performance.svg"), chart::draw(&drawn))
        .unwrap();
}

/// The median of several starts, each with the machine to itself, taken in turns.
fn start(node: &Node, size: usize) -> [f64; 4] {
    let once = |peer: Peer| {
        let watcher = Watcher::start(peer, node);
        millis(watcher.started, watcher.ready(size))
    };
    let rounds: Vec<[f64; 4]> = (0..STARTS).map(|_| PEERS.map(once)).collect();
    std::array::from_fn(|peer| percentile(&rounds.iter().map(|round| round[peer]).collect::<Vec<_>>(), 0.5))
}

/// Each update changes an annotation, and so podbell's record too.
fn cpu_per_update(node: &Node, watchers: &[Watcher; 4], size: usize) -> [f64; 4] {
    let before = watchers.each_ref().map(|watcher| watcher.cost().cpu_micros());
    for n in 0..UPDATES {
        node.patch(
            &format!("pod-{}", n % size),
            json!({"metadata": {"annotations": {"revision": format!("{size}-{n}")}}}),
        );
    }
    // Once all have printed this pod, they have handled every update.
    pods::create(node, "marker");
    watchers.iter().for_each(|watcher| _ = watcher.lines.first("marker"));
    let after = watchers.each_ref().map(|watcher| watcher.cost().cpu_micros());
    node.delete("marker");
    std::array::from_fn(|peer| (after[peer] - before[peer]) / UPDATES as f64)
}

/// For podbell, the time at which a socket subscriber reads the event.
fn delays(node: &Node, watchers: &[Watcher; 4]) -> [Vec<f64>; 4] {
    let mut socket = UnixStream::connect(node.path("podbell.sock")).unwrap();
    socket.write_all(b"GET /v1/watch HTTP/1.0\r\n\r\n").unwrap();
    let subscriber = Lines::of(socket);
    subscriber.first("synced");
    after_first(node, [&watchers[0].lines, &watchers[1].lines, &watchers[2].lines, &subscriber])
}

/// Until a shell hook has started and written a line, with the save before it.
fn hook_delays(node: &Node) -> Vec<f64> {
    assert!(Command::new("mkfifo").arg(node.path("fifo")).status().unwrap().success());
    let fifo = Lines::of(OpenOptions::new().read(true).write(true).open(node.path("fifo")).unwrap());
    pods::fill(node, 0..110);
    let hook = "{onCreated: [sh, -c, 'echo $PODBELL_POD_NAME >fifo']}";
    let _agent = watcher::agent(
        node,
        &format!("stateDir: state\nlisteners: [{{name: hook, rateLimit: {{interval: 0s}}, exec: {hook}}}]"),
    );
    let curl = Watcher::start(Peer::Curl, node);
    curl.ready(110);
    let [_, delays] = after_first(node, [&curl.lines, &fifo]);
    delays
}

/// Creates pods one at a time, and compares when each stream shows them with when the first does.
fn after_first<const N: usize>(node: &Node, streams: [&Lines; N]) -> [Vec<f64>; N] {
    let mut delays = [const { Vec::new() }; N];
    for n in 0..CREATES {
        let name = format!("timed-{n}x");
        streams.iter().for_each(|stream| stream.clear());
        pods::create(node, &name);
        sleep(BETWEEN_CREATES);
        let times = streams.map(|stream| stream.first(&name));
        delays.iter_mut().zip(times).for_each(|(delays, time)| delays.push(millis(times[0], time)));
        node.delete(&name);
        sleep(BETWEEN_CREATES);
    }
    delays
}

fn millis(from: Instant, to: Instant) -> f64 {
    1000.0 * ((to - from).as_secs_f64() - (from - to).as_secs_f64())
}
