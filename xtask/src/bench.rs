//! `cargo xtask bench`: what gmp-probe costs, beside other tracers. Run it on a quiet machine.

mod bystander;
mod clients;
mod crowd;
mod footprint;
mod live;
mod overhead;
mod paired;
mod prices;
mod rates;
mod recording;
mod tracer;
mod workload;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;

use crate::harness::Product;

#[derive(clap::Args)]
pub struct Options {
    /// What to measure
    #[arg(default_values = ["overhead", "bystander", "lost", "ps", "footprint", "fleet", "top"])]
    parts: Vec<Part>,
    /// Windows for each side of a comparison, and repeats of a timing
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(2..))]
    rounds: u32,
    /// Seconds in a window
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    window: u64,
    /// Seconds after which `overhead` gives up narrowing an interval to ±1%
    #[arg(long, default_value_t = 60)]
    patience: u64,
    /// The workloads of `overhead` [default: all]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<workload::Name>,
    /// The other tracers of `overhead`
    #[arg(long, value_delimiter = ',', num_args = 0.., default_values = ["runtime-trace", "offcputime"])]
    peers: Vec<tracer::Peer>,
    /// Seconds of `soak`
    #[arg(long, default_value_t = 600)]
    soak: u64,
    #[command(flatten)]
    product: Product,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// CPU time an operation on each workload, beside the printed cost
    Overhead,
    /// The cost to a process that is not watched
    Bystander,
    /// Lost events at the highest switch rate
    Lost,
    /// The cost per event with 256 Ps against 2
    Ps,
    /// The cost with 1,000 to a million goroutines, beside Go's goroutine profile
    Goroutines,
    /// Start-up, exit and peak memory, with a 250 MB binary and with 10,000 threads
    Footprint,
    /// The kernel's part in each hit, from which gmp-probe works out its cost
    Prices,
    /// The cost and memory of `serve` with 50 targets
    Fleet,
    /// The cost and memory of `top`
    Top,
    /// Memory over a long run with thread churn
    Soak,
    /// The cost and size of a recording
    Record,
    /// The speed and memory of `gmp-probe report`, and the HTML timeline's frame time
    Replay,
}

/// What every part needs.
struct Bench<'a> {
    options: &'a Options,
    gmp_probe: PathBuf,
}

impl Bench<'_> {
    fn windows(&self, count: u64) -> Duration {
        Duration::from_secs(count * self.options.window)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let bench = Bench { options, gmp_probe: options.product.binary()? };
    options.parts.iter().try_for_each(|part| match part {
        Part::Overhead => overhead::run(&bench),
        Part::Bystander => bystander::run(&bench),
        Part::Lost => rates::lost_events(&bench),
        Part::Ps => rates::cost_by_ps(&bench),
        Part::Goroutines => crowd::run(&bench),
        Part::Footprint => footprint::run(&bench),
        Part::Prices => prices::run(&bench),
        Part::Record => recording::cost(&bench),
        Part::Replay => recording::replay(&bench),
        Part::Fleet => live::fleet(&bench),
        Part::Top => live::top(&bench),
        Part::Soak => footprint::soak(&bench),
    })
}
