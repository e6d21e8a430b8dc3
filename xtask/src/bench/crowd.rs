//! What sampling goroutines costs as their number grows, beside Go's own goroutine profile.

use anyhow::Result;

use super::{
    Bench,
    paired::{Estimate, interleave},
    workload::Program,
};
use crate::harness::{Table, median, number};

const CROWDS: [u32; 4] = [1_000, 10_000, 100_000, 1_000_000];

#[derive(Clone, Copy)]
enum Side {
    Alone,
    Watched,
    Profiled,
}

#[derive(Default)]
struct Window {
    per_second: f64,
    accounted: f64,
    samples_per_second: f64,
    peak_megabytes: f64,
}

pub fn run(bench: &Bench) -> Result<()> {
    let table = Table::begin(&[
        "Goroutines",
        "Throughput with gmp-probe, %",
        "With the profile, %",
        "Accounted cost, % of its CPU time",
        "Samples a second",
        "Peak memory, MB",
    ])?;
    for crowd in CROWDS {
        let mut program =
            Program::spawn(Program::command("crowd")?.arg(crowd.to_string()))?.ready()?;
        let sides = [Side::Alone, Side::Watched, Side::Profiled];
        let windows =
            interleave(bench.options.rounds, &sides, |&side| measure(bench, &mut program, side))?;
        let change = |side: Side| {
            Estimate::paired(&windows[0], &windows[side as usize], |a, b| {
                (b.per_second / a.per_second - 1.0) * 100.0
            })
        };
        let watched = |figure: fn(&Window) -> f64| {
            median(windows[Side::Watched as usize].iter().map(figure)).unwrap_or_default()
        };
        table.row(&[
            crowd.to_string(),
            change(Side::Watched)?.to_string(),
            change(Side::Profiled)?.to_string(),
            format!("{:.2}", watched(|it| it.accounted) * 100.0),
            format!("{:.0}", watched(|it| it.samples_per_second)),
            format!("{:.0}", watched(|it| it.peak_megabytes)),
        ])?;
    }
    Ok(())
}

fn measure(bench: &Bench, program: &mut Program, side: Side) -> Result<Window> {
    let speed = |program: &mut Program| number(&program.run(bench.windows(1))?["per_second"]);
    match side {
        Side::Alone => Ok(Window { per_second: speed(program)?, ..Window::default() }),
        Side::Profiled => {
            program.obey("profile")?;
            let per_second = speed(program)?;
            program.obey("unprofile")?;
            Ok(Window { per_second, ..Window::default() })
        }
        Side::Watched => {
            let probe =
                crate::harness::Probe::attach_open_ended(&bench.gmp_probe, program.pid(), &[])?;
            let per_second = speed(program)?;
            let status = procfs::process::Process::new(probe.process.pid() as i32)?.status()?;
            let report = probe.interrupt()?.succeeded()?.json()?;
            let capture = &report["capture"];
            Ok(Window {
                per_second,
                accounted: number(&capture["cost"]["share"])?,
                samples_per_second: number(&report["goroutines"]["samples"])?
                    / number(&capture["duration_ns"])?
                    * 1e9,
                peak_megabytes: status.vmhwm.unwrap_or(0) as f64 / 1024.0,
            })
        }
    }
}
