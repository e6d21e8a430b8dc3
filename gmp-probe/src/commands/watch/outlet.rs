//! Where a live capture's events go. Under `--until` they are held back until the stall comes.

use crate::{
    commands::results::Results,
    diagnose::Criteria,
    event::{Event, What},
    model::{Episode, Model},
    recording::{FlightRecorder, Recorder, Trigger},
};
use anyhow::Result;
use gmp_probe_common::{ids::Pid, time::Nanos};
use std::{io, process::ExitCode};

/// How much is kept from before the stall.
const PRELUDE: Nanos = Nanos::from_secs(5);
const FLIGHT_BYTES: usize = 20 << 20;

/// The wait for a stall.
struct Vigil {
    threshold: Nanos,
    /// None until the `Start` event.
    model: Option<Model>,
    trigger: Trigger,
    flight: FlightRecorder,
}

impl Vigil {
    fn push(&mut self, event: Event) {
        if let What::Start(host) = &event.what {
            self.model = Some(Model::new(*host.clone(), event.at, self.threshold));
        }
        if let Some(model) = &mut self.model {
            model.apply(&event, &mut self.trigger);
        }
        self.flight.push(event);
    }
}

/// The results and the recording get the same events, so a replay equals the live run.
pub struct Outlet {
    results: Results,
    recorder: Option<Recorder>,
    vigil: Option<Vigil>,
}

impl Outlet {
    pub fn new(results: Results, recorder: Option<Recorder>, criteria: Criteria) -> Self {
        let vigil = criteria.trigger.map(|length| Vigil {
            threshold: criteria.threshold,
            model: None,
            trigger: Trigger::new(length),
            flight: FlightRecorder::new(PRELUDE + length, FLIGHT_BYTES),
        });
        Self { results, recorder, vigil }
    }

    pub fn model(&self) -> Option<&Model> {
        self.vigil.as_ref().map_or(self.results.model(), |vigil| vigil.model.as_ref())
    }

    pub fn sink(&mut self) -> impl FnMut(Pid, Event) {
        |_, event| match &mut self.vigil {
            Some(vigil) => vigil.push(event),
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
    pub fn poll_trigger(&mut self) -> Option<Episode> {
        let vigil = self.vigil.as_mut()?;
        let stall = vigil.trigger.poll(vigil.model.as_ref()?)?;
        self.end_vigil();
        Some(stall)
    }

    fn end_vigil(&mut self) {
        if let Some(vigil) = self.vigil.take() {
            vigil.flight.events().for_each(|event| self.pass_on(&event));
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.results.flush()
    }

    /// For when the results can no longer be written.
    pub fn finish_recording(self) -> Result<()> {
        self.recorder.map_or(Ok(()), Recorder::finish)
    }

    /// The results come first: a recording that has failed must not cost them.
    pub fn finish(mut self) -> Result<ExitCode> {
        if let Some(Vigil { model: Some(model), trigger, .. }) = &self.vigil {
            let longest = match trigger.longest() {
                Nanos::ZERO => String::new(),
                longest => format!(" (the longest was {longest})"),
            };
            log::warn!(
                "no stall was long enough in {}{longest}; the report covers the last seconds",
                model.watched().len()
            );
        }
        self.end_vigil();
        let status = self.results.finish(None);
        self.recorder.map(Recorder::finish).transpose()?;
        status
    }
}
