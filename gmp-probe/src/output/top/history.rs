//! Follows one process's events, and makes a [`Scene`] of its last seconds on request.

use super::{
    scene::{Census, Scene},
    strip::{CELL, CELLS_KEPT, cell_of},
    tracks::Tracks,
    trends::Trends,
    verdicts,
};
use crate::{
    diagnose::{Analysis, Criteria, Ledger},
    event::Event,
    model::{Cause, Chain, Episode, Interval, Model, Observer, ProcSpan, Thread, ThreadState},
    target::snapshot::Scheduler,
};
use gmp_probe_common::{ids::PId, time::Nanos};
use std::{collections::VecDeque, sync::Arc};

/// As long as the report looks by default.
pub const FINDINGS_WINDOW: Nanos = Nanos::from_secs(10);
/// The strips end this long ago, since the model learns of Ps, stalls and sums a little late.
const LAG: Nanos = Nanos::from_millis(300);

pub struct History {
    criteria: Criteria,
    analysis: Analysis,
    recent: Recent,
}

#[derive(Default)]
struct Recent {
    tracks: Tracks,
    trends: Trends,
    episodes: VecDeque<Episode>,
    scheduler: Option<Arc<Scheduler>>,
}

impl History {
    pub fn new(criteria: Criteria) -> Self {
        Self { criteria, analysis: Analysis::new(criteria), recent: Recent::default() }
    }

    pub fn model(&self) -> Option<&Model> {
        self.analysis.model()
    }

    #[inline]
    pub fn apply(&mut self, event: &Event) {
        self.analysis.apply(event, &mut self.recent);
        if let Some(model) = self.analysis.model() {
            self.recent.tracks.note(event, model);
            self.recent.trends.note(event, model);
        }
    }

    /// As last read from the process's memory.
    pub fn set_scheduler(&mut self, scheduler: Option<Arc<Scheduler>>) {
        self.recent.scheduler = scheduler;
    }

    /// Its rates are those since the last call. None before the first event.
    pub fn scene(&mut self, census: Option<Arc<Census>>) -> Option<Scene> {
        let (model, capture) = (self.analysis.model()?, self.analysis.capture()?);
        let Recent { tracks, trends, episodes, scheduler } = &mut self.recent;
        let watched = model.watched();
        let ongoing = model.ongoing_episode();
        ongoing
            .iter()
            .filter(|it| matches!(it.cause, Cause::Found(_)))
            .for_each(|it| trends.note_stall(it));
        let (end, spans) = (cell_of(watched.to - LAG), trends.close(model));

        episodes.retain(|episode| watched.to - episode.during.to < CELL * CELLS_KEPT as u64);
        let stalls = || episodes.iter().chain(&ongoing);
        let mut ledger = Ledger::new(self.criteria);
        (stalls().filter(|episode| watched.to - episode.during.to < FINDINGS_WINDOW))
            .for_each(|episode| ledger.episode(episode));
        let findings = ledger.findings(model).into_iter().chain(self.analysis.patterns());
        let mut verdicts: Vec<_> = findings.map(|it| verdicts::of_finding(&it, &capture)).collect();
        verdicts.extend(census.iter().flat_map(|it| &it.growth).map(verdicts::of_growth));
        verdicts.sort_by_key(|verdict| verdict.severity);

        Some(Scene {
            name: model.name().into(),
            facts: facts(model),
            watched: watched.len(),
            clock: capture.clock(watched.len()),
            lost_events: model.totals().lost_events,
            cost: trends.cost,
            trends: trends.past.iter().copied().collect(),
            has_cpu_limit: model.cpu_limit().is_some(),
            is_stopped: model.stopped_since().is_some(),
            verdicts,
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
fn stall_cells<'a>(stalls: impl Iterator<Item = &'a Episode>, start: u64, end: u64) -> Vec<Nanos> {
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

    fn episode(&mut self, episode: &Episode) {
        if matches!(episode.cause, Cause::Found(_)) {
            self.trends.note_stall(episode);
            self.episodes.push_back(episode.clone());
        }
    }
}
