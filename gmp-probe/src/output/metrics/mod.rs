//! The page that Prometheus scrapes. docs/fleet.md lists its metrics.

mod families;

pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

use crate::{
    event::{Cost, Level, Meter},
    model::{Cause, Kind},
    views::metrics::Reading,
};
use families::{Families, Series};
use gmp_probe_common::{
    kinds::{SleepReason, WakeCause},
    sums::Sum,
    time::Nanos,
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    registry::Registry,
};
use std::fmt;

const UNBLAMED: [Cause; 3] = [Cause::Host, Cause::Collector, Cause::Unexplained];

/// How many processes are left out, by the reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unwatched {
    pub unsupported: usize,
    /// These may not be Go at all.
    pub denied: usize,
    pub over_limit: usize,
    /// For want of descriptors or memory, most likely. These too may not be Go.
    pub failed: usize,
}

/// What is exported of gmp-probe itself.
#[derive(Clone, Debug, Default)]
pub struct Exporter {
    pub unwatched: Unwatched,
    pub recordings: u64,
    pub failed_recordings: u64,
    cost: Cost,
    target_cpu: Nanos,
    level: Option<Level>,
    budget: Option<f64>,
}

impl Exporter {
    pub fn note_meter(&mut self, meter: &Meter) {
        self.cost += meter.cost;
        self.target_cpu += meter.target_cpu;
        (self.level, self.budget) = (Some(meter.level), meter.budget);
    }
}

#[derive(Debug)]
pub struct Page {
    pub processes: Vec<Reading>,
    pub exporter: Exporter,
}

impl Page {
    pub fn render(self) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("gmp_probe");
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

impl Collector for Page {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let families = &mut Families { encoder, processes: &self.processes };
        stalls(families)?;
        sleeps_and_wakes(families)?;
        resources(families)?;
        exporter(families, &self.exporter)
    }
}

/// Every cause is there from the start, or `increase()` would miss its first stall.
fn stalls_by(
    process: &Reading,
    causes: impl IntoIterator<Item = Cause>,
    value: fn(Sum) -> f64,
) -> impl Iterator<Item = Series<'_, 1>> {
    causes.into_iter().map(move |cause| {
        let stalls = process.counters.stalls.get(&cause).copied().unwrap_or_default();
        ([("kind", cause.name())], value(stalls))
    })
}

fn count(sum: Sum) -> f64 {
    sum.count as f64
}

fn seconds(sum: Sum) -> f64 {
    sum.total.as_secs_f64()
}

fn stalls(families: &mut Families) -> fmt::Result {
    let kinds = || Kind::ALL.into_iter().filter(|kind| kind.causes_stalls()).map(Cause::Found);
    families.counters("stalls", "Episodes in which work waited at least the threshold.", |it| {
        stalls_by(it, kinds(), count)
    })?;
    families.counters("stall_seconds", "The time in which work waited.", |it| {
        stalls_by(it, kinds(), seconds)
    })?;
    families.counters(
        "culprit_stall_seconds",
        "The same, by the code or process blamed.",
        |it| {
            it.culprits.iter().map(|((kind, culprit), delay)| {
                ([("kind", kind.name()), ("culprit", culprit.as_str())], delay.as_secs_f64())
            })
        },
    )?;
    families.counters("unblamed_stall_seconds", "Delay that no kind of stall explains.", |it| {
        stalls_by(it, UNBLAMED, seconds)
    })?;
    families.gauges("ongoing_stall_seconds", "The age of a stall that has not ended.", |it| {
        it.ongoing_stalls.iter().map(|(cause, age)| ([("kind", cause.name())], age.as_secs_f64()))
    })?;
    families.counters("goroutine_wait_seconds", "Time held up, summed over all the work.", |it| {
        Kind::ALL.into_iter().filter(|kind| kind.causes_stalls() || kind.is_of_goroutines()).map(
            |kind| {
                let waiting = it.counters.waiting.get(&kind).copied().unwrap_or_default();
                ([("kind", kind.name())], waiting.as_secs_f64())
            },
        )
    })
}

fn sleeps_by_reason(
    process: &Reading,
    value: fn(Sum) -> f64,
) -> impl Iterator<Item = Series<'_, 1>> {
    let all = SleepReason::ALL.into_iter().zip(process.counters.sleeps);
    all.filter(|(_, sum)| *sum != Sum::default())
        .map(move |(reason, sum)| ([("reason", reason.name())], value(sum)))
}

