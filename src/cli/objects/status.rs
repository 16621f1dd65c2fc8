//! `podbell status`.

use std::{error::Error, time::Duration};

use clap::Args;
use serde_json::json;

use super::{ending::Deadline, targets::Targets};
use crate::{
    cli::output::{
        Format,
        exit::{self, Exit, say},
        table::{self, Table},
    },
    objects::{error::ReadError, manifest::Manifest, poller::Poller, rules::Readers, snapshot::ObjectStatus},
    util::duration,
};

/// Without `--watch` someone is waiting for an answer, so a failing read is soon given up.
const TRIES: usize = 3;

#[derive(Args)]
#[command(args_override_self = true)]
pub(crate) struct StatusArgs {
    /// Keep polling, and print only changes
    #[arg(short, long)]
    watch: bool,
    /// Judge the objects in the files as they are written, with no cluster
    #[arg(long, requires = "filename", conflicts_with_all = ["watch", "words", "node", "namespace"])]
    local: bool,
    /// The output format; json is one line for each object
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    polling: PollArgs,
    #[command(flatten)]
    targets: Targets,
}

/// How often to poll, and for how long.
#[derive(Args)]
pub(crate) struct PollArgs {
    /// The pause between polls
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = interval)]
    pub(crate) interval: Duration,
    /// Give up after this long, with exit code 3. 0 is never, where kubectl looks just once; a negative
    /// one is a week
    #[arg(long, value_name = "DURATION", default_value = "0", allow_hyphen_values = true)]
    #[arg(value_parser = duration::parse_timeout)]
    pub(crate) timeout: Duration,
}

impl StatusArgs {
    pub(crate) async fn run(self) -> Result<(), Exit> {
        let mut printer = StatusPrinter { format: self.output, table: None };
        let mut deadline = Deadline::start(self.polling.timeout)?;
        if self.local {
            let manifests = deadline.bound_loading(self.targets.manifests()).await??;
            return printer.print(&manifests.iter().map(Manifest::row).collect::<Vec<_>>());
        }
        let (api, targets) = deadline.bound_loading(self.targets.load(false)).await??;
        let poller = |interval| Poller::new(api, targets, Readers::default(), interval);
        match self.watch {
            true => deadline.bound(watch(poller(self.polling.interval), printer)).await?,
            false => deadline.bound(once(poller(Duration::ZERO), printer)).await?,
        }
    }
}

async fn once(mut poller: Poller, mut printer: StatusPrinter) -> Result<(), Exit> {
    let (_, mut found) = poller.tick().await?;
    for _ in 1..TRIES {
        if !found.errors.is_empty() {
            (_, found) = poller.tick().await?;
        }
    }
    printer.print(&found.rows)?;
    if let Some(why) = found.unknown_types.pop_first() {
        return Err(ReadError::UnknownType(why).into());
    }
    found.empty().iter().for_each(|note| say(note));
    if found.errors.is_empty() { Ok(()) } else { Err(Exit::error(Vec::from_iter(found.errors).join("\n"))) }
}

async fn watch(mut poller: Poller, mut printer: StatusPrinter) -> Result<(), Exit> {
    loop {
        let (before, now) = poller.tick().await?;
        now.notes(&before).iter().for_each(|note| say(note));
        printer.print(&now.changes(&before, |row| row.verdict.clone()))?;
    }
}

fn interval(text: &str) -> Result<Duration, Box<dyn Error + Send + Sync>> {
    let interval = duration::parse(text)?;
    if interval.is_zero() { Err("polls need a pause between them; try 500ms".into()) } else { Ok(interval) }
}

struct StatusPrinter {
    format: Format,
    /// `None` until the heading is printed.
    table: Option<Table>,
}

impl StatusPrinter {
    fn print(&mut self, rows: &[ObjectStatus]) -> Result<(), Exit> {
        if rows.is_empty() {
            return Ok(());
        }
        let cells = rows.iter().map(|row| {
            let status = format!("{:?}", row.verdict.status);
            [&row.kind, &row.namespace, &row.name, &status, &row.verdict.message].map(String::clone)
        });
        exit::print(&match self.format {
            Format::Json => cells.map(json_line).collect(),
            Format::Table => {
                let heading =
                    self.table.is_none().then(|| table::heading("KIND NAMESPACE NAME STATUS MESSAGE"));
                let lines = heading.into_iter().chain(cells.map(Vec::from));
                self.table.get_or_insert_default().render(&lines.collect::<Vec<_>>())
            }
        })
    }
}

fn json_line([kind, namespace, name, status, message]: [String; 5]) -> String {
    let line =
        json!({"kind": kind, "namespace": namespace, "name": name, "status": status, "message": message});
    let mut shown = String::new();
    for c in line.to_string().chars() {
        // JSON allows DEL and the C1 controls as they are, and a terminal may obey them.
        if c.is_control() { shown += &format!("\\u{:04x}", u32::from(c)) } else { shown.push(c) }
    }
    shown + "\n"
}
