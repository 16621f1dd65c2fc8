//! Whether the CPU of a start grows in step with the pods, for every kind of listener.

use std::{fs, thread::sleep, time::Duration};

use crate::{
    Score,
    cost::Cost,
    percentile, pods,
    support::{cluster::Cluster, node::Node, server::Server},
    watcher::release,
};

const SIZES: [usize; 2] = [500, 5000];
/// Each figure is the median of this many starts.
const STARTS: usize = 5;

pub fn run(score: &mut Score) {
    let cluster = Cluster::start();
    let (node, receiver) = (Node::on(&cluster), Server::agreeing());
    let listeners = [
        ("log", "log: {}".to_owned()),
        ("file", "file: {path: pods.json}".into()),
        ("exec per notification", "exec: {command: [wc]}".into()),
        ("exec per event", "exec: {onCreated: ['true']}".into()),
        ("exec with only onDeleted", "exec: {onDeleted: ['true']}".into()),
        ("webhook per notification", format!("webhook: {{url: '{}'}}", receiver.url)),
        ("webhook per event", format!("webhook: {{url: '{}', perEvent: true}}", receiver.url)),
    ];
    let mut have = 0;
    let [small, large] = SIZES.map(|size| {
        // Small pods, so that decoding them hides little of the listener's cost.
        pods::in_parallel(have..size, |n| _ = node.create(&format!("pod-{n}")));
        have = size;
        listeners.each_ref().map(|(_, listener)| {
            percentile(&(0..STARTS).map(|_| start_millis(&node, listener, size)).collect::<Vec<_>>(), 0.5)
        })
    });
    println!("\n## Scale\n\n| Listener | CPU of a start, 500 pods (ms) | 5,000 pods (ms) |\n|---|---|---|");
    let rows: Vec<_> = listeners.iter().map(|(title, _)| title).zip(small.into_iter().zip(large)).collect();
    rows.iter().for_each(|(title, (small, large))| println!("| {title} | {small:.0} | {large:.0} |"));
    println!();
    for (title, (small, large)) in rows {
        score.target(&format!("{title}: CPU at 5,000 pods, × that at 500"), large / small, 12.0);
    }
}

fn start_millis(node: &Node, listener: &str, pods: usize) -> f64 {
    let _ = fs::remove_dir_all(node.path("state"));
    let config = format!("stateDir: state\nresync: {{timeout: 10m}}\nlisteners: [{{name: a, {listener}}}]");
    let mut agent = node.spawn_as(release(), &config);
    // Polling its probes would add to its CPU. A slow machine may take longer than a test would wait.
    while agent.logs("startup resync").is_empty()
        && agent.logs("no list of pods").is_empty()
        && agent.process.child.try_wait().unwrap().is_none()
    {
        sleep(Duration::from_millis(200));
    }
    assert_eq!(agent.wait_log("startup resync complete")["pods"], pods);
    Cost::of(&agent).cpu_micros() / 1000.0
}
