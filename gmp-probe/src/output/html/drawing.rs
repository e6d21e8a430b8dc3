//! The timeline as the page's scripts take it: columns of small numbers, and tables that they index.
//! Times are nanoseconds from the start.

use super::{
    marks::{self, PauseMark, StallMark},
    shade::Shade,
    stacks::{StackId, Stacks},
};
use crate::{
    model::{Interval, Model},
    report::Report,
    views::timeline::{Counts, Lane, Series, State, Timeline},
};
use gmp_probe_common::{
    ids::Tid,
    kinds::WakeCause,
    time::{Nanos, Timestamp},
};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

#[derive(Serialize)]
pub struct Drawing {
    duration: Nanos,
    procs: Vec<Row>,
    threads: Vec<Row>,
    stalls: Vec<StallMark>,
    pauses: Vec<PauseMark>,
    arrows: Arrows,
    counts: Counters,
    states: Vec<(String, Shade)>,
    causes: [&'static str; WakeCause::COUNT],
}

/// An index into the drawing's states.
#[derive(Clone, Copy, Serialize)]
struct StateId(u32);

#[derive(Default, Serialize)]
struct Row {
    name: String,
    tid: Option<Tid>,
    /// From the end of the span before.
    gap: Vec<Nanos>,
    length: Vec<Nanos>,
    state: Vec<StateId>,
    stack: Vec<StackId>,
    /// Only for a P; zero for none.
    holder: Vec<Tid>,
    /// The merged spans by index, each with its time in each state.
    mixes: Vec<(usize, Vec<(StateId, Nanos)>)>,
}

#[derive(Default, Serialize)]
struct Arrows {
    /// From the start of the arrow before.
    gap: Vec<Nanos>,
    length: Vec<Nanos>,
    waker: Vec<Tid>,
    woken: Vec<Tid>,
    cause: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Counters {
    runnable: Readings,
    waiting: Readings,
    held_up: Vec<(&'static str, Readings)>,
    threads: Readings,
    in_gc: Readings,
}

#[derive(Serialize)]
struct Readings {
    /// From the change before.
    gap: Vec<Nanos>,
    count: Vec<u32>,
}

struct Rows<'a, 'b> {
    start: Timestamp,
    states: IndexSet<State, FxBuildHasher>,
    stacks: &'b mut Stacks<'a>,
}

impl<'a> Rows<'a, '_> {
    fn state(&mut self, state: State) -> StateId {
        StateId(self.states.insert_full(state).0 as u32)
    }

    fn row(&mut self, name: String, tid: Option<Tid>, lane: &'a Lane) -> Row {
        let (mut row, mut end) = (Row { name, tid, ..Row::default() }, self.start);
        for (index, span) in lane.0.iter().enumerate() {
            let during = Interval::new(span.during.from.max(end), span.during.to);
            row.gap.push(during.from - end);
            row.length.push(during.len());
            row.state.push(self.state(span.state));
            row.stack.push(self.stacks.id(span.stack.as_ref()));
            row.holder.extend(tid.is_none().then_some(span.holder.unwrap_or(Tid::NONE)));
            if span.mix.is_some() {
                let times = span.times().map(|(state, time)| (self.state(state), time));
                row.mixes.push((index, times.collect()));
            }
            end = during.to;
        }
        row
    }
}

impl Drawing {
    pub fn new<'a>(
        report: &Report,
        model: &Model,
        timeline: &'a Timeline,
        stacks: &mut Stacks<'a>,
    ) -> Self {
        let start = model.watched().from;
        let mut rows = Rows { start, states: IndexSet::default(), stacks };
        let procs = timeline.procs.iter();
        let procs = procs.map(|(p, lane)| rows.row(p.to_string(), None, lane)).collect();
        let threads = timeline.threads().into_iter();
        let threads = threads.map(|(tid, it)| rows.row(it.name(), Some(tid), &it.lane)).collect();
        let states = rows.states.iter().map(|it| (it.label(model), Shade::of(*it))).collect();
        Self {
            duration: model.watched().len(),
            procs,
            threads,
            stalls: marks::stalls(report, model, timeline, stacks),
            pauses: marks::pauses(start, timeline, stacks),
            arrows: Arrows::new(timeline, start),
            counts: Counters::new(&timeline.counts, start),
            states,
            causes: WakeCause::ALL.map(WakeCause::name),
        }
    }
}

impl Counters {
    fn new(counts: &Counts, start: Timestamp) -> Self {
        let readings = |series: &Series| {
            let mut since_last = gaps(start);
            let (gap, count) = series.0.iter().map(|&(at, count)| (since_last(at), count)).unzip();
            Readings { gap, count }
        };
        Self {
            runnable: readings(&counts.runnable),
            waiting: readings(&counts.waiting),
            held_up: counts.held_up.iter().map(|(kind, it)| (kind.name(), readings(it))).collect(),
            threads: readings(&counts.threads),
            in_gc: readings(&counts.in_gc),
        }
    }
}

impl Arrows {
    fn new(timeline: &Timeline, start: Timestamp) -> Self {
        let mut sorted: Vec<_> = timeline.arrows.iter().collect();
        sorted.sort_by_key(|arrow| arrow.during.from);
        let (mut arrows, mut since_last) = (Self::default(), gaps(start));
        for arrow in sorted {
            arrows.gap.push(since_last(arrow.during.from));
            arrows.length.push(arrow.during.len());
            arrows.waker.push(arrow.waker);
            arrows.woken.push(arrow.woken);
            arrows.cause.push(arrow.cause as u8);
        }
        arrows
    }
}

/// Turns times in order into the gaps between them.
fn gaps(mut last: Timestamp) -> impl FnMut(Timestamp) -> Nanos {
    move |at| {
        let gap = at - last;
        last = last.max(at);
        gap
    }
}
