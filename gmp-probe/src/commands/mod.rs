//! The command line: one file per command.

mod dump;
pub mod launch;
pub mod list;
pub mod options;
pub mod select;

use clap::{Parser, Subcommand};
use std::{io, process::ExitCode};

/// Find out why a Go program's threads slept, which work waited, and which line is to blame.
#[derive(Parser)]
#[command(name = "gmp-probe", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the Ps, threads and goroutines right now, and whether the process is stuck
    Dump(dump::Args),
    /// List the Go processes on this host
    List(list::Args),
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(status) => status,
        Err(error) if reader_went_away(&error) => ExitCode::SUCCESS,
        Err(error) => {
            anstream::eprintln!("gmp-probe: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Some(Command::Dump(args)) => dump::run(args),
        Some(Command::List(args)) => list::run(args),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn reader_went_away(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let json_kind = || cause.downcast_ref::<serde_json::Error>()?.io_error_kind();
        kind.or_else(json_kind) == Some(io::ErrorKind::BrokenPipe)
    })
}
