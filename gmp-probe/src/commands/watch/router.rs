//! Where a live capture's events go. Under `--until` they are held back until the stall comes.

use crate::{
    commands::{results::Results, stall_wait::StallWait, status::Status},
    diagnose::Alarm,
    event::{Criteria, Event},
    model::Model,
    pipeline::Pipeline,
    recording::Recorder,
};
use anyhow::Result;
use gmp_probe_common::{ids::Pid, time::Nanos};

/// How much is kept from before the stall.
const PRELUDE: Nanos = Nanos::from_secs(5);
const FLIGHT_BYTES: usize = 20 << 20;

/// The results and the recording get the same events, so a replay equals the live run.
pub struct EventRouter {
    results: Results,
    recorder: Option<Recorder>,
    waiting: Option<Pipeline<StallWait>>,
}

impl EventRouter {
    pub fn new(results: Results, recorder: Option<Recorder>, criteria: Criteria) -> Self {
        let wait = criteria.trigger.map(|length| StallWait::new(length, PRELUDE, FLIGHT_BYTES));
        Self {
            results,
            recorder,
            waiting: wait.map(|wait| Pipeline::new(criteria.threshold, wait)),
        }
    }

    pub fn model(&self) -> Option<&Model> {
        self.waiting.as_ref().map_or(self.results.model(), Pipeline::model)
    }

    pub fn sink(&mut self) -> impl FnMut(Pid, Event) {
        |_, event| match &mut self.waiting {
            Some(waiting) => {
                waiting.apply(&event);
                waiting.observer.window.push(event);
            }
            None => self.pass_on(&event),
        }
    }

    fn pass_on(&mut self, event: &Event) {
        if let Some(recorder) = &mut self.recorder {
            recorder.push(event);
        }
        self.results.apply(event);
    }

    /// The awaited stall, once. The events before it, and all later ones, are then passed on.
    pub fn poll_trigger(&mut self) -> Option<Alarm> {
        let (model, wait) = self.waiting.as_mut()?.parts()?;
        let stall = wait.poll(model)?;
        self.stop_waiting();
        Some(stall)
    }

    fn stop_waiting(&mut self) {
        if let Some(waiting) = self.waiting.take() {
            waiting.observer.window.events().for_each(|event| self.pass_on(&event));
        }
    }

    pub fn flush(&mut self) {
        self.results.flush();
    }

    pub fn has_audience(&self) -> bool {
        self.recorder.is_some() || self.results.are_wanted()
    }

    /// The results come first: a recording that has failed must not cost them.
    pub fn finish(mut self) -> Result<Status> {
        if let Some((model, wait)) = self.waiting.as_mut().and_then(Pipeline::parts) {
            let longest = match wait.trigger.longest() {
                Nanos::ZERO => String::new(),
                longest => format!(" (the longest was {longest})"),
            };
            log::warn!(
                "no stall was long enough in {}{longest}; the report covers the last seconds",
                model.watched().len()
            );
        }
        self.stop_waiting();
        let status = self.results.finish(Vec::new());
        self.recorder.map(Recorder::finish).transpose()?;
        status
    }
}
