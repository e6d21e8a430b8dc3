//! The command line: one file per command.

mod destination;
mod diff;
mod doctor;
mod dump;
pub mod launch;
pub mod list;
mod logging;
pub mod options;
mod print;
mod report;
mod results;
pub mod select;
mod serve;
mod signals;
mod stall_wait;
mod status;
mod top;
pub mod tracing;
mod usage;
mod watch;

use clap::{Parser, Subcommand};
use logging::say;
use status::Status;
use std::process::ExitCode;

/// Find out why a Go service is slow: who waited, for what, which line is to blame, and what to try.
#[derive(Parser)]
#[command(name = "gmp-probe", version, override_usage = USAGE)]
#[command(subcommand_negates_reqs = true, arg_required_else_help = true, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// Say more on stderr, the BPF programs' own diagnostics included
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,

    #[command(flatten)]
    watch: watch::Args,
}

const USAGE: &str = "\
gmp-probe [OPTIONS] <--pid <PID>|--name <NAME>|--container <CONTAINER>>
       gmp-probe [OPTIONS] -- <PROGRAM> [ARGS]...
       gmp-probe <COMMAND> [OPTIONS]";

const EXAMPLES: &str = "\
Examples:
  sudo gmp-probe --pid 1234               watch for ten seconds, then report
  sudo gmp-probe -- ./server --port 8080  start a program and watch it until it exits
  sudo gmp-probe --pid 1234 --until 50ms --record stall.gmp
                                          wait for a rare stall, and keep the seconds around it
  gmp-probe report stall.gmp -o stall.html
                                          draw a recording as a timeline
  gmp-probe diff before.gmp after.gmp     see whether a fix has helped

Exit status: 0 done, 1 could not do it, 2 wrong usage, 3 a problem under --check.";

#[derive(Subcommand)]
enum Command {
    /// Report on a recording, as text, JSON, HTML, Perfetto or pprof; needs no root
    Report(report::Args),
    /// Compare two recordings: which findings are gone, better, the same, worse or new
    Diff(diff::Args),
    /// Show the scheduler live: findings, Ps, threads and goroutines
    Top(top::Args),
    /// Show the Ps, threads and goroutines right now, and whether the process is stuck
    Dump(dump::Args),
    /// List the Go processes on this host
    List(list::Args),
    /// Check whether this host and a target can be traced, and print the fix if not
    Doctor(doctor::Args),
    /// Serve Prometheus metrics of the given Go processes, or of all
    Serve(serve::Args),
}

pub fn main() -> ExitCode {
    match run(usage::parse().unwrap_or_else(|error| error.exit())) {
        Ok(status) => status,
        Err(error) if destination::reader_went_away(&error) => Status::Done,
        Err(error) => {
            say!("gmp-probe: {error:#}");
            if error.is::<usage::Usage>() { Status::WrongUsage } else { Status::Failed }
        }
    }
    .into()
}

fn run(cli: Cli) -> anyhow::Result<Status> {
    logging::start(cli.verbose);
    match cli.command {
        Some(Command::Report(args)) => report::run(args),
        Some(Command::Diff(args)) => diff::run(args),
        Some(Command::Top(args)) => top::run(args),
        Some(Command::Dump(args)) => dump::run(args),
        Some(Command::List(args)) => list::run(args),
        Some(Command::Doctor(args)) => doctor::run(args),
        Some(Command::Serve(args)) => serve::run(args),
        None => watch::run(cli.watch),
    }
}
