//! The watched processes: a model and counters for each, which go when it does.

use super::recorder::{Flight, Recorder};
use crate::{
    event::{Event, What},
    output::metrics::{Exporter, Page},
    pipeline::Pipeline,
    views::metrics::Counters,
};
use anyhow::Result;
use bytes::Bytes;
use gmp_probe_common::{
    ids::Pid,
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;
use std::{mem, sync::atomic::Ordering::Relaxed};

/// However many clients ask, the page is made no more often than this.
const PAGE_LIFE: Nanos = Nanos::from_millis(500);

type Member = Pipeline<(Counters, Option<Flight>)>;

pub struct Fleet<'r> {
    pub exporter: Exporter,
    recorder: Option<&'r Recorder>,
    threshold: Nanos,
    members: FxHashMap<Pid, Box<Member>>,
    metered_at: Timestamp,
    told_of_cgroups: bool,
    page: Option<(Timestamp, Bytes)>,
}

impl<'r> Fleet<'r> {
    pub fn new(threshold: Nanos, recorder: Option<&'r Recorder>) -> Self {
        Self {
            exporter: Exporter::default(),
            recorder,
            threshold,
            members: FxHashMap::default(),
            metered_at: Timestamp::NEVER,
            told_of_cgroups: false,
            page: None,
        }
    }

    pub fn sink(&mut self) -> impl FnMut(Pid, Event) {
        |pid, event| self.apply(pid, event)
    }

    fn apply(&mut self, pid: Pid, event: Event) {
        match &event.what {
            What::Start(host) => {
                log::info!("watching {} (pid {pid})", host.name);
                let flight = self.recorder.map(Recorder::new_flight);
                let member = Pipeline::new(self.threshold, (Counters::default(), flight));
                self.members.insert(pid, Box::new(member));
            }
            What::Quota(quota)
                if !quota.visible && !mem::replace(&mut self.told_of_cgroups, true) =>
            {
                log::warn!(
                    "the cgroup of pid {pid} cannot be read, so a CPU quota would pass for the host's delay; mount the host's /sys/fs/cgroup, and allow openat2"
                );
            }
            // Every process gets a copy.
            What::Meter(meter) if event.at > self.metered_at => {
                self.metered_at = event.at;
                self.exporter.note_meter(meter);
            }
            _ => {}
        }
        let Some(member) = self.members.get_mut(&pid) else { return };
        member.apply(&event);
        let Some((model, (_, flight))) = member.parts() else { return };
        if let Some((recorder, flight)) = self.recorder.zip(flight.as_mut()) {
            recorder.note(flight, event, model);
        }
        if model.ending().is_some() {
            log::info!("no longer watching {} (pid {pid})", model.name());
            self.members.remove(&pid);
        }
    }

    /// Whether, since the last call, work has waited in some process for long enough to be a problem.
    pub fn take_new_stalls(&mut self) -> bool {
        self.members.values_mut().fold(false, |any, it| it.observer.0.take_suspicion() | any)
    }

    pub fn has_recording_due(&self, pid: Pid) -> bool {
        self.members.get(&pid).and_then(|it| it.observer.1.as_ref()).is_some_and(Flight::is_due)
    }

    pub fn page(&mut self, now: Timestamp) -> Result<Bytes> {
        if let Some((_, page)) = self.page.as_ref().filter(|(made, _)| now - *made < PAGE_LIFE) {
            return Ok(page.clone());
        }
        if let Some(Recorder { outcomes, .. }) = self.recorder {
            self.exporter.recordings = outcomes.saved.load(Relaxed);
            self.exporter.failed_recordings = outcomes.failed.load(Relaxed);
        }
        let mut members: Vec<_> = self.members.iter_mut().collect();
        members.sort_by_key(|(pid, _)| **pid);
        let members = members.into_iter().filter_map(|(_, member)| member.parts());
        let processes = members.map(|(model, (counters, _))| counters.read(model)).collect();
        let page = Bytes::from(Page { processes, exporter: self.exporter.clone() }.render()?);
        self.page = Some((now, page.clone()));
        Ok(page)
    }
}
