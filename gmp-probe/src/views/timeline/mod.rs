//! A whole capture laid out in time, for the formats that draw it.

mod coarsen;
mod counts;
mod detail;
mod lane;
mod marks;
mod series;

pub use counts::Counts;
pub use lane::{Lane, Mix, Span, State, ThreadLane, sleep_name};
pub use marks::{Arrow, HoldupMark, StallMark};
pub use series::Series;

use crate::{
    event::{Coverage, Event, What},
    model::{
        Chain, Distribution, Interval, Kind, Model, Observer, Pause, ProcSpan, Stall, Thread,
        ThreadState, goroutines::Holdup,
    },
    plural::counted,
};
use coarsen::Coarseness;
use gmp_probe_common::{
    ids::{PId, Tid},
    time::Timestamp,
};
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::BTreeMap, mem};

/// Of stalls, of holdups and of pauses. At this many, the shorter half is left out.
const MOST_MARKS: usize = 20_000;

/// How many spans, wakes and readings a timeline holds before it is coarsened.
struct Room(usize);

impl Default for Room {
    /// At 56 bytes a span. Writing a page takes about half as much again.
    fn default() -> Self {
        Self(800_000)
    }
}

#[derive(Default)]
struct LeftOut {
    marks: u64,
    threads: u64,
}

#[derive(Default)]
pub struct Timeline {
    threads: FxHashMap<Tid, ThreadLane>,
    pub procs: BTreeMap<PId, Lane>,
    pub arrows: Vec<Arrow>,
    /// In no order, as are the pauses.
    pub stalls: Vec<StallMark>,
    /// Of all stalls, even those that are left out.
    pub delays: Distribution,
    /// By start and kind.
    pub holdups: BTreeMap<(Timestamp, Kind), HoldupMark>,
    pub pauses: Vec<Pause>,
    pub counts: Counts,
    /// When short sleeps began and ceased to be summed, in turn.
    summing_changes: Vec<Timestamp>,
    items: usize,
    room: Room,
    coarseness: Option<Coarseness>,
    left_out: LeftOut,
}

impl Timeline {
    /// One that holds about this many spans, wakes and readings.
    pub fn with_room(items: usize) -> Self {
        Self { room: Room(items), ..Self::default() }
    }

    /// How much of its room it uses.
    pub fn items(&self) -> usize {
        self.items
    }

    /// Ms by id, and then the other threads.
    pub fn threads(&self) -> Vec<(Tid, &ThreadLane)> {
        let mut threads: Vec<_> = self.threads.iter().map(|(tid, lane)| (*tid, lane)).collect();
        threads.sort_by_key(|(tid, thread)| (thread.m.is_none(), thread.m, *tid));
        threads
    }

    pub fn thread(&self, tid: Tid) -> Option<&ThreadLane> {
        self.threads.get(&tid)
    }

    /// Where the drawing falls short of the truth, as sentences.
    pub fn caveats(&self, model: &Model) -> Vec<String> {
        let mut caveats = Vec::new();
        if let Some(Coarseness { grain, until }) = self.coarseness {
            let detailed = self.stalls.iter().filter(|stall| stall.is_detailed).count();
            let exception = match self.delays.count {
                0 => String::new(),
                all => format!(", except around {detailed} of {}", counted(all, "stall")),
            };
            caveats.push(format!(
                "To save memory, the first {} of the timeline has no wakes, and spans under {grain} are merged{exception}. `gmp-probe report --from --to` draws any part in full.",
                until - model.watched().from
            ));
        }
        let LeftOut { marks, threads } = self.left_out;
        if marks > 0 {
            caveats
                .push(format!("The timeline leaves out the {marks} shortest stalls and pauses."));
        }
        if threads > 0 {
            let threads = counted(threads, "short-lived thread");
            caveats.push(format!("The timeline has no lane for {threads}."));
        }
        if !self.summing_changes.is_empty() {
            caveats.push("Short sleeps were summed to save CPU, so the lanes leave them out; `--probes light` keeps each.".into());
        }
        caveats
    }

    fn note_coverage(&mut self, coverage: Coverage, at: Timestamp) {
        if coverage.sleeps.leaves_some_out() != (self.summing_changes.len() % 2 == 1) {
            self.summing_changes.push(at);
        }
    }

    fn was_summing(&self, during: Interval) -> bool {
        let before = |at| self.summing_changes.partition_point(|change| *change <= at);
        before(during.from) % 2 == 1 || before(during.from) != before(during.to)
    }
}

impl LeftOut {
    fn keep_first_half<T>(&mut self, marks: &mut Vec<T>) {
        self.marks += marks.drain(marks.len() / 2..).count() as u64;
    }
}

impl Observer for Timeline {
    #[inline]
    fn event(&mut self, event: &Event, model: &Model) {
        if let What::Coverage(coverage) = event.what {
            self.note_coverage(coverage, event.at.max(model.watched().from));
        }
        self.items += self.counts.note(event, model);
        self.make_room(model);
    }

    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        let hides_sleeps = state == ThreadState::Running && self.was_summing(during);
        let own = self.threads.entry(thread.tid).or_default();
        (own.m, own.role) = (thread.m.map(|m| m.id), thread.role);
        let state = if hides_sleeps { State::Summed } else { State::Thread(state) };
        let span = Span { during, state, holder: None, stack: thread.stack.clone(), mix: None };
        self.items += usize::from(own.lane.push(span));
    }

    fn proc_span(&mut self, p: PId, during: Interval, span: &ProcSpan) {
        let (state, stack) = (State::Proc(span.state), span.stack.clone());
        let span = Span { during, state, holder: span.holder, stack, mix: None };
        self.items += usize::from(self.procs.entry(p).or_default().push(span));
    }

    fn wake(&mut self, chain: &Chain) {
        if let Some(waker) = chain.waker {
            let during = Interval::new(chain.began_at(), chain.running_at);
            self.arrows.push(Arrow { waker, woken: chain.woken, cause: chain.cause, during });
            self.items += 1;
        }
    }

    fn pause(&mut self, pause: &Pause) {
        self.pauses.push(pause.clone());
        if self.pauses.len() >= MOST_MARKS {
            self.pauses.sort_by_key(|pause| Reverse(pause.during.len()));
            self.left_out.keep_first_half(&mut self.pauses);
        }
    }

    fn holdups(&mut self, holdups: &[Holdup]) {
        for holdup in holdups {
            let entry = self.holdups.entry((holdup.episode.from, holdup.kind));
            entry.or_insert_with(|| HoldupMark::new(holdup)).extend(holdup);
        }
        if self.holdups.len() >= MOST_MARKS {
            let mut marks = Vec::from_iter(mem::take(&mut self.holdups));
            marks.sort_by_key(|(_, mark)| Reverse(mark.longest));
            self.left_out.keep_first_half(&mut marks);
            self.holdups = marks.into_iter().collect();
        }
    }

    fn stall(&mut self, stall: &Stall) {
        let mut mark = StallMark::new(stall);
        mark.is_detailed = self.coarseness.is_none_or(|it| it.until <= mark.surroundings().from);
        self.delays.record(mark.during.len());
        self.stalls.push(mark);
        if self.stalls.len() >= MOST_MARKS {
            marks::put_worst_first(&mut self.stalls);
            self.left_out.keep_first_half(&mut self.stalls);
        }
    }
}
