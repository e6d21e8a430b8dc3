//! What one P or one thread did, span by span.

use super::detail::Detail;
use crate::{
    event::Stack,
    model::{Interval, Model, ProcState, SleepKind, ThreadState},
};
use gmp_probe_common::{
    ids::{MId, Tid},
    kinds::Role,
    time::Nanos,
};
use std::{cmp::Reverse, mem};

/// A merged span takes about the memory of this many plain ones.
const ITEMS_IN_A_MIX: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Thread(ThreadState),
    /// Of a thread, between the sleeps that were long enough to make events.
    Summed,
    Proc(ProcState),
}

impl State {
    pub fn label(self, model: &Model) -> String {
        match self {
            Self::Thread(ThreadState::Running) => "running".into(),
            Self::Thread(ThreadState::WaitingForCpu) => "waiting for a CPU".into(),
            Self::Thread(ThreadState::Asleep(kind)) => {
                format!("asleep: {}", sleep_name(kind, model))
            }
            Self::Thread(ThreadState::Unknown) => "unknown".into(),
            Self::Summed => "running or briefly asleep".into(),
            Self::Proc(state) => state.name().into(),
        }
    }
}

/// `idle`, or `syscall (read)`.
pub fn sleep_name(kind: SleepKind, model: &Model) -> String {
    match model.syscall_name(kind.syscall) {
        Some(syscall) => format!("{} ({syscall})", kind.reason),
        None => kind.reason.to_string(),
    }
}

/// The exact time in each state of spans that were merged, longest first. Their order is lost.
#[derive(Clone, Debug, PartialEq)]
pub struct Mix(pub Vec<(State, Nanos)>);

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub during: Interval,
    /// Of a mix, the one that took most of it.
    pub state: State,
    /// Of a P.
    pub holder: Option<Tid>,
    pub stack: Option<Stack>,
    pub mix: Option<Box<Mix>>,
}

impl Span {
    /// The time in each state.
    pub fn times(&self) -> impl Iterator<Item = (State, Nanos)> {
        let plain = self.mix.is_none().then_some((self.state, self.during.len()));
        plain.into_iter().chain(self.mix.iter().flat_map(|mix| mix.0.iter().copied()))
    }

    fn items(&self) -> usize {
        if self.mix.is_some() { ITEMS_IN_A_MIX } else { 1 }
    }

    /// `run` has no gaps, and is not empty.
    fn merging(run: &[Self]) -> Self {
        let mut times = Vec::<(State, Nanos)>::new();
        for (state, time) in run.iter().flat_map(Self::times) {
            match times.iter_mut().find(|(known, _)| *known == state) {
                Some((_, total)) => *total += time,
                None => times.push((state, time)),
            }
        }
        times.sort_by_key(|(_, time)| Reverse(*time));
        Self {
            during: run[0].during.hull(run[run.len() - 1].during),
            state: times[0].0,
            holder: None,
            stack: None,
            mix: Some(Box::new(Mix(times))),
        }
    }
}

/// Spans in order, without overlap.
#[derive(Default)]
pub struct Lane(pub Vec<Span>);

impl Lane {
    /// Returns whether it took room: a long span comes in many pieces, which are joined.
    pub(super) fn push(&mut self, mut span: Span) -> bool {
        if let Some(last) = self.0.last_mut() {
            span.during = Interval::new(span.during.from.max(last.during.to), span.during.to);
            let goes_on = (last.during.to, last.state, last.holder, &last.stack)
                == (span.during.from, span.state, span.holder, &span.stack);
            if goes_on && last.mix.is_none() {
                last.during.to = span.during.to;
                return false;
            }
        }
        self.0.push(span);
        true
    }

    pub(super) fn items(&self) -> usize {
        self.0.iter().map(Span::items).sum()
    }

    pub fn extent(&self) -> Option<Interval> {
        Some(self.0.first()?.during.hull(self.0.last()?.during))
    }

    /// Merges the short spans that begin in one slot. Longer ones keep their edges and stacks.
    /// It works in place, since a live capture's events queue up meanwhile.
    pub(super) fn coarsen(&mut self, detail: &Detail) {
        let spans = &mut self.0;
        let (mut read, mut written) = (0, 0);
        while read < spans.len() {
            let run = read..read + mergeable(&spans[read..], detail).max(1);
            read = run.end;
            if spans[run.clone()].iter().map(Span::items).sum::<usize>() > ITEMS_IN_A_MIX {
                spans[written] = Span::merging(&spans[run]);
                written += 1;
            } else {
                for index in run {
                    spans.swap(written, index);
                    written += 1;
                }
            }
        }
        spans.truncate(written);
        spans.shrink_to_fit();
    }
}

/// How many of the first of `spans` may become one.
fn mergeable(spans: &[Span], detail: &Detail) -> usize {
    let mut end = spans[0].during.from;
    let (slot_end, next_kept) = (detail.end_of_slot(end), detail.next_kept(end));
    let joins = |Span { during, .. }: &&Span| {
        mem::replace(&mut end, during.to) == during.from
            && during.from < slot_end
            && during.len() < detail.grain
            && during.to < next_kept
    };
    spans.iter().take_while(joins).count()
}

#[derive(Default)]
pub struct ThreadLane {
    pub m: Option<MId>,
    pub role: Role,
    pub lane: Lane,
}

impl ThreadLane {
    /// `M4`, `M1 sysmon` or `c_thread`.
    pub fn name(&self) -> String {
        match (self.m, self.role) {
            (Some(m), Role::Worker | Role::Unknown) => m.to_string(),
            (Some(m), role) => format!("{m} {role}"),
            (None, role) => role.to_string(),
        }
    }
}
