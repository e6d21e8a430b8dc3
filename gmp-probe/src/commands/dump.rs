//! `gmp-probe dump`.

use super::{
    options::{TextOrJson, exit_status, parse_duration},
    select::Selection,
};
use crate::{dump::Dump, output, target::Target};
use anyhow::Result;
use std::{process::ExitCode, time::Duration};

#[derive(clap::Args)]
#[command(group = Selection::required())]
pub struct Args {
    /// Count the goroutines for this long first, and report the groups that keep growing
    #[arg(short, long, value_parser = parse_duration, value_name = "TIME")]
    duration: Option<Duration>,

    /// The result's form
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    format: TextOrJson,

    /// Show every thread, group and runtime frame in the text; JSON always has them
    #[arg(short, long)]
    all: bool,

    /// Exit with status 3 when there is a problem
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    target: Selection,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let target = Target::open(args.target.resolve()?)?;
    if let Some(duration) = args.duration {
        let (pid, duration) = (target.process().pid(), humantime::format_duration(duration));
        anstream::eprintln!("Counting the goroutines of pid {pid} for {duration}");
    }
    let dump = Dump::take(&target, args.duration)?;
    args.format.print(&dump, |out| output::dump::write(out, &dump, args.all))?;
    Ok(exit_status(args.check && dump.has_problem()))
}
