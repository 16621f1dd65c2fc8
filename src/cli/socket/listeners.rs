//! `podbell listeners`, `resync`, `backlog` and `skip`.

use reqwest::Method;

use super::{
    client::{SocketArgs, parse},
    columns::age,
};
use crate::{
    cli::output::{
        Format,
        exit::{Exit, print},
    },
    model::api::{BacklogEvent, BacklogReply, ListenerReport, ListenersReply, ResyncProgress, ResyncReply},
    util::text,
};

#[derive(clap::Args)]
pub(crate) struct ListenerArgs {
    #[command(flatten)]
    socket: SocketArgs,
    /// Only this listener; repeat it for more
    #[arg(long, value_name = "NAME")]
    listener: Vec<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("events").required(true))]
pub(crate) struct SkipArgs {
    #[command(flatten)]
    socket: SocketArgs,
    /// The listener whose events to skip
    #[arg(long, value_name = "NAME")]
    listener: String,
    /// The events of the pod with this UID, as `podbell backlog` shows it; a pod that is only held is forgotten
    #[arg(long, group = "events")]
    uid: Option<String>,
    /// All of its pending events
    #[arg(long, group = "events")]
    all: bool,
}

pub(crate) async fn list(args: &SocketArgs) -> Result<(), Exit> {
    let line = args.ask(Method::GET, "/v1/listeners", &[]).await?;
    let ListenersReply { listeners, refused_reload } = parse(&line)?;
    let ago = |time: Option<String>| time.map(|time| age(Some(&time)) + " ago");
    let row = |report: ListenerReport| {
        let error = ago(report.last_error_time)
            .zip(report.last_error)
            .map(|(when, cause)| format!("{when}: {cause}"));
        vec![
            report.name,
            report.kind,
            if report.failing { "Failing" } else { "OK" }.into(),
            report.pods.to_string(),
            report.backlog.to_string(),
            ago(report.last_success).unwrap_or_default(),
            age(report.backlog_since.as_deref()),
            error.unwrap_or_default(),
        ]
    };
    args.show(
        &line,
        "NAME KIND STATUS PODS BACKLOG LAST-SUCCESS OLDEST-PENDING LAST-ERROR",
        listeners.into_iter().map(row),
    )?;
    refused_reload.filter(|_| args.output == Format::Table).map_or(Ok(()), |refused| {
        let (when, cause) = (age(Some(&refused.time)), text::printable(&refused.cause));
        print(&format!("\nA reload was refused {when} ago, so these are the earlier listeners: {cause}\n"))
    })
}

pub(crate) async fn resync(args: &ListenerArgs) -> Result<(), Exit> {
    let line = args.ask(Method::POST, "/v1/resync").await?;
    let ResyncReply { complete, listeners } = parse(&line)?;
    let row = |late: ResyncProgress| {
        let status = if late.complete { "Complete" } else { "Capped" };
        vec![late.name, status.into(), late.pending.to_string(), late.last_error.unwrap_or_default()]
    };
    let shown = args.socket.show(&line, "NAME RESYNC PENDING LAST-ERROR", listeners.into_iter().map(row));
    // The verdict stands even if nobody reads the table.
    if complete {
        shown
    } else {
        Err(Exit::timed_out(
            "the resync was capped by resync.timeout; the agent keeps retrying, see its logs",
        ))
    }
}

pub(crate) async fn backlog(args: &ListenerArgs) -> Result<(), Exit> {
    show_events(&args.socket, &args.ask(Method::GET, "/v1/backlog").await?)
}

pub(crate) async fn skip(args: &SkipArgs) -> Result<(), Exit> {
    let which = args.uid.as_deref().map_or(("all", "true"), |uid| ("uid", uid));
    let query = [("listener", &*args.listener), which];
    show_events(&args.socket, &args.socket.ask(Method::POST, "/v1/skip", &query).await?)
}

impl ListenerArgs {
    async fn ask(&self, method: Method, path: &str) -> Result<String, Exit> {
        let query: Vec<(&str, &str)> = self.listener.iter().map(|name| ("listener", name.as_str())).collect();
        self.socket.ask(method, path, &query).await
    }
}

fn show_events(args: &SocketArgs, line: &str) -> Result<(), Exit> {
    let row = |event: BacklogEvent| {
        vec![
            event.listener,
            event.kind.to_string(),
            event.reason.to_string(),
            event.namespace,
            event.name,
            event.uid,
            event.state.to_string(),
            age(Some(&event.since)),
            event.attempts.to_string(),
            event.blocked_by.unwrap_or_default(),
            event.last_error.unwrap_or_default(),
        ]
    };
    let titles = "LISTENER EVENT REASON NAMESPACE NAME UID STATE AGE ATTEMPTS BLOCKED-BY LAST-ERROR";
    args.show(line, titles, parse::<BacklogReply>(line)?.events.into_iter().map(row))
}
