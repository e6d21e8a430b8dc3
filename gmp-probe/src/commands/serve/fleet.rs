//! The watched processes: a model and counters for each, which go when it does.

use crate::{
    event::{Event, What},
    model::Model,
    output::metrics::{Counters, Exporter, Page},
};
use anyhow::Result;
use bytes::Bytes;
use gmp_probe_common::{
    ids::Pid,
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;

/// However many clients ask, the page is made no more often than this.
const PAGE_LIFE: Nanos = Nanos::from_millis(500);

struct Member {
    model: Model,
    counters: Counters,
}

pub struct Fleet {
    pub exporter: Exporter,
    threshold: Nanos,
    members: FxHashMap<Pid, Box<Member>>,
    metered_at: Timestamp,
    page: Option<(Timestamp, Bytes)>,
}

impl Fleet {
    pub fn new(threshold: Nanos) -> Self {
        Self {
            exporter: Exporter::default(),
            threshold,
            members: FxHashMap::default(),
            metered_at: Timestamp::NEVER,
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
                let model = Model::new(*host.clone(), event.at, self.threshold);
                self.members.insert(pid, Box::new(Member { model, counters: Counters::default() }));
            }
            // Every process gets a copy.
            What::Meter(meter) if event.at > self.metered_at => {
                self.metered_at = event.at;
                self.exporter.note_meter(meter);
            }
            _ => {}
        }
        let Some(member) = self.members.get_mut(&pid) else { return };
        member.counters.note(&event);
        member.model.apply(&event, &mut member.counters);
        if member.model.ending().is_some() {
            log::info!("no longer watching {} (pid {pid})", member.model.name());
            self.members.remove(&pid);
        }
    }

    pub fn page(&mut self, now: Timestamp) -> Result<Bytes> {
        if let Some((_, page)) = self.page.as_ref().filter(|(made, _)| now - *made < PAGE_LIFE) {
            return Ok(page.clone());
        }
        let mut members: Vec<_> = self.members.iter_mut().collect();
        members.sort_by_key(|(pid, _)| **pid);
        let processes = members.into_iter().map(|(_, it)| it.counters.read(&it.model)).collect();
        let page = Bytes::from(Page { processes, exporter: self.exporter.clone() }.render()?);
        self.page = Some((now, page.clone()));
        Ok(page)
    }
}
