//! One process's counters.

mod culprits;
pub mod histogram;

use crate::{
    event::{CpuLimit, Throttling},
    model::{
        Accounts, Cause, Chain, Gap, Kind, Model, Observer, Stall, Thread, ThreadState,
        goroutines::Holdup,
    },
};
use culprits::{Culprits, Label};
use gmp_probe_common::{
    kinds::{SleepReason, WakeCause},
    sums::{Sum, Sums},
    time::{Nanos, Timestamp},
};
use histogram::Histogram;
use std::collections::BTreeMap;

/// Stalls that take so long within so long are worth a closer look.
const SUSPICIOUS: (Nanos, Nanos) = (Nanos::from_millis(50), Nanos::from_secs(10));

/// What the model does not add up itself.
#[derive(Default)]
pub struct Counters {
    tallies: Tallies,
    culprits: Culprits,
    /// The start of the latest stalls, and the time that they have taken.
    lately: (Timestamp, Nanos),
}

#[derive(Clone, Debug, Default)]
pub struct Tallies {
    pub stalls: BTreeMap<Cause, Sum>,
    /// Goroutines times the time for which they waited.
    pub waiting: BTreeMap<Kind, Nanos>,
    pub wake_latency: Histogram,
    /// The rest are as of the last reading.
    pub sleeps: [Sum; SleepReason::COUNT],
    pub cpu_wait: Nanos,
}

/// All that is exported of one process at one time.
#[derive(Debug)]
pub struct Reading {
    pub labels: Vec<(&'static str, String)>,
    pub counters: Tallies,
    pub culprits: Vec<(Label, Nanos)>,
    pub gaps: Vec<(Gap, Nanos)>,
    pub go_version: String,
    pub ongoing_stalls: BTreeMap<Cause, Nanos>,
    pub wakes: [u64; WakeCause::COUNT],
    pub scheduling_latency: Histogram,
    pub gomaxprocs: usize,
    pub threads: usize,
    pub threads_created: u64,
    pub cpu_limit: Option<f64>,
    pub throttling: Throttling,
    pub gc_cycles: u64,
    pub gc_cpu: Nanos,
    pub cpu: Nanos,
    pub major_faults: u64,
    pub memory_limit_hits: u64,
    pub events: u64,
    pub lost_events: u64,
}

impl Counters {
    /// Whether the scheduler's stalls have lately added up to much. It is told once.
    pub fn take_suspicion(&mut self) -> bool {
        let is_suspicious = self.lately.1 >= SUSPICIOUS.0;
        if is_suspicious {
            self.lately = Default::default();
        }
        is_suspicious
    }

    pub fn read(&mut self, model: &Model) -> Reading {
        self.add_up_threads(model);
        let totals = model.totals();
        let mut scheduling_latency = Histogram::default();
        for bucket in totals.latencies.values() {
            let middle = (bucket.lower + bucket.upper) / 2;
            scheduling_latency.add(bucket.count, middle * bucket.count);
        }
        let mut ongoing_stalls =
            BTreeMap::from_iter(model.ongoing_stall().map(|it| (it.cause, it.delay())));
        for holdup in model.goroutines().holdups().iter().filter(|it| it.is_stall) {
            let age = ongoing_stalls.entry(Cause::Found(holdup.kind)).or_default();
            *age = holdup.oldest.max(*age);
        }
        Reading {
            labels: labels(model),
            counters: self.tallies.clone(),
            culprits: self.culprits.read(),
            gaps: model.sight().gaps(model.watched().to).collect(),
            go_version: model.program().map(|it| it.go_version.clone()).unwrap_or_default(),
            ongoing_stalls,
            wakes: model.threads().wakes().latencies.each_ref().map(|wakes| wakes.count),
            scheduling_latency,
            gomaxprocs: model.procs().len(),
            threads: model.threads().live().len(),
            threads_created: model.threads().wakes().threads_created,
            cpu_limit: model.cpu_limit().map(CpuLimit::cpus),
            throttling: model.cpus().throttling(),
            gc_cycles: model.gc().cycles,
            gc_cpu: model.gc().cpu,
            cpu: model.gc().all_cpu,
            major_faults: model.memory().major_faults,
            memory_limit_hits: model.memory().limit_hits,
            events: totals.events,
            lost_events: model.sight().lost_events(),
        }
    }

    /// A sleep under way counts as far as it has come, or an hour's would land in one scrape.
    fn add_up_threads(&mut self, model: &Model) {
        let mut sleeps = [Sum::default(); SleepReason::COUNT];
        let mut cpu_wait = Nanos::ZERO;
        let threads = model.threads();
        let accounts = threads.all().map(|thread| &thread.accounts).chain([threads.retired().1]);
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
        for (shown, sum) in self.tallies.sleeps.iter_mut().zip(sleeps) {
            *shown = Sum { count: sum.count, total: sum.total.max(shown.total) };
        }
        self.tallies.cpu_wait = cpu_wait;
    }
}

impl Observer for Counters {
    #[inline]
    fn wake(&mut self, chain: &Chain) {
        self.tallies.wake_latency.add(1, chain.latency());
    }

    fn sums(&mut self, _: &Thread, sums: &Sums) {
        sums.wakes.iter().for_each(|sum| self.tallies.wake_latency.add(sum.count, sum.total));
    }

    fn holdups(&mut self, holdups: &[Holdup]) {
        let mut timed = Vec::new();
        for Holdup { kind, span, waiting, is_stall, is_new, culprit, .. } in holdups {
            *self.tallies.waiting.entry(*kind).or_default() +=
                Nanos((span.0 as f64 * waiting) as u64);
            if !is_stall {
                continue;
            }
            let stalls = self.tallies.stalls.entry(Cause::Found(*kind)).or_default();
            stalls.count += u64::from(*is_new);
            // Two queues at once take the time only once.
            if !timed.contains(kind) {
                timed.push(*kind);
                stalls.total += *span;
            }
            culprit.iter().for_each(|(frame, _)| {
                self.culprits.charge((*kind, frame.function.clone()), *span)
            });
        }
    }

    fn stall(&mut self, stall: &Stall) {
        let stalls = self.tallies.stalls.entry(stall.cause).or_default();
        stalls.count += 1;
        stalls.total += stall.time;
        if stall.during.from - self.lately.0 > SUSPICIOUS.1 {
            self.lately = (stall.during.from, Nanos::ZERO);
        }
        self.lately.1 += stall.time;
        if let Cause::Found(kind) = stall.cause {
            *self.tallies.waiting.entry(kind).or_default() += stall.waiting;
            stall
                .suspects
                .chief()
                .into_iter()
                .for_each(|it| self.culprits.blame(kind, it, stall.time));
        }
    }
}

fn labels(model: &Model) -> Vec<(&'static str, String)> {
    let mut labels = vec![("pid", model.host().pid.to_string()), ("process", model.name().into())];
    if let Some(container) = &model.host().container {
        labels.push(("container", container.name.clone().unwrap_or_else(|| container.to_string())));
        labels.extend(container.pod.clone().map(|pod| ("pod", pod)));
        labels.extend(container.namespace.clone().map(|namespace| ("namespace", namespace)));
    }
    labels
}
