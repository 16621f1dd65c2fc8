//! What the socket's commands share.

use std::path::PathBuf;

use http::Method;
use k8s_openapi::jiff::Timestamp;

use super::client::{self, Answer};
use crate::cli::output::{
    Format,
    exit::{Exit, print},
    table::{Table, heading},
};

#[derive(clap::Args)]
pub(crate) struct SocketArgs {
    /// The agent's socket
    #[arg(long, env = "PODBELL_SOCKET", default_value = "/run/podbell/podbell.sock", value_name = "PATH")]
    socket: PathBuf,
    /// The form of the output
    #[arg(short, long, default_value = "table", value_name = "FORMAT")]
    output: Format,
}

impl SocketArgs {
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Answer, Exit> {
        client::request(&self.socket, method, path, query).await
    }

    pub(super) fn wants_json(&self) -> bool {
        self.output == Format::Json
    }

    /// Prints the answer as it came, or as a table.
    pub(super) fn show(
        &self,
        json: &str,
        titles: &str,
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Result<(), Exit> {
        match self.output {
            Format::Json => print(json),
            Format::Table => print(
                &Table::default().render(&[heading(titles)].into_iter().chain(rows).collect::<Vec<_>>()),
            ),
        }
    }
}

/// The time since `then`, as kubectl's AGE.
pub(super) fn age(then: Option<&str>) -> String {
    let Some(then) = then.and_then(|then| then.parse::<Timestamp>().ok()) else { return String::new() };
    human_duration((Timestamp::now().as_second() - then.as_second()).max(0))
}

/// In one unit, or in two while the first one's count is small.
fn human_duration(seconds: i64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    let two = |large: i64, unit: char, small: i64, subunit: char| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{subunit}"),
    };
    match seconds {
        ..120 => format!("{seconds}s"),
        _ if minutes < 10 => two(minutes, 'm', seconds % 60, 's'),
        _ if hours < 3 => format!("{minutes}m"),
        _ if hours < 8 => two(hours, 'h', minutes % 60, 'm'),
        _ if days < 2 => format!("{hours}h"),
        _ if days < 8 => two(days, 'd', hours % 24, 'h'),
        _ if days < 2 * 365 => format!("{days}d"),
        _ if days < 8 * 365 => two(days / 365, 'y', days % 365, 'd'),
        _ => format!("{}y", days / 365),
    }
}
