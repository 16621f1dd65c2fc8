//! The programs under measurement: how each starts, what it prints when, and what it costs.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use crate::{
    cost::Cost,
    support::{
        agent::{Agent, SERVER},
        cluster::ADMIN,
        node::Node,
        process::isolated,
        until_some,
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Curl,
    ClientGo,
    Podbell,
    /// An earlier podbell, if `BASELINE_BINARY` names one.
    Baseline,
}

impl Peer {
    /// Those that this run measures. A peer's number is its place here.
    pub fn all() -> Vec<Self> {
        let baseline = std::env::var_os("BASELINE_BINARY").map(|_| Self::Baseline);
        [Self::Curl, Self::ClientGo, Self::Podbell].into_iter().chain(baseline).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Curl => "curl",
            Self::ClientGo => "client-go",
            Self::Podbell => "podbell",
            Self::Baseline => "baseline",
        }
    }

    /// Where it runs, so that two podbells share no socket and no state.
    pub fn directory(self, node: &Node) -> PathBuf {
        node.path(self.name())
    }

    pub fn is_podbell(self) -> bool {
        matches!(self, Self::Podbell | Self::Baseline)
    }
}

pub const STANDARD: &str = "stateDir: state\nlisteners: [{name: log, log: {}}]";

pub struct Watcher {
    peer: Peer,
    child: Child,
    pub started: Instant,
    pub lines: Lines,
}

/// The start of each line of a stream, with the time that it arrived.
#[derive(Clone, Default)]
pub struct Lines(Arc<Mutex<Vec<(Instant, String)>>>);

fn built(variable: &str) -> Command {
    isolated(&std::env::var(variable).expect("run this through `make bench`"))
}

pub fn release() -> Command {
    built("PODBELL_BINARY")
}

/// The release binary, ready, for the parts that have no peer.
pub fn agent(node: &Node, config: &str) -> Agent {
    let agent = node.spawn_as(release(), config);
    agent.wait_ready();
    agent
}

impl Watcher {
    pub fn start(peer: Peer, node: &Node) -> Self {
        let mut command = match peer {
            Peer::Curl => isolated("curl"),
            Peer::ClientGo => built("CLIENT_GO_BINARY"),
            Peer::Podbell => release(),
            Peer::Baseline => built("BASELINE_BINARY"),
        };
        // Always a first start, which has the whole state to save.
        let directory = peer.directory(node);
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir(&directory).unwrap();
        let selector = format!("spec.nodeName={}", node.name);
        match peer {
            Peer::Curl => command
                .args(["--silent", "--no-buffer", "--oauth2-bearer", ADMIN, "--cacert"])
                .arg(node.cluster.ca_file())
                .arg(format!(
                    "{}/api/v1/pods?watch=true&resourceVersion=0&fieldSelector={selector}",
                    node.cluster.url()
                )),
            Peer::ClientGo => command.arg(&node.name),
            Peer::Podbell | Peer::Baseline => {
                fs::write(directory.join("podbell.yaml"), format!("{SERVER}{STANDARD}")).unwrap();
                command.args(["run", "--config", "podbell.yaml", "--node", &node.name])
            }
        };
        let (reader, writer) = std::io::pipe().unwrap();
        let (out, err) = if peer.is_podbell() {
            (Stdio::null(), writer.into())
        } else {
            (writer.into(), Stdio::inherit())
        };
        command.env("KUBECONFIG", &node.kubeconfig).current_dir(directory).stdout(out).stderr(err);
        let (lines, started) = (Lines::of(reader), Instant::now());
        Self { peer, child: command.spawn().unwrap(), started, lines }
    }

    /// When it had all of the node's `pods`.
    pub fn ready(&self, pods: usize) -> Instant {
        match self.peer {
            Peer::Curl | Peer::ClientGo => {
                until_some("the first list", || self.lines.0.lock().unwrap().get(pods - 1).map(|line| line.0))
            }
            Peer::Podbell | Peer::Baseline => {
                self.lines.first(&format!("startup resync complete pods={pods} "))
            }
        }
    }

    pub fn cost(&self) -> Cost {
        Cost(self.child.id())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Lines {
    pub fn of(stream: impl Read + Send + 'static) -> Self {
        let lines = Self::default();
        let sink = lines.clone();
        thread::spawn(move || {
            for mut line in BufReader::with_capacity(1 << 16, stream).split(b'\n').map_while(Result::ok) {
                let at = Instant::now();
                // Enough for the pod's name in every format.
                line.truncate(256);
                sink.0.lock().unwrap().push((at, String::from_utf8_lossy(&line).into_owned()));
            }
        });
        lines
    }

    /// When the first line with `text` came.
    #[track_caller]
    pub fn first(&self, text: &str) -> Instant {
        until_some(text, || {
            self.0.lock().unwrap().iter().find(|line| line.1.contains(text)).map(|line| line.0)
        })
    }

    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }
}
