//! A hundred agents on one API server, through its restart.

use std::{thread::sleep, time::Duration};

use k8s_openapi::jiff::Timestamp;

use crate::{
    Score, load, percentile,
    support::{agent::Agent, cluster::Cluster, node::Node},
    watcher::{STANDARD, agent},
};

const AGENTS: usize = 100;
const DOWN: Duration = Duration::from_secs(10);

pub fn run(score: &mut Score) {
    let cluster = Cluster::start();
    let nodes: Vec<Node> = (0..AGENTS).map(|_| Node::on(&cluster)).collect();
    let start = |node: &Node| {
        node.create("stays");
        node.create("goes");
        agent(node, STANDARD)
    };
    let agents: Vec<Agent> = nodes.iter().map(start).collect();
    // So that every watch is behind, and has expired after the restart.
    Node::on(&cluster).create("last-write");
    let before: f64 = agents.iter().map(load::requests).sum();

    cluster.stop_apiserver();
    sleep(DOWN);
    cluster.resume();
    let back = Timestamp::now();
    for node in &nodes {
        node.delete("goes");
        node.create("comes");
    }
    let mut converged = 0;
    for agent in &agents {
        agent.wait_events(4);
        agent.wait_ready();
        converged += usize::from(agent.pod_names("") == ["comes", "stays"]);
    }

    let seconds = |text: &str| -> Vec<f64> {
        let lines = agents.iter().flat_map(|agent| agent.logs(text));
        lines
            .map(|line| {
                line["timestamp"]
                    .as_str()
                    .unwrap()
                    .parse::<Timestamp>()
                    .unwrap()
                    .duration_since(back)
                    .as_secs_f64()
            })
            .collect()
    };
    let lists = seconds("listed the node's pods again");
    let busiest = lists
        .iter()
        .map(|from| lists.iter().filter(|at| (*from..from + 1.0).contains(at)).count())
        .max()
        .unwrap();
    let last = percentile(&[seconds("pod created"), seconds("pod deleted")].concat(), 1.0);
    let requests = (agents.iter().map(load::requests).sum::<f64>() - before) / AGENTS as f64;
    println!(
        "\n## Fleet\n\n{converged} of {AGENTS} agents converged, the last {last:.0} s after the server was ready"
    );
    println!(
        "{requests:.1} attempts per agent, with those that found no server; {} lists in all",
        lists.len()
    );
    println!(
        "The lists came between {:.0} s and {:.0} s, at most {busiest} in one second\n",
        percentile(&lists, 0.0),
        percentile(&lists, 1.0)
    );
    score.target("agents that did not converge", (AGENTS - converged) as f64, 0.0);
    score.target(
        "share of the fleet that listed in the busiest second",
        busiest as f64 / AGENTS as f64,
        0.25,
    );
}
