//! `podbell run` as a test sees it: through its JSON logs, its port and its socket.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::Command,
};

use rustix::process::Signal;
use serde_json::Value;

use super::{
    TIMEOUT, http,
    node::Node,
    process::{Ended, Process, podbell, run},
    until, until_some,
};

pub const SERVER: &str = "server: {http: '127.0.0.1:0', socket: podbell.sock}\n";
pub const LOG: &str = "listeners: [{name: log, rateLimit: {interval: 10ms}, log: {}}]";

pub struct Agent {
    pub process: Process,
    pub socket: PathBuf,
}

impl Node<'_> {
    /// Starts the agent with `config` and both servers, and waits until it is ready.
    pub fn start(&self, config: &str) -> Agent {
        let agent = self.spawn(config);
        agent.wait_ready();
        agent
    }

    pub fn spawn(&self, config: &str) -> Agent {
        self.spawn_as(podbell(), config)
    }

    /// `command` is the binary, or something that runs it.
    pub fn spawn_as(&self, mut command: Command, config: &str) -> Agent {
        self.write("podbell.yaml", &format!("{SERVER}{config}"));
        command.env("XDG_STATE_HOME", self.path("xdg"));
        command.current_dir(&self.dir).args(["run", "--log-format", "json", "--node", &self.name]);
        command.arg("--config").arg(self.path("podbell.yaml")).arg("--kubeconfig").arg(&self.kubeconfig);
        Agent { process: Process::spawn(&mut command), socket: self.path("podbell.sock") }
    }
}

impl Agent {
    /// The log lines whose message holds `text`. Every line must be JSON.
    pub fn logs(&self, text: &str) -> Vec<Value> {
        let all = self.process.stderr();
        let lines = all.lines().filter(|line| line.contains(text));
        let parsed = lines
            .map(|line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}")));
        parsed.filter(|line| line["message"].as_str().unwrap().contains(text)).collect()
    }

    #[track_caller]
    pub fn wait_logs(&self, text: &str, count: usize) -> Vec<Value> {
        until_some(&format!("{count} log lines with {text:?}"), || {
            Some(self.logs(text)).filter(|lines| lines.len() >= count)
        })
    }

    #[track_caller]
    pub fn wait_log(&self, text: &str) -> Value {
        self.wait_logs(text, 1).remove(0)
    }

    /// What a `log` listener has heard, as `type reason name`.
    pub fn events(&self, listener: &str) -> Vec<String> {
        let lines = self
            .logs("pod ")
            .into_iter()
            .filter(|line| line["listener"] == listener && line["type"].is_string());
        lines
            .map(|line| ["type", "reason", "name"].map(|field| line[field].as_str().unwrap()).join(" "))
            .collect()
    }

    /// The events of the listener `log`, once there are at least `count`.
    #[track_caller]
    pub fn wait_events(&self, count: usize) -> Vec<String> {
        self.wait_events_of("log", count)
    }

    #[track_caller]
    pub fn wait_events_of(&self, listener: &str, count: usize) -> Vec<String> {
        until_some(&format!("{count} events of {listener}"), || {
            Some(self.events(listener)).filter(|events| events.len() >= count)
        })
    }

    pub fn address(&self) -> String {
        self.wait_log("serving probes")["address"].as_str().unwrap().to_owned()
    }

    /// A request to the TCP port.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut response = http().get(format!("http://{}{path}", self.address())).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// Ready, and with its watch open, so that it sees every change from here on.
    #[track_caller]
    pub fn wait_ready(&self) {
        until("readiness", || self.get("/readyz").0 == 200 && self.metric("podbell_watch_healthy") == 1.0);
    }

    /// The value of one series, written with its labels.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let metrics = self.get("/metrics").1;
        let value =
            metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
        value.unwrap_or_else(|| panic!("no {series} in {metrics}"))
    }

    /// Sends `request`, such as `GET /v1/watch`, to the socket. Returns the status and the unread body.
    pub fn open(&self, request: &str) -> (u16, BufReader<UnixStream>) {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        // HTTP/1.0 has no chunks to take apart.
        stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let mut stream = BufReader::new(stream);
        let head: Vec<String> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        (head[0].split(' ').nth(1).unwrap().parse().unwrap(), stream)
    }

    pub fn ask(&self, request: &str) -> (u16, Value) {
        let (status, body) = self.open(request);
        (status, serde_json::from_reader(body).unwrap())
    }

    /// The names in `/v1/pods` with these filters.
    pub fn pod_names(&self, query: &str) -> Vec<String> {
        let (status, answer) = self.ask(&format!("GET /v1/pods?{query}"));
        assert_eq!(status, 200, "{answer}");
        names(&answer["pods"])
    }

    pub fn backlog_events(&self) -> Vec<Value> {
        self.ask("GET /v1/backlog").1["events"].as_array().unwrap().clone()
    }

    /// The pending events, as `type name state`.
    pub fn backlog(&self) -> Vec<String> {
        let brief =
            |event: &Value| ["type", "name", "state"].map(|field| event[field].as_str().unwrap()).join(" ");
        self.backlog_events().iter().map(brief).collect()
    }

    #[track_caller]
    pub fn wait_backlog(&self, event: &str) {
        until(event, || self.backlog().iter().any(|pending| pending == event));
    }

    /// Replaces the configuration, and waits until it is in force or refused.
    pub fn reload(&self, node: &Node, config: &str) {
        let reloads = || {
            ["success", "failure"]
                .map(|result| self.metric(&format!("podbell_config_reloads_total{{result=\"{result}\"}}")))
        };
        let before = reloads();
        node.write("podbell.yaml", &format!("{SERVER}{config}"));
        self.process.signal(Signal::HUP);
        until("the reload", || reloads() != before);
    }

    /// Runs one of the commands that use the socket.
    pub fn cli(&self, args: &[&str]) -> Ended {
        run(podbell().args(args).env("PODBELL_SOCKET", &self.socket))
    }

    pub fn terminate(&mut self) -> Ended {
        self.process.signal(Signal::TERM);
        self.process.wait()
    }
}

/// The names in an array of pod records.
pub fn names(pods: &Value) -> Vec<String> {
    pods.as_array().unwrap().iter().map(|pod| pod["name"].as_str().unwrap().to_owned()).collect()
}

/// An event as `type reason name`.
pub fn brief(event: &Value) -> String {
    [&event["type"], &event["reason"], &event["pod"]["name"]].map(|field| field.as_str().unwrap()).join(" ")
}
