//! SIGKILL at random instants, under churn. `PODBELL_KILLS` and `PODBELL_SEED` choose the run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{scope, sleep},
    time::Duration,
};

use fastrand::Rng;
use serde_json::Value;

use crate::support::{
    node::Node,
    server::{Server, reply},
    until,
};

const NAMES: usize = 12;

/// What the test did, and what two listeners made of it.
#[derive(Default)]
struct Books {
    /// A pod is entered just before its delete is asked for.
    doomed: BTreeSet<String>,
    known: BTreeMap<String, BTreeSet<String>>,
    false_deletes: Vec<Value>,
    events: usize,
    missed: usize,
    failures: usize,
}

impl Books {
    fn apply(&mut self, listener: &str, event: &Value) {
        let (known, uid) =
            (self.known.entry(listener.to_owned()).or_default(), event["pod"]["uid"].as_str().unwrap());
        self.events += 1;
        self.missed += usize::from(event["reason"] == "missed");
        if event["type"] == "created" {
            known.insert(uid.to_owned());
        } else if self.doomed.contains(uid) {
            known.remove(uid);
        } else {
            self.false_deletes.push(event.clone());
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_kill_leaks_a_pod_or_gives_a_false_delete() {
    let (kills, mut rng) = (setting("PODBELL_KILLS", 25), Rng::with_seed(setting("PODBELL_SEED", 1)));
    let (books, calm) = (Arc::new(Mutex::new(Books::default())), Arc::new(AtomicBool::new(false)));
    let receiver = Server::start({
        let (books, calm, rng) = (books.clone(), calm.clone(), Mutex::new(rng.fork()));
        move |request, out| {
            let (payload, mut books, mut rng) = (request.json(), books.lock().unwrap(), rng.lock().unwrap());
            let events = payload["events"].as_array().cloned().unwrap_or_else(|| vec![payload.clone()]);
            // A failure may come before, between or after the events take effect.
            let fails = !calm.load(SeqCst) && rng.u8(..5) == 0;
            let applied = if fails { rng.usize(..=events.len()) } else { events.len() };
            events[..applied].iter().for_each(|event| books.apply(&request.path, event));
            books.failures += usize::from(fails);
            reply(out, if fails { "500 Oops" } else { "200 OK" }, "")
        }
    });
    let node = Node::new();
    let listener = |name: &str, per_event: bool| {
        format!(
            "{{name: {name}, rateLimit: {{interval: 10ms}}, webhook: {{url: '{}/{name}', perEvent: {per_event}}}}}",
            receiver.url
        )
    };
    let config =
        format!("stateDir: state\nlisteners: [{}, {}]", listener("batch", false), listener("single", true));

    let (live, lives) = scope(|scope| {
        let (mut churn_rng, node, books, calm) = (rng.fork(), &node, &books, &calm);
        let churn = scope.spawn(move || {
            let (mut live, mut lives) = (BTreeMap::new(), 0);
            while !calm.load(SeqCst) {
                let name = format!("web-{}", churn_rng.usize(..NAMES));
                if let Some(uid) = live.remove(&name) {
                    books.lock().unwrap().doomed.insert(uid);
                    node.delete(&name);
                } else {
                    live.insert(name.clone(), node.create(&name));
                    lives += 1;
                }
                sleep(Duration::from_millis(churn_rng.u64(..15)));
            }
            (live.into_values().collect::<BTreeSet<_>>(), lives)
        });
        let killer = scope.spawn(|| {
            for _ in 0..kills {
                let agent = node.spawn(&config);
                // Most kills fall among the deliveries, however slow the machine; some in the start.
                if rng.u8(..5) > 0 {
                    agent.wait_log("state restored");
                }
                sleep(Duration::from_micros(rng.u64(..250_000)));
                assert_eq!(agent.logs("damaged"), [Value::Null; 0]);
            }
        });
        let killed = killer.join();
        calm.store(true, SeqCst);
        killed.unwrap();
        churn.join().unwrap()
    });

    let agent = node.start(&config);
    agent.wait_log("startup resync complete");
    until("an empty backlog", || {
        agent.ask("GET /v1/listeners").1["listeners"].as_array().unwrap().iter().all(|l| l["backlog"] == 0)
    });
    let books = books.lock().unwrap();
    let Books { events, missed, failures, .. } = *books;
    println!(
        "{kills} kills, {lives} pod lives, {events} events, {missed} missed deletes, {failures} failed deliveries"
    );
    assert_eq!(books.false_deletes, [Value::Null; 0]);
    assert_eq!(books.known, [("/batch".to_owned(), live.clone()), ("/single".to_owned(), live)].into());
    assert!(missed > 0 && failures > 0, "the run was too calm to show anything");
}
