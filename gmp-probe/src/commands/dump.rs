//! `gmp-probe dump`.

use super::{
    logging::say, options::parse_duration, print::TextOrJson, select::Selection,
    signals::StopSignals, status::Status, tracing::block_on,
};
use crate::{dump::Dumper, output, target::Target};
use anyhow::Result;
use gmp_probe_common::ids::Pid;
use std::time::Duration;

/// A group must grow across several intervals, so that one burst is not taken for a leak.
const GROWTH_INTERVALS: u32 = 4;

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

pub fn run(args: Args) -> Result<Status> {
    let target = Target::open(args.target.resolve()?)?;
    let mut dumper = Dumper::new(&target)?;
    if let Some(duration) = args.duration {
        block_on(count_for(duration, &mut dumper, target.process().pid()))?;
    }
    let dump = dumper.finish()?;
    if args.duration.is_some() && dump.duration.is_none() {
        say!("gmp-probe: it ended too early to judge growth; wait longer, or shorten --duration");
    }
    args.format.print(&dump, |out| output::dump::write(out, &dump, args.all))?;
    Ok(Status::of_check(args.check && dump.has_problem()))
}

async fn count_for(duration: Duration, dumper: &mut Dumper<'_>, pid: Pid) -> Result<()> {
    let mut signals = StopSignals::listen()?;
    say!(
        "Counting the goroutines of pid {pid} for {}; Ctrl-C ends early",
        humantime::format_duration(duration)
    );
    for _ in 0..GROWTH_INTERVALS {
        dumper.count_goroutines()?;
        tokio::select! {
            () = tokio::time::sleep(duration / GROWTH_INTERVALS) => {}
            () = signals.next() => break,
        }
    }
    Ok(())
}
