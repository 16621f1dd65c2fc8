//! The command line.

mod exit;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use exit::Exit;

/// Tells programs on a Kubernetes node which pods are there, and when each one comes and goes.
#[derive(Parser)]
#[command(name = "podbell", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The whole `podbell` command. Not part of the library's interface.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // One thread is ample for one node's pods, and each further one costs memory on every node.
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(dispatch(command));
            // A thread stuck on a dead disk must not hold up the exit.
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Exit::error(format!("cannot start the runtime: {error}"))),
    };
    outcome.map_or_else(Exit::report, |()| ExitCode::SUCCESS)
}

async fn dispatch(command: Command) -> Result<(), Exit> {
    match command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "podbell", &mut script);
            exit::print(&String::from_utf8_lossy(&script))
        }
    }
}
