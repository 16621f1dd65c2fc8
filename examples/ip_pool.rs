//! Embeds the agent with a listener of its own, which sizes a node's IP pool as Azure CNS does.
//!
//!     cargo run --example ip_pool -- NODE

use podbell::{Agent, Listener, ListenerError, Notification};

/// Addresses are taken and returned this many at a time.
const BATCH: usize = 16;
/// The share of a batch that is kept free, so that a new pod finds an address at once.
const BUFFER: f64 = 0.5;
const MAX: usize = 250;

#[derive(Default)]
struct Pool {
    size: usize,
}

impl Listener for Pool {
    /// The size follows from the whole view, not from events, so a repeat does no harm.
    async fn notify(&mut self, notification: &Notification) -> Result<(), ListenerError> {
        let demand = notification.pods.len();
        let target = target(demand);
        if target != self.size {
            // A real pool would call its cloud's API here, and return its error to be retried.
            println!("demand {demand}: resizing the pool from {} to {target}", self.size);
            self.size = target;
        }
        Ok(())
    }
}

fn target(demand: usize) -> usize {
    let batches = (BUFFER + demand as f64 / BATCH as f64).ceil();
    MAX.min(BATCH * batches as usize)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let node = std::env::args()
        .nth(1)
        .or(std::env::var("NODE_NAME").ok())
        .ok_or("give the node's name as an argument")?;
    // Demand is the pods that need an address: neither finished nor on the host's network.
    let settings = "match: {hostNetwork: false, finished: false}";
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    Ok(Agent::new(node).listener("pool", settings, Pool::default())?.run(interrupted).await?)
}

#[test]
fn the_target_keeps_half_a_batch_free_up_to_the_maximum() {
    assert_eq!([0, 8, 9, 24, 25, 232, 233, 1000].map(target), [16, 16, 32, 32, 48, 240, 250, 250]);
}
