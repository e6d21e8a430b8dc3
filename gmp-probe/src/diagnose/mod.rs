//! From the model's episodes and totals to findings, advice and the report.

pub mod advice;
mod clearance;
mod context;
mod finding;
mod ledger;
mod long_events;
mod overhead;
mod patterns;
mod steps;
mod thread_growth;
mod threads;

pub use ledger::Ledger;
pub use steps::{describe_steps, thread_name};

use crate::{
    event::{Event, What},
    model::{Both, Model, Observer},
    report::{self, Report},
};
use gmp_probe_common::time::Nanos;
use long_events::LongEvents;
use patterns::Patterns;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Criteria {
    /// The shortest wait that is a stall.
    pub threshold: Nanos,
    /// One stall of this length is a problem, as is one of ten times the threshold.
    pub trigger: Option<Nanos>,
}

/// One process's model, and all that is kept of what it finds.
pub struct Analysis {
    criteria: Criteria,
    /// None until the `Start` event.
    model: Option<Model>,
    ledger: Ledger,
    patterns: Patterns,
    long_events: LongEvents,
}

impl Analysis {
    pub fn new(criteria: Criteria) -> Self {
        Self {
            criteria,
            model: None,
            ledger: Ledger::new(criteria),
            patterns: Patterns::default(),
            long_events: LongEvents::new(criteria.threshold),
        }
    }

    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    /// Pass `&mut ()` if nobody else is listening.
    #[inline]
    pub fn apply(&mut self, event: &Event, observer: &mut impl Observer) {
        if let (What::Start(host), None) = (&event.what, &self.model) {
            self.model = Some(Model::new(*host.clone(), event.at, self.criteria.threshold));
        }
        if let Some(model) = &mut self.model {
            self.patterns.note(event);
            model.apply(
                event,
                &mut Both(&mut Both(&mut self.ledger, &mut self.long_events), observer),
            );
        }
    }

    /// The costly habits seen since the start.
    pub fn patterns(&self) -> impl Iterator<Item = report::Finding> {
        self.model.iter().flat_map(|model| self.patterns.findings(model))
    }

    pub fn capture(&self) -> Option<report::Capture> {
        let model = self.model.as_ref()?;
        let (host, totals) = (model.host(), model.totals());
        Some(report::Capture {
            started_at: jiff::Timestamp::from_nanosecond(host.unix_time.0.into()).ok()?,
            duration: model.watched().len(),
            threshold: model.threshold(),
            ending: model.ending(),
            events: totals.events,
            lost_events: totals.lost_events,
            probes: overhead::probes(&totals.bills),
            cost: overhead::overhead(&totals.bills),
        })
    }

    /// Whole once the `End` event is in. None if the process never ran a Go program.
    pub fn report(&self) -> Option<Report> {
        let model = self.model.as_ref()?;
        let host = model.host();
        let mut findings = self.ledger.findings(model);
        findings.extend(self.patterns());
        // Stalls stay ahead of patterns, whose delays are sums of waits that nobody would notice.
        findings.sort_by_key(|finding| finding.severity);
        Some(Report {
            schema: report::SCHEMA,
            target: report::Target {
                pid: host.pid,
                name: model.name().into(),
                go_version: model.program()?.go_version.clone(),
                gomaxprocs: model.procs().len(),
                allowed_cpus: host.allowed_cpus,
                cpu_limit: model.cpu_limit().cloned(),
                container: host.container.clone(),
                kernel: host.kernel.clone(),
                stopped: model.stopped_since().is_some(),
            },
            ruled_out: clearance::ruled_out(model, &findings),
            remarks: clearance::remarks(model, self.ledger.delay()),
            delay: self.ledger.delay(),
            capture: self.capture()?,
            scheduler: context::scheduler(model, &self.long_events, &findings),
            wakes: context::wakes(model),
            threads: threads::listed(model),
            unlisted_threads: threads::unlisted(model),
            findings,
        })
    }
}
