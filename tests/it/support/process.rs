//! Child processes whose output a test can wait for.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::JoinHandle,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{until, until_some};

pub const BINARY: &str = env!("CARGO_BIN_EXE_podbell");

/// The built binary.
pub fn podbell() -> Command {
    isolated(BINARY)
}

/// A program of examples/, built now.
pub fn example(name: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch the variables that cargo sets for a test, and would all run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    assert!(cargo.args(["build", "--offline", "--quiet", "--example", name]).status().unwrap().success());
    isolated(&format!("{}/../debug/examples/{name}", env!("CARGO_TARGET_TMPDIR")))
}

/// A command that cannot find the user's own cluster, agent or state.
pub fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", "/nonexistent")
        // Not even root can make this one.
        .env("XDG_STATE_HOME", "/dev/null/state")
        .stdin(Stdio::null());
    command
}

/// A running process; dropping it kills it, and shows its output if the test failed.
pub struct Process {
    pub child: Child,
    stdout: Arc<Mutex<String>>,
    stderr: Arc<Mutex<String>>,
    readers: Vec<JoinHandle<()>>,
}

pub struct Ended {
    /// `None` after a fatal signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Ended {
    Process::spawn(command).wait()
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let (stdout, stdout_reader) = collect(child.stdout.take().unwrap());
        let (stderr, stderr_reader) = collect(child.stderr.take().unwrap());
        Self { child, stdout, stderr, readers: vec![stdout_reader, stderr_reader] }
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// Waits until either stream holds `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        until(&format!("the output {text:?}"), || {
            self.stdout().contains(text) || self.stderr().contains(text)
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> Ended {
        let status = until_some("the process to exit", || self.child.try_wait().unwrap());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Ended { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let lines: Vec<_> = output.lines().collect();
            eprintln!(
                "--- last output of process {} ---\n{}",
                self.child.id(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

fn collect(stream: impl Read + Send + 'static) -> (Arc<Mutex<String>>, JoinHandle<()>) {
    let text = Arc::new(Mutex::new(String::new()));
    let sink = text.clone();
    let reader = std::thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            sink.lock().unwrap().push_str(&String::from_utf8_lossy(&line));
            line.clear();
        }
    });
    (text, reader)
}
