//! `cargo xtask accuracy`: how often gmp-probe is right about programs whose truth is known.

pub mod advice;
mod case;
mod cases;
mod judge;
mod recall;
pub mod recorded;

use std::path::Path;

use anyhow::{Result, ensure};

pub use case::{Case, Setup};
pub use cases::{CORE, VARIATIONS};
pub use judge::agree;

use crate::{
    harness::{self, Observation, Table, median, millis, number},
    host::announce,
};
use case::Delay;

/// How many nearly idle programs run at once.
const SIDE_BY_SIDE: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// Only the cases whose command or expected finding contains this; `healthy` selects those without one
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// Runs of each healthy program
    #[arg(long, default_value_t = 20)]
    healthy_runs: usize,
    /// Runs of each incident: they take turns at Go 1.22 and 1.27 with sampled, light and all probes, and at the defaults
    #[arg(long, default_value_t = 5)]
    incident_runs: usize,
    /// Print instead how many stalls near the threshold are caught
    #[arg(long)]
    recall: bool,
    /// Judge instead the programs of fixtures/waits
    #[arg(long)]
    waits: bool,
    /// Judge instead caddy, etcd, Prometheus and SeaweedFS, in trouble and in health
    #[arg(long)]
    real: bool,
    /// Follow instead the advice for each kind, and judge `gmp-probe diff` on the recordings
    #[arg(long)]
    advice: bool,
    #[command(flatten)]
    product: harness::Product,
}

/// Prints the table, and fails if any run was wrong.
pub fn run(options: &Options) -> Result<()> {
    let Options { filter, incident_runs, healthy_runs, .. } = options;
    let gmp_probe = options.product.binary()?;
    if options.waits {
        return crate::waits::run(&gmp_probe, filter, *incident_runs);
    } else if options.real {
        return crate::real::run(&gmp_probe, filter, *incident_runs, *healthy_runs);
    } else if options.advice {
        return advice::run(&gmp_probe, filter, *incident_runs);
    } else if options.recall {
        return recall::run(&gmp_probe);
    }
    let selected = |case: &&Case| {
        [case.command, expectation(case)].iter().any(|text| text.contains(&options.filter))
    };
    let cases: Vec<_> = CORE.iter().chain(VARIATIONS).filter(selected).collect();
    ensure!(!cases.is_empty(), "no case matches `{}`", options.filter);
    let table =
        Table::begin(&["Program", "Expected", "Runs right", "Own median delay", "Reported"])?;
    let mut wrong = 0;
    for case in cases {
        let runs =
            if case.expected.is_some() { options.incident_runs } else { options.healthy_runs };
        let (right, observations) = examine(case, &gmp_probe, runs);
        wrong += runs - right;
        let [own, reported] = delays(case, &observations);
        table.row(&[
            &format!("`{}`", case.command),
            expectation(case),
            &format!("{right}/{runs}"),
            &own,
            &reported,
        ])?;
    }
    ensure!(wrong == 0, "{wrong} runs were wrong");
    Ok(())
}

fn expectation(case: &Case) -> &'static str {
    case.expected.map_or("healthy", |expected| expected.kind)
}

/// How many runs were right, and what was seen in all that ended.
fn examine(case: &Case, gmp_probe: &Path, runs: usize) -> (usize, Vec<Observation>) {
    let setups: Vec<_> = Setup::rotation().take(runs).collect();
    let (mut right, mut all) = (0, Vec::new());
    for group in setups.chunks(if case.nearly_idle { SIDE_BY_SIDE } else { 1 }) {
        let observations = case.observe(gmp_probe, group).unwrap_or_else(|error| {
            announce(format_args!("{}: {error:#}", case.command));
            Vec::new()
        });
        for (seen, setup) in observations.iter().zip(group) {
            match case.judge(seen) {
                Ok(()) => right += 1,
                Err(fault) => announce(format_args!("{} ({setup}): {fault:#}", case.command)),
            }
        }
        all.extend(observations);
    }
    (right, all)
}

/// The medians over the runs, by the program and by gmp-probe, where the two measure the same.
fn delays(case: &Case, observations: &[Observation]) -> [String; 2] {
    let Some(expected) =
        case.expected.filter(|it| matches!(it.delay, Delay::Median | Delay::EachEpisode))
    else {
        return Default::default();
    };
    let own = observations.iter().flat_map(|seen| number(&seen.figures["victim_median_ms"]));
    let reported =
        observations.iter().flat_map(|seen| millis(&expected.find(seen)?["delay_ns"]["median"]));
    [median(own), median(reported)].map(|ms| ms.map(|ms| format!("{ms:.1} ms")).unwrap_or_default())
}
