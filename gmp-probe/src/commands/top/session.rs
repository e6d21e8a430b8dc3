//! One process under the live view, whichever way that is shown.

use super::readings::{self, Latest};
use crate::{
    capture::{Collector, Options},
    diagnose::Criteria,
    event::{Ending, Event},
    output::top::{Census, History, Scene},
    recording::FlightRecorder,
    target::{Target, snapshot::Scheduler},
};
use anyhow::{Context, Result};
use gmp_probe_common::{ids::Pid, time::Nanos};
use std::time::Duration;
use tokio::time::Instant;

const SCENE_PERIOD: Duration = Duration::from_secs(1);
const RECORDING_SPAN: Nanos = Nanos::from_secs(30);
const RECORDING_BYTES: usize = 16 << 20;

pub struct Session {
    collector: Collector,
    criteria: Criteria,
    outlet: Outlet,
    scheduler: Latest<Scheduler>,
    census: Latest<Census>,
    next_scene: Instant,
    deadline: Option<Instant>,
}

struct Outlet {
    history: History,
    flight: Option<FlightRecorder>,
}

impl Outlet {
    fn sink(&mut self) -> impl FnMut(Pid, Event) {
        |_, event| {
            self.history.apply(&event);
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
        let mut outlet = Outlet { history: History::new(criteria), flight };
        let scheduler = readings::scheduler(process.clone(), options.budget)?;
        let census = readings::census(process.clone(), options.budget)?;
        let version = target.go_version().to_string();
        let mut collector = Collector::start(options)?;
        collector.watch(target, &mut outlet.sink())?;
        anstream::eprintln!("Watching {} (pid {}, {version})", process.name(), process.pid());
        let now = Instant::now();
        let deadline = duration.and_then(|duration| now.checked_add(duration));
        let next_scene = now + SCENE_PERIOD;
        Ok(Self { collector, criteria, outlet, scheduler, census, next_scene, deadline })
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
        self.outlet.history.set_scheduler(self.scheduler.borrow().clone());
        self.collector.collect(&mut self.outlet.sink())?;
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
            let pids: Vec<_> = self.collector.pids().collect();
            for pid in pids {
                self.collector.release(pid, Ending::TimeUp, &mut self.outlet.sink())?;
            }
        }
        Ok(scene)
    }

    pub fn scene(&mut self) -> Option<Scene> {
        self.outlet.history.scene(self.census.borrow().clone())
    }

    pub fn ending(&self) -> Option<Ending> {
        self.outlet.history.model()?.ending()
    }

    /// The last seconds, as the bytes of a recording.
    pub fn recording(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let flight = self.outlet.flight.as_ref().context("nothing was kept to save")?;
        flight.save(&mut bytes, self.criteria, Ending::Interrupted)?;
        Ok(bytes)
    }
}
