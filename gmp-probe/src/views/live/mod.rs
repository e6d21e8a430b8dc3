//! Follows one process's events, and makes a [`Scene`] of its last seconds on request.

pub mod scene;
pub mod strip;
mod tracks;
mod trends;
mod window;

use crate::{
    diagnose,
    diagnose::{Diagnosis, StallGroups},
    event::{Criteria, Event, What},
    model::{
        Cause, Chain, Interval, Model, Observer, ProcSpan, Stall, Thread, ThreadState, forward,
    },
    target::snapshot::Scheduler,
};
use gmp_probe_common::{
    ids::PId,
    sums::Sums,
    time::{Nanos, Timestamp},
};
use scene::{Census, Scene};
use std::{collections::VecDeque, sync::Arc};
use strip::{CELL, CELLS_KEPT, cell_of};
use tracks::Tracks;
use trends::Trends;
use window::GoroutineWindow;

/// As long as the report looks by default.
pub const FINDINGS_WINDOW: Nanos = Nanos::from_secs(10);
/// The strips end this long ago, since the model learns of Ps, stalls and sums a little late.
const LAG: Nanos = Nanos::from_millis(300);

pub struct History {
    criteria: Criteria,
    diagnosis: Diagnosis,
    recent: Recent,
    /// The total of the gaps in sight, at each recent scene.
    unseen: VecDeque<(Timestamp, Nanos)>,
}

#[derive(Default)]
struct Recent {
    tracks: Tracks,
    trends: Trends,
    stalls: VecDeque<Stall>,
    goroutines: GoroutineWindow,
    scheduler: Option<Arc<Scheduler>>,
}

impl Observer for History {
    forward!(|history| Some(&mut history.diagnosis), Some(&mut history.recent));
}

impl History {
    pub fn new(criteria: Criteria) -> Self {
        let (recent, unseen) = Default::default();
        Self { criteria, diagnosis: Diagnosis::new(criteria), recent, unseen }
    }

    fn recently_unseen(&mut self, model: &Model) -> Nanos {
        let now = model.watched().to;
        let total = model.sight().gaps(now).map(|(_, length)| length).sum();
        self.unseen.push_back((now, total));
        let older = self.unseen.partition_point(|(at, _)| now - *at >= FINDINGS_WINDOW);
        let before = older.checked_sub(1).map_or_default(|last| self.unseen[last].1);
        self.unseen.drain(..older.saturating_sub(1));
        (total - before).min(FINDINGS_WINDOW)
    }

    /// As last read from the process's memory.
    pub fn set_scheduler(&mut self, scheduler: Option<Arc<Scheduler>>) {
        self.recent.scheduler = scheduler;
    }

    /// Its rates are those since the last call.
    pub fn scene(&mut self, model: &Model, census: Option<Arc<Census>>) -> Option<Scene> {
        let (capture, unseen) = (diagnose::capture(model)?, self.recently_unseen(model));
        let Recent { tracks, trends, stalls, goroutines, scheduler } = &mut self.recent;
        let watched = model.watched();
        let ongoing = model.ongoing_stall();
        ongoing
            .iter()
            .filter(|it| matches!(it.cause, Cause::Found(_)))
            .for_each(|it| trends.note_stall(it));
        let (end, spans) = (cell_of(watched.to - LAG), trends.close(model));

        stalls.retain(|stall| watched.to - stall.during.to < CELL * CELLS_KEPT as u64);
        let stalls = || stalls.iter().chain(&ongoing);
        let mut groups = StallGroups::new(self.criteria);
        (stalls().filter(|stall| watched.to - stall.during.to < FINDINGS_WINDOW))
            .for_each(|stall| groups.stall(stall));
        let span = watched.len().min(FINDINGS_WINDOW);
        let mut findings = self.diagnosis.findings(&groups, goroutines.sum(), span, model);
        findings.extend(census.iter().flat_map(|it| it.growth.clone()));
        findings.sort_by_key(|finding| finding.severity);

        Some(Scene {
            name: model.name().into(),
            facts: facts(model),
            watched: watched.len(),
            clock: capture.clock(watched.len()),
            lost_events: model.sight().lost_events(),
            cost: trends.cost,
            trends: trends.past.iter().copied().collect(),
            has_cpu_limit: model.cpu_limit().is_some(),
            is_stopped: model.threads().stopped_since().is_some(),
            unseen,
            findings,
            capture: Some(capture),
            stalls: stall_cells(stalls(), cell_of(watched.from), end),
            threshold: self.criteria.threshold,
            procs: tracks.proc_rows(model, scheduler.as_deref(), end, spans),
            threads: tracks.thread_rows(model, end, spans),
            scheduler: scheduler.clone(),
            census_age: census.as_ref().map_or(Nanos::ZERO, |it| watched.to - it.goroutines.at),
            census,
        })
    }
}

fn facts(model: &Model) -> Vec<String> {
    let facts = [
        Some(format!("pid {}", model.host().pid)),
        model.program().map(|program| program.go_version.clone()),
        Some(format!("GOMAXPROCS {}", model.procs().len())),
        model.cpu_limit().map(|limit| format!("limit {limit}")),
        model.host().container.as_ref().map(|container| format!("in {container}")),
    ];
    facts.into_iter().flatten().collect()
}

/// The longest stall in each cell from `start` to `end`, or in the last that a strip keeps.
fn stall_cells<'a>(stalls: impl Iterator<Item = &'a Stall>, start: u64, end: u64) -> Vec<Nanos> {
    let first = start.max(end.saturating_sub(CELLS_KEPT as u64));
    let mut cells = vec![Nanos::ZERO; end.saturating_sub(first) as usize];
    for stall in stalls {
        for cell in cell_of(stall.during.from).max(first)..end.min(cell_of(stall.during.to) + 1) {
            let longest = &mut cells[(cell - first) as usize];
            *longest = stall.delay().max(*longest);
        }
    }
    cells
}

impl Observer for Recent {
    #[inline]
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        self.tracks.thread_span(thread, during, state);
    }

    fn proc_span(&mut self, p: PId, during: Interval, span: &ProcSpan) {
        self.tracks.proc_span(p, during, span, self.scheduler.as_deref());
    }

    #[inline]
    fn wake(&mut self, chain: &Chain) {
        self.tracks.wake(chain.woken);
        self.trends.wakes.single += 1;
    }

    fn sums(&mut self, thread: &Thread, sums: &Sums) {
        self.tracks.sums(thread.tid, sums);
        self.trends.wakes.add_sums(sums);
    }

    #[inline]
    fn event(&mut self, event: &Event, model: &Model) {
        self.tracks.event(event, model);
        self.trends.event(event, model);
        if let What::Goroutines(sample) = &event.what {
            self.goroutines.add(sample, event.at, model.threshold());
        }
    }

    fn stall(&mut self, stall: &Stall) {
        if matches!(stall.cause, Cause::Found(_)) {
            self.trends.note_stall(stall);
            self.stalls.push_back(stall.clone());
        }
    }
}