fn sleeps_and_wakes(families: &mut Families) -> fmt::Result {
    families.counters("sleeps", "Sleeps of threads that have ended.", |it| {
        sleeps_by_reason(it, count)
    })?;
    families.counters("sleep_seconds", "Time asleep, summed over the threads.", |it| {
        sleeps_by_reason(it, seconds)
    })?;
    families.counters("cpu_wait_seconds", "Time in the kernel's run queues.", |it| {
        [([], it.counters.cpu_wait.as_secs_f64())]
    })?;
    families.counters("wakes", "Wakes of sleeping threads.", |it| {
        let seen = WakeCause::ALL.into_iter().zip(it.wakes).filter(|(_, wakes)| *wakes > 0);
        seen.map(|(cause, wakes)| ([("cause", cause.name())], wakes as f64))
    })?;
    families.histograms("wake_latency_seconds", "From a thread's wake until it ran.", |it| {
        &it.counters.wake_latency
    })?;
    families.histograms(
        "scheduling_latency_seconds",
        "How long runnable goroutines waited, as the runtime samples it.",
        |it| &it.scheduling_latency,
    )
}

fn resources(families: &mut Families) -> fmt::Result {
    families.gauges("process_info", "Always 1.", |it| {
        [([("go_version", it.go_version.as_str())], 1.0)]
    })?;
    families.gauges("gomaxprocs", "The number of Ps.", |it| [([], it.gomaxprocs as f64)])?;
    families.gauges("threads", "Threads that exist.", |it| [([], it.threads as f64)])?;
    families
        .counters("thread_starts", "Threads created.", |it| [([], it.threads_created as f64)])?;
    families.gauges(
        "cpu_limit_cpus",
        "The tightest CPU limit of the process's cgroups.",
        |it| it.cpu_limit.map(|cpus| ([], cpus)),
    )?;
    families.counters(
        "quota_periods",
        "Periods of the CPU limit in which the cgroup ran.",
        |it| [([], it.throttling.periods as f64)],
    )?;
    families.counters("throttled_periods", "Periods in which the quota ran out.", |it| {
        [([], it.throttling.throttled_periods as f64)]
    })?;
    families.counters("throttled_seconds", "Time throttled, summed over the CPUs.", |it| {
        [([], it.throttling.throttled_time.as_secs_f64())]
    })?;
    families.counters(
        "cpu_seconds",
        "Time on a CPU, without the collector's use of idle Ps.",
        |it| [([], it.cpu.as_secs_f64())],
    )?;
    families.counters("gc_cpu_seconds", "The collector's part of that.", |it| {
        [([], it.gc_cpu.as_secs_f64())]
    })?;
    families.counters("gc_cycles", "Cycles of the garbage collector.", |it| {
        [([], it.gc_cycles as f64)]
    })?;
    families.counters("memory_limit_hits", "Times that a memory limit forced reclaim.", |it| {
        [([], it.memory_limit_hits as f64)]
    })?;
    families.counters(
        "major_faults",
        "Page faults of the limited cgroup that read from disk.",
        |it| [([], it.major_faults as f64)],
    )?;
    families.counters("unseen_seconds", "Time in which a stall could have gone unseen.", |it| {
        it.gaps.iter().map(|(gap, length)| ([("reason", gap.name())], length.as_secs_f64()))
    })?;
    families.counters("events", "Events captured.", |it| [([], it.events as f64)])?;
    families.counters("lost_events", "Events lost.", |it| [([], it.lost_events as f64)])
}

fn exporter(families: &mut Families, exporter: &Exporter) -> fmt::Result {
    let Exporter { unwatched, cost, target_cpu, level, budget, .. } = exporter;
    let watched = families.processes.len() as f64;
    families.own_gauges("processes", "Processes watched.", [([], watched)])?;
    let reasons = [
        ("unsupported", unwatched.unsupported),
        ("denied", unwatched.denied),
        ("over_limit", unwatched.over_limit),
        ("failed", unwatched.failed),
    ];
    let reasons = reasons.map(|(reason, count)| ([("reason", reason)], count as f64));
    families.own_gauges("unwatched_processes", "Processes that --all leaves out.", reasons)?;
    let parts = [
        ("bpf", cost.bpf),
        ("dispatch", cost.dispatch),
        ("traps", cost.traps),
        ("collector", cost.collector),
        ("bystanders", cost.bystanders),
    ];
    let parts = parts.map(|(part, time)| ([("part", part)], time.as_secs_f64()));
    families.own_counters("cost_seconds", "CPU time that watching has cost.", parts)?;
    let target_cpu = [([], target_cpu.as_secs_f64())];
    families.own_counters(
        "target_cpu_seconds",
        "CPU time of the watched processes.",
        target_cpu,
    )?;
    let budget = budget.map(|share| ([], share));
    families.own_gauges(
        "budget_ratio",
        "What watching may cost, of that or of one CPU.",
        budget,
    )?;
    let levels = Level::ALL.map(|it| ([("level", it.name())], f64::from(Some(it) == *level)));
    families.own_gauges("capture_level", "1 for how much is being captured.", levels)?;
    let outcomes = [("saved", exporter.recordings), ("failed", exporter.failed_recordings)];
    let outcomes = outcomes.map(|(outcome, count)| ([("outcome", outcome)], count as f64));
    families.own_counters("recordings", "Recordings of bad stalls.", outcomes)
}
