//! From the model's stalls and totals to findings, advice and the report.

pub mod advice;
pub mod chains;
mod coverage;
mod echoes;
mod finding;
mod gc;
mod groups;
mod kernel_waits;
mod long_events;
mod memory;
mod overhead;
mod patterns;
mod remarks;
mod ruled_out;
mod scheduler;
mod steps;
mod thread_growth;
mod threads;
mod toll;
mod trigger;

pub use groups::StallGroups;
pub use steps::{describe_steps, thread_name};
pub use trigger::{Alarm, Trigger};

use crate::{
    event::{Criteria, Event},
    model::{
        Interval, Kind, Model, Observer, Pause, Stall, Thread, ThreadState, goroutines::Goroutines,
    },
    report::{self, Finding, Report, Verdict},
};
use gmp_probe_common::time::Nanos;
use kernel_waits::KernelWaits;
use long_events::LongEvents;
use patterns::Patterns;

/// All that is kept of what a model finds. Let it observe the model, and then ask for the report.
pub struct Diagnosis {
    criteria: Criteria,
    groups: StallGroups,
    patterns: Patterns,
    kernel_waits: KernelWaits,
    long_events: LongEvents,
}

impl Diagnosis {
    pub fn new(criteria: Criteria) -> Self {
        Self {
            criteria,
            groups: StallGroups::new(criteria),
            patterns: Patterns::default(),
            kernel_waits: KernelWaits::default(),
            long_events: LongEvents::new(criteria.threshold),
        }
    }

    /// Of the stalls and the samples from the last `span`, and of the habits seen since the start.
    /// The most harmful comes first.
    pub fn findings(
        &self,
        stalls: &StallGroups,
        goroutines: Option<&Goroutines>,
        span: Nanos,
        model: &Model,
    ) -> Vec<Finding> {
        let mut findings = stalls.findings(model, span);
        let mut take = |kind| findings.extract_if(.., |it| it.kind == kind).next();
        let of_memory = [
            gc::finding(take(Kind::GcPressure), model),
            memory::finding(take(Kind::MemoryPressure), model),
        ];
        findings.extend(of_memory.into_iter().flatten().chain(self.patterns.findings(model)));
        let is_pressed = findings.iter().any(|it| {
            it.is_problem() && matches!(it.kind, Kind::GcPressure | Kind::MemoryPressure)
        });
        // Brief assists and faults make no stalls, and prolong every wait all the same.
        let brief = findings.iter().map(|it| it.harm.share_of_time).fold(0.0, f64::max);
        let stalled = stalls.time().max(if is_pressed {
            Nanos((span.0 as f64 * brief) as u64)
        } else {
            Nanos::ZERO
        });
        let setting =
            chains::Setting { criteria: self.criteria, start: model.watched().from, stalled };
        let chains::Found { own, prolonged } =
            goroutines.map_or_default(|it| chains::findings(it, setting));
        findings.extend(own);
        findings.iter_mut().for_each(|finding| self.kernel_waits.explain(finding));
        echoes::gather(findings, prolonged, model)
    }

    /// Whole once the `End` event is in. None if the process was never seen running a Go program.
    pub fn report(&self, model: &Model) -> Option<Report> {
        let (host, capture, delay) = (model.host(), capture(model)?, self.groups.delay());
        let findings =
            self.findings(&self.groups, Some(model.goroutines()), model.watched().len(), model);
        let (stopped, saw_enough) =
            (model.threads().stopped_since().is_some(), coverage::suffices(model));
        let verdict = match (findings.iter().any(Finding::is_problem), stopped, saw_enough) {
            (true, ..) => Verdict::Problem,
            (_, true, _) => Verdict::Stopped,
            (.., true) => Verdict::Ok,
            _ => Verdict::Unsure,
        };
        Some(Report {
            schema: report::SCHEMA,
            target: report::Target {
                pid: host.pid,
                name: model.name().into(),
                go_version: model.program().filter(|it| it.gomaxprocs > 0)?.go_version.clone(),
                gomaxprocs: model.procs().len(),
                threads: model.threads().most_at_once(),
                allowed_cpus: host.allowed_cpus,
                cpu_limit: model.cpu_limit().cloned(),
                container: host.container.clone(),
                kernel: host.kernel.clone(),
                stopped,
            },
            verdict,
            time_spent: chains::time_spent(model),
            goroutines: chains::counts(model),
            gc: gc::report(model.gc()),
            memory: memory::report(model.memory()),
            ruled_out: if saw_enough && !stopped {
                ruled_out::causes(model, &findings, delay)
            } else {
                Vec::new()
            },
            remarks: remarks::on(model, delay),
            delay,
            capture,
            scheduler: scheduler::scheduler(model, &self.long_events, &findings),
            wakes: scheduler::wakes(model),
            threads: threads::listed(model),
            unlisted_threads: threads::unlisted(model),
            findings,
        })
    }
}

pub fn capture(model: &Model) -> Option<report::Capture> {
    let totals = model.totals();
    Some(report::Capture {
        started_at: jiff::Timestamp::from_nanosecond(model.host().unix_time.0.into()).ok()?,
        duration: model.watched().len(),
        threshold: model.threshold(),
        ending: model.ending(),
        events: totals.events,
        lost_events: model.sight().lost_events(),
        coverage: coverage::of(model),
        probes: overhead::probes(&totals.bills),
        cost: overhead::overhead(&totals.bills),
    })
}

impl Observer for Diagnosis {
    #[inline]
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        self.long_events.thread_span(thread, during, state);
    }

    fn pause(&mut self, pause: &Pause) {
        self.long_events.pause(pause);
    }

    fn stall(&mut self, stall: &Stall) {
        self.groups.stall(stall);
    }

    #[inline]
    fn event(&mut self, event: &Event, model: &Model) {
        self.long_events.event(event, model);
        self.patterns.note(event, model);
        self.kernel_waits.note(event, model);
    }
}
