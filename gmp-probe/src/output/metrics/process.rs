//! One process's counters.

use super::histogram::Histogram;
use crate::{
    event::{Event, What},
    model::{Accounts, Cause, Chain, Episode, Kind, Model, Observer, Suspect, ThreadState},
    target::process::{CpuLimit, Throttling},
};
use gmp_probe_common::{
    kinds::{SleepReason, WakeCause},
    maps::Sum,
    time::Nanos,
};
use std::collections::BTreeMap;

/// Each is a series. The delay of any further ones goes under [`OTHER_CULPRITS`].
const MAX_CULPRITS: usize = 16;
const OTHER_CULPRITS: &str = "(other)";

/// What the model does not add up itself. Give it every event, and let it observe the model.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub(super) stalls: BTreeMap<Cause, Sum>,
    pub(super) culprits: BTreeMap<(Kind, String), Nanos>,
    pub(super) wake_latency: Histogram,
    /// The rest are as of the last reading.
    pub(super) sleeps: [Sum; SleepReason::COUNT],
    pub(super) cpu_wait: Nanos,
}

/// All that is exported of one process at one time.
#[derive(Debug)]
pub struct Reading {
    pub(super) labels: Vec<(&'static str, String)>,
    pub(super) counters: Counters,
    pub(super) go_version: String,
    pub(super) ongoing_stall: Option<(Cause, Nanos)>,
    pub(super) wakes: [u64; WakeCause::COUNT],
    pub(super) scheduling_latency: Histogram,
    pub(super) gomaxprocs: usize,
    pub(super) threads: usize,
    pub(super) threads_created: u64,
    pub(super) cpu_limit: Option<f64>,
    pub(super) throttling: Throttling,
    pub(super) events: u64,
    pub(super) lost_events: u64,
}

impl Counters {
    #[inline]
    pub fn note(&mut self, event: &Event) {
        if let What::Sums { sums, .. } = &event.what {
            sums.wakes.iter().for_each(|sum| self.wake_latency.add(sum.count, sum.total));
        }
    }

    pub fn read(&mut self, model: &Model) -> Reading {
        self.add_up_threads(model);
        let totals = model.totals();
        let mut scheduling_latency = Histogram::default();
        for bucket in totals.latencies.values() {
            let middle = (bucket.lower + bucket.upper) / 2;
            scheduling_latency.add(bucket.count, middle * bucket.count);
        }
        let ongoing = model.ongoing_episode();
        Reading {
            labels: labels(model),
            counters: self.clone(),
            go_version: model.program().map(|it| it.go_version.clone()).unwrap_or_default(),
            ongoing_stall: ongoing.map(|episode| (episode.cause, episode.delay())),
            wakes: totals.wakes.each_ref().map(|wakes| wakes.count),
            scheduling_latency,
            gomaxprocs: model.procs().len(),
            threads: model.threads().live().len(),
            threads_created: totals.threads_created,
            cpu_limit: model.cpu_limit().map(CpuLimit::cpus),
            throttling: totals.throttling(),
            events: totals.events,
            lost_events: totals.lost_events,
        }
    }

    /// A sleep under way counts as far as it has come, or an hour's would land in one scrape.
    fn add_up_threads(&mut self, model: &Model) {
        let mut sleeps = [Sum::default(); SleepReason::COUNT];
        let mut cpu_wait = Nanos::ZERO;
        let threads = model.threads();
        let accounts = threads.all().map(|thread| &thread.accounts).chain([&threads.retired]);
        for Accounts { sleeps: ended, run_queue, .. } in accounts {
            cpu_wait += *run_queue;
            for (kind, spans) in ended {
                sleeps[kind.reason as usize].count += spans.count;
                sleeps[kind.reason as usize].total += spans.total;
            }
        }
        for thread in threads.live() {
            if let ThreadState::Asleep(kind) = thread.state {
                sleeps[kind.reason as usize].total += model.watched().to - thread.since;
            }
        }
        // A later event can cut such a sleep short, and Prometheus takes any fall for a restart.
        for (shown, sum) in self.sleeps.iter_mut().zip(sleeps) {
            *shown = Sum { count: sum.count, total: sum.total.max(shown.total) };
        }
        self.cpu_wait = cpu_wait;
    }

    fn blame(&mut self, kind: Kind, suspect: &Suspect, delay: Nanos) {
        let mut key = match suspect {
            Suspect::Code(stack) => (kind, stack.culprit().function.clone()),
            Suspect::Process(process) => (kind, process.name.clone()),
        };
        if self.culprits.len() >= MAX_CULPRITS && !self.culprits.contains_key(&key) {
            key.1 = OTHER_CULPRITS.into();
        }
        *self.culprits.entry(key).or_default() += delay;
    }
}

impl Observer for Counters {
    #[inline]
    fn wake(&mut self, chain: &Chain) {
        self.wake_latency.add(1, chain.latency());
    }

    fn episode(&mut self, episode: &Episode) {
        let stalls = self.stalls.entry(episode.cause).or_default();
        stalls.count += 1;
        stalls.total += episode.delay();
        if let (Cause::Found(kind), Some(suspect)) = (episode.cause, episode.suspects.chief()) {
            self.blame(kind, suspect, episode.delay());
        }
    }
}

fn labels(model: &Model) -> Vec<(&'static str, String)> {
    let mut labels = vec![("pid", model.host().pid.to_string()), ("process", model.name().into())];
    if let Some(container) = &model.host().container {
        labels.push(("container", container.name.clone().unwrap_or_else(|| container.to_string())));
        labels.extend(container.pod.clone().map(|pod| ("pod", pod)));
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Neighbour;

    #[test]
    fn culprits_are_bounded_and_no_delay_is_dropped() {
        let mut counters = Counters::default();
        for index in (0..1000).chain([0]) {
            let neighbour = Neighbour { pid: None, name: format!("job-{index}") };
            counters.blame(Kind::CpuContention, &Suspect::Process(neighbour), Nanos(1));
        }
        assert_eq!(counters.culprits.len(), MAX_CULPRITS + 1);
        assert_eq!(counters.culprits[&(Kind::CpuContention, "job-0".into())], Nanos(2));
        assert_eq!(counters.culprits.values().copied().sum::<Nanos>(), Nanos(1001));
    }
}
