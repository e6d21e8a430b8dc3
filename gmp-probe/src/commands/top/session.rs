//! One process under the live view, whichever way that is shown.

use super::readings::Readings;
use crate::{
    capture::{Collector, Options},
    commands::logging::say,
    event::{Criteria, Ending, Event, What},
    pipeline::Pipeline,
    recording::FlightRecorder,
    target::Target,
    views::live::{History, scene::Scene},
};
use anyhow::{Context, Result};
use gmp_probe_common::{ids::Pid, time::Nanos};
use std::time::Duration;
use tokio::time::Instant;

const SCENE_PERIOD: Duration = Duration::from_secs(1);
const RECORDING_SPAN: Nanos = Nanos::from_secs(30);
const RECORDING_BYTES: usize = 16 << 20;

pub struct Session {
    pid: Pid,
    budget: f64,
    collector: Collector,
    criteria: Criteria,
    views: Views,
    next_scene: Instant,
    deadline: Option<Instant>,
}

struct Views {
    history: Pipeline<History>,
    flight: Option<FlightRecorder>,
    /// None from an exec until the new program can be read.
    readings: Option<Readings>,
}

impl Views {
    fn sink(&mut self) -> impl FnMut(Pid, Event) {
        |_, event| {
            self.history.apply(&event);
            self.readings.take_if(|_| matches!(event.what, What::Exec));
            if let Some(flight) = &mut self.flight {
                flight.push(event);
            }
        }
    }
}

impl Session {
    pub fn start(
        target: Target,
        options: Options,
        duration: Option<Duration>,
        can_save: bool,
    ) -> Result<Self> {
        let process = target.process().clone();
        let criteria = Criteria { threshold: options.threshold, trigger: None };
        let flight = can_save.then(|| FlightRecorder::new(RECORDING_SPAN, RECORDING_BYTES));
        let readings = Some(Readings::start(&target, options.budget)?);
        let mut views = Views {
            history: Pipeline::new(criteria.threshold, History::new(criteria)),
            flight,
            readings,
        };
        let version = target.go_version().to_string();
        let mut collector = Collector::start(options)?;
        collector.watch(target, &mut views.sink())?;
        say!("Watching {} (pid {}, {version})", process.name(), process.pid());
        let now = Instant::now();
        let deadline = duration.and_then(|duration| now.checked_add(duration));
        let next_scene = now + SCENE_PERIOD;
        let (pid, budget) = (process.pid(), options.budget);
        Ok(Self { pid, budget, collector, criteria, views, next_scene, deadline })
    }

    /// Returns when it is time to [`Self::advance`]. It can be cancelled without loss.
    pub async fn wait(&self) {
        _ = tokio::time::timeout_at(self.scene_due(), self.collector.wait()).await;
    }

    fn scene_due(&self) -> Instant {
        self.deadline.map_or(self.next_scene, |deadline| deadline.min(self.next_scene))
    }

    /// Takes in the events, and returns a scene once a second and at the deadline.
    pub fn advance(&mut self) -> Result<Option<Scene>> {
        let scheduler = self.views.readings.as_ref().and_then(|it| it.scheduler.borrow().clone());
        self.views.history.observer.set_scheduler(scheduler);
        self.collector.collect(&mut self.views.sink())?;
        if let (None, Some(target)) = (&self.views.readings, self.collector.target(self.pid)) {
            self.views.readings = Some(Readings::start(target, self.budget)?);
        }
        for (_, refusal) in self.collector.take_refusals() {
            log::warn!("after an exec: {refusal}");
        }
        let (now, due) = (Instant::now(), self.scene_due());
        if now < due {
            return Ok(None);
        }
        // After a hold-up, the scenes that were missed stay missed.
        self.next_scene =
            Some(due + SCENE_PERIOD).filter(|next| *next > now).unwrap_or(now + SCENE_PERIOD);
        let scene = self.scene();
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.collector.release(self.pid, Ending::TimeUp, &mut self.views.sink())?;
        }
        Ok(scene)
    }

    pub fn scene(&mut self) -> Option<Scene> {
        let census = self.views.readings.as_ref().and_then(|it| it.census.borrow().clone());
        let (model, history) = self.views.history.parts()?;
        history.scene(model, census)
    }

    pub fn ending(&self) -> Option<Ending> {
        self.views.history.model()?.ending()
    }

    /// The last seconds, as the bytes of a recording.
    pub fn recording(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let flight = self.views.flight.as_ref().context("nothing was kept to save")?;
        flight.save(&mut bytes, self.criteria, Ending::Interrupted)?;
        Ok(bytes)
    }
}
