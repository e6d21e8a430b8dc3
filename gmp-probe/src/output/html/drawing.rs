//! The timeline as the page's scripts take it: columns of small numbers, and tables that they index.
//! Times are nanoseconds from the start.

use crate::{
    event::{Frame, Stack},
    model::{Cause, Interval, Model, ProcState, Suspect, ThreadState},
    views::timeline::{HoldupMark, Lane, State, Timeline},
};
use gmp_probe_common::{
    ids::Tid,
    kinds::{SleepReason, WakeCause},
    time::{Nanos, Timestamp},
};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use std::sync::Arc;

/// The states, in as few groups as can be told apart by colour. page.css has a colour for each.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Shade {
    Running,
    Cpu,
    Cgo,
    Syscall,
    Kernel,
    Runtime,
    Handoff,
    Idle,
    Unknown,
}

impl Shade {
    fn of(state: State) -> Self {
        use ProcState as P;
        use SleepReason as R;
        use ThreadState as T;
        match state {
            State::Thread(T::Running) | State::Proc(P::Running) => Self::Running,
            State::Thread(T::WaitingForCpu) | State::Proc(P::OffCpu) => Self::Cpu,
            State::Thread(T::Unknown) | State::Summed | State::Proc(P::Unknown) => Self::Unknown,
            State::Proc(P::Idle) => Self::Idle,
            State::Proc(P::Handoff) => Self::Handoff,
            State::Proc(P::Cgo) => Self::Cgo,
            State::Proc(P::Syscall) => Self::Syscall,
            State::Proc(P::RawSyscall | P::PageFault) => Self::Kernel,
            State::Proc(P::RuntimeLock | P::Stopped) => Self::Runtime,
            State::Thread(T::Asleep(kind)) => match kind.reason {
                R::Cgo => Self::Cgo,
                R::Syscall => Self::Syscall,
                R::RawSyscall | R::PageFault => Self::Kernel,
                R::StopTheWorld | R::RuntimeLock | R::Stopped => Self::Runtime,
                R::Idle | R::NoP | R::LockedGoroutine | R::Netpoll | R::Sysmon => Self::Idle,
                R::StealBackoff | R::Runtime | R::Unknown => Self::Idle,
            },
        }
    }
}

#[derive(Serialize)]
pub struct Drawing {
    duration: Nanos,
    procs: Vec<Row>,
    threads: Vec<Row>,
    stalls: Vec<Mark>,
    arrows: Arrows,
    /// The time since the change before, and the new value.
    runnable: Vec<(Nanos, u32)>,
    states: Vec<(String, Shade)>,
    causes: [&'static str; WakeCause::COUNT],
    /// Indices into `frames`. The first is empty.
    stacks: Vec<Vec<usize>>,
    frames: Vec<Arc<Frame>>,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    tid: Option<Tid>,
    /// From the end of the span before.
    gap: Vec<Nanos>,
    length: Vec<Nanos>,
    state: Vec<usize>,
    stack: Vec<usize>,
    /// Only for a P; zero for none.
    holder: Vec<Tid>,
}

#[derive(Serialize)]
struct Mark {
    from: Nanos,
    to: Nanos,
    cause: &'static str,
    /// It is part of a finding.
    found: bool,
    culprit: Option<String>,
    stack: usize,
}

#[derive(Default, Serialize)]
struct Arrows {
    /// From the start of the arrow before.
    gap: Vec<Nanos>,
    length: Vec<Nanos>,
    waker: Vec<Tid>,
    woken: Vec<Tid>,
    cause: Vec<usize>,
}

struct Tables<'a> {
    start: Timestamp,
    states: IndexSet<State, FxBuildHasher>,
    stacks: IndexSet<&'a Stack, FxBuildHasher>,
}

impl<'a> Tables<'a> {
    fn stack(&mut self, stack: Option<&'a Stack>) -> usize {
        stack.map_or(0, |stack| self.stacks.insert_full(stack).0 + 1)
    }

    fn row(&mut self, name: String, tid: Option<Tid>, lane: &'a Lane) -> Row {
        let (mut row, mut end) = (Row { name, tid, ..Row::default() }, self.start);
        for span in &lane.0 {
            let during = Interval::new(span.during.from.max(end), span.during.to);
            row.gap.push(during.from - end);
            row.length.push(during.len());
            row.state.push(self.states.insert_full(span.state).0);
            row.stack.push(self.stack(span.stack.as_ref()));
            row.holder.extend(tid.is_none().then_some(span.holder.unwrap_or(Tid::NONE)));
            end = during.to;
        }
        row
    }
}

impl Drawing {
    pub fn new(model: &Model, timeline: &Timeline) -> Self {
        let start = model.watched().from;
        let mut tables = Tables { start, states: IndexSet::default(), stacks: IndexSet::default() };
        let procs = timeline.procs.iter();
        let procs = procs.map(|(p, lane)| tables.row(p.to_string(), None, lane)).collect();
        let threads = timeline.threads().into_iter();
        let threads = threads.map(|(tid, it)| tables.row(it.name(), Some(tid), &it.lane)).collect();
        let stalls = timeline.stalls.iter().map(|stall| Mark {
            from: stall.during.from - start,
            to: stall.during.to - start,
            cause: stall.cause.name(),
            found: matches!(stall.cause, Cause::Found(_)),
            culprit: stall.culprit(),
            stack: tables.stack(stall.suspect.as_ref().and_then(Suspect::stack)),
        });
        let mut stalls: Vec<_> = stalls.collect();
        stalls.extend(timeline.holdups.values().map(|HoldupMark { peak, .. }| Mark {
            from: peak.episode.from - start,
            to: peak.episode.to - start,
            cause: peak.kind.name(),
            found: peak.is_stall,
            culprit: peak.culprit.as_ref().map(|(frame, _)| frame.to_string()),
            stack: tables.stack(peak.culprit.as_ref().map(|(_, stack)| stack)),
        }));

        let mut frames = IndexSet::<_, FxBuildHasher>::default();
        let stacks = tables.stacks.iter().map(|stack| {
            stack.frames().iter().map(|frame| frames.insert_full(frame.clone()).0).collect()
        });
        let mut since_last = gaps(start);
        Self {
            duration: model.watched().len(),
            procs,
            threads,
            stalls,
            arrows: Arrows::new(timeline, start),
            runnable: timeline.runnable.0.iter().map(|&(at, len)| (since_last(at), len)).collect(),
            states: tables.states.iter().map(|it| (it.label(model), Shade::of(*it))).collect(),
            causes: WakeCause::ALL.map(WakeCause::name),
            stacks: [Vec::new()].into_iter().chain(stacks).collect(),
            frames: frames.into_iter().collect(),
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
            arrows.cause.push(arrow.cause as usize);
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
