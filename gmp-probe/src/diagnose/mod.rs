//! From the model's stalls and totals to findings, advice and the report.

pub mod advice;
pub mod chains;
mod coverage;
mod finding;
mod groups;
mod long_events;
mod overhead;
mod patterns;
mod remarks;
mod ruled_out;
mod scheduler;
mod steps;
mod thread_growth;
mod threads;
mod trigger;

pub use groups::StallGroups;
pub use steps::{describe_steps, thread_name};
pub use trigger::{Alarm, Trigger};

use crate::{
    event::{Criteria, Event},
    model::{Interval, Model, Observer, Pause, Stall, Thread, ThreadState},
    report::{self, Finding, Report, Verdict},
};
use long_events::LongEvents;
use patterns::Patterns;

/// All that is kept of what a model finds. Let it observe the model, and then ask for the report.
pub struct Diagnosis {
    criteria: Criteria,
    groups: StallGroups,
    patterns: Patterns,
    long_events: LongEvents,
}

impl Diagnosis {
    pub fn new(criteria: Criteria) -> Self {
        Self {
            criteria,
            groups: StallGroups::new(criteria),
            patterns: Patterns::default(),
            long_events: LongEvents::new(criteria.threshold),
        }
    }

    /// The costly habits seen since the start.
    pub fn patterns(&self, model: &Model) -> impl Iterator<Item = Finding> {
        self.patterns.findings(model)
    }

    /// Whole once the `End` event is in. None if the process was never seen running a Go program.
    pub fn report(&self, model: &Model) -> Option<Report> {
        let (host, capture, delay) = (model.host(), capture(model)?, self.groups.delay());
        let mut findings = self.groups.findings(model);
        findings.extend(self.patterns(model));
        // Stalls stay ahead of patterns, whose delays are sums of waits that nobody would notice.
        findings.sort_by_key(|finding| finding.severity);
        let setting = chains::Setting::new(self.criteria, model.watched().from, delay);
        chains::merge(&mut findings, chains::findings(model.goroutines(), setting));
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
    fn event(&mut self, event: &Event, _: &Model) {
        self.patterns.note(event);
    }
}
