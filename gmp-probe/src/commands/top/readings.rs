//! What is read from the target's memory and not from events: the scheduler and the goroutines.

use crate::{
    dump::{Goroutines, growing_groups},
    os::read_clock,
    target::{
        Symboliser, Target,
        process::Process,
        snapshot::{CensusDepth, Reader, Scheduler},
    },
    views::live::scene::Census,
};
use anyhow::Result;
use gmp_probe_common::time::Nanos;
use rustix::time::ClockId;
use std::{sync::Arc, thread, time::Duration};
use tokio::sync::watch;

const SCHEDULER_PERIOD: Duration = Duration::from_millis(500);
const CENSUS_PERIOD: Duration = Duration::from_secs(2);
/// Growth is judged over this many counts, once they span [`SHORTEST_GROWTH`].
const COUNTS_KEPT: usize = 6;
const SHORTEST_GROWTH: Nanos = Nanos::from_secs(5);
/// A reader rests long enough to take no more than this part of the budget.
const SHARE_OF_BUDGET: f64 = 0.25;

/// None until the first reading, and while the process cannot be read.
type Latest<T> = watch::Receiver<Option<Arc<T>>>;

/// Of the program that the process runs now. The reading stops when this is dropped.
pub struct Readings {
    pub scheduler: Latest<Scheduler>,
    pub census: Latest<Census>,
}

impl Readings {
    pub fn start(target: &Target, budget: f64) -> Result<Self> {
        let process = || target.process().clone();
        Ok(Self { scheduler: scheduler(process(), budget)?, census: census(process(), budget)? })
    }
}

fn scheduler(process: Arc<Process>, budget: f64) -> Result<Latest<Scheduler>> {
    spawn(process, SCHEDULER_PERIOD, budget, |reader, _| reader.scheduler())
}

fn census(process: Arc<Process>, budget: f64) -> Result<Latest<Census>> {
    let mut counts = Vec::<Arc<Goroutines>>::new();
    spawn(process, CENSUS_PERIOD, budget, move |reader, symbols| {
        let goroutines = Arc::new(Goroutines::count(reader, CensusDepth::Origins, symbols)?);
        counts.drain(..counts.len().saturating_sub(COUNTS_KEPT - 1));
        counts.push(goroutines.clone());
        let can_tell = goroutines.at - counts[0].at >= SHORTEST_GROWTH;
        Ok(Census {
            goroutines,
            growth: if can_tell { growing_groups(&counts) } else { Vec::new() },
        })
    })
}

/// On a thread of its own, since a million goroutines take too long for the ring to wait.
fn spawn<T: Send + Sync + 'static>(
    process: Arc<Process>,
    period: Duration,
    budget: f64,
    mut read: impl FnMut(&Reader, &mut Symboliser) -> Result<T> + Send + 'static,
) -> Result<Latest<T>> {
    let (latest, receiver) = watch::channel(None);
    let mut keep_reading = move || {
        let target = Target::open(process.clone())?;
        let (reader, mut symbols) = (Reader::new(&target)?, target.symboliser());
        while !latest.is_closed() {
            let began = read_clock(ClockId::ThreadCPUTime);
            let reading = read(&reader, &mut symbols).inspect_err(|error| log::debug!("{error:#}"));
            latest.send_replace(reading.ok().map(Arc::new));
            let cost = read_clock(ClockId::ThreadCPUTime) - began;
            let rest = Nanos((cost.0 as f64 / (budget * SHARE_OF_BUDGET)) as u64);
            thread::sleep(period.max(rest.into()));
        }
        anyhow::Ok(())
    };
    thread::Builder::new()
        .spawn(move || keep_reading().inspect_err(|error| log::warn!("{error:#}")))?;
    Ok(receiver)
}
