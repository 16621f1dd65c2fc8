//! Running one command: its own process group, a timeout, and bounded output.

use std::{
    convert::Infallible,
    future::pending,
    io::{self, Read},
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use futures_util::future::join3;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Command,
    time::{Instant, timeout_at},
};
use tracing::info;

use super::{ListenerError, payload::Payload, reaper::ProcessGroup};
use crate::{
    model::{Event, Notification},
    util::{duration, workers::Workers},
};

/// The end of the output is kept, because that is where a command says what went wrong.
const KEPT_OUTPUT: usize = 2048;
/// What a pipe holds at most; any more comes from a child that outlived the hook.
const PIPE_CAPACITY: u64 = 1024 * 1024;

/// A program and its arguments.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Argv(pub(super) Vec<String>);

impl Argv {
    pub(crate) fn new(words: Vec<String>) -> Result<Self, &'static str> {
        match words.first() {
            _ if words.iter().any(|word| word.contains('\0')) => Err("holds a NUL character; remove it"),
            Some(program) if !program.is_empty() => Ok(Self(words)),
            _ => Err("names no program; write it like [/hooks/run, argument] or [sh, -c, 'a script']"),
        }
    }
}

/// Runs `argv` for `event`, or else for the whole notification. Only exit code 0 is success.
/// Dropping the future ends the process group. `spawner` starts it, which a stuck disk can put off for ever.
pub(super) async fn run(
    Argv(argv): &Argv,
    spawner: &Workers,
    notification: &Notification,
    event: Option<&Event>,
    timeout: Duration,
) -> Result<(), ListenerError> {
    // Arguments may hold secrets, so only the program is ever named.
    let program = &argv[0];
    let mut command = Command::new(program);
    command
        .args(&argv[1..])
        .env("PODBELL_NODE", &notification.node)
        .env("PODBELL_RESYNC", notification.resync.to_string());
    if let Some(Event { kind, reason, pod }) = event {
        command.envs([
            ("PODBELL_EVENT", &kind.to_string()),
            ("PODBELL_REASON", &reason.to_string()),
            ("PODBELL_POD_UID", &pod.uid),
            ("PODBELL_POD_KUBELET_UID", &pod.kubelet_uid),
            ("PODBELL_POD_NAMESPACE", &pod.namespace),
            ("PODBELL_POD_NAME", &pod.name),
            ("PODBELL_POD_IP", &pod.ips.first().cloned().unwrap_or_default()),
            ("PODBELL_POD_IPS", &pod.ips.join(",")),
        ]);
    }
    let input = Payload::new(notification, event);

    let (started, mut tail) = (Instant::now(), OutputTail::default());
    let ended = supervise(command, spawner, input, started + timeout, &mut tail).await.map_err(|error| {
        format!("cannot run {program}: {error}; check its path, its mode and its #! line, and that arguments are separate items")
    })?;
    let (took, output) = (duration::show(started.elapsed()), tail.text());
    let how = match ended.map(|status| (status.code(), status.signal())) {
        Some((Some(0), _)) => {
            info!(program, exit_code = 0, duration = took, output, "hook finished");
            return Ok(());
        }
        Some((Some(code), _)) => format!("exited with code {code} after {took}"),
        Some((None, signal)) => format!("was ended by signal {} after {took}", signal.unwrap_or(0)),
        None => format!("timed out after {}, and its process group was killed", duration::show(timeout)),
    };
    let output = output.map(|output| format!("; output: {output}")).unwrap_or_default();
    Err(format!("{program} {how}{output}").into())
}

/// Waits for the command itself and never for its pipes, which it may ignore or leave to a child.
/// `None` is a timeout.
async fn supervise(
    mut command: Command,
    spawner: &Workers,
    input: Payload,
    deadline: Instant,
    tail: &mut OutputTail,
) -> io::Result<Option<ExitStatus>> {
    let (reader, writer) = io::pipe()?;
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
    let Ok(spawned) = timeout_at(deadline, spawner.run(move |_| ProcessGroup::spawn(command))).await else {
        return Ok(None);
    };
    let (mut group, stdin) = spawned?;
    // tokio's budget makes both yield, even to a hook that reads or prints as fast as it can.
    let feed = async {
        let mut stdin = stdin?;
        for chunk in input {
            // A hook need not read its input.
            stdin.write_all(&chunk).await.ok()?;
        }
        Some(())
    };
    let follow = async {
        let mut chunk = vec![0; 8192];
        while let Ok(read @ 1..) = reader.read(&mut chunk).await {
            tail.push(&chunk[..read]);
        }
    };
    let ended = tokio::select! {
        ended = timeout_at(deadline, group.wait()) => ended.ok().transpose()?,
        (_, (), never) = join3(feed, follow, pending::<Infallible>()) => match never {},
    };
    drop(group);
    // The pipe does not block, so this ends with `WouldBlock` if a child still holds it.
    let mut rest = Vec::new();
    let _ = std::fs::File::from(reader.into_nonblocking_fd()?).take(PIPE_CAPACITY).read_to_end(&mut rest);
    tail.push(&rest);
    Ok(ended)
}

/// The last bytes of a command's output.
#[derive(Default)]
struct OutputTail {
    kept: Vec<u8>,
    skipped: usize,
}

impl OutputTail {
    fn push(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
        let excess = self.kept.len().saturating_sub(KEPT_OUTPUT);
        self.kept.drain(..excess);
        self.skipped += excess;
    }

    fn text(&self) -> Option<String> {
        let text = String::from_utf8_lossy(self.kept.trim_ascii());
        match self.skipped {
            0 => (!text.is_empty()).then(|| text.into_owned()),
            skipped => Some(format!("[{skipped} bytes left out] {text}")),
        }
    }
}
