//! Each P's timeline. Taking a P and entering C make no kernel event, so it is partly sampled.

use super::{ProcSpan, ProcState, ProcUse};
use crate::{
    event::{Absence, Proc, Sched, Stack, Tick},
    model::{Interval, Observer, Sight},
};
use gmp_probe_common::{
    ids::{PId, Tid, Turn},
    kinds::{Activity, PStatus, SleepReason},
    layout::RUN_QUEUE_SLOTS,
    time::{Nanos, Timestamp},
};
use std::collections::VecDeque;

/// Calls that are this short on average are just what the goroutine does with its P.
const SHORT_CALL: Nanos = Nanos::from_micros(250);
/// A running holder meets a tick in every period. After this many without, it was not running.
const MISSED_TICKS: u64 = 3;
/// Between faults this close together, a thread mostly waits for the kernel to map the pages.
const FAULT_TRAIN: Nanos = Nanos::from_millis(2);
const MAX_SPANS: usize = 1 << 14;
const GRID: Nanos = Nanos::from_micros(250);

#[derive(Clone, Debug)]
pub struct ProcTimeline {
    pub id: PId,
    pub usage: ProcUse,
    /// Never empty.
    spans: VecDeque<ProcSpan>,
    pub(in crate::model) seen: Proc,
    pub(super) seen_at: Timestamp,
    /// When a running holder was last known to be running.
    confirmed_at: Timestamp,
    /// A tick says nothing of the time before this.
    settled_at: Timestamp,
    last_tick: (Timestamp, u32),
    /// Who last came back from a page fault with this P, and when.
    last_fault: Option<(Tid, Timestamp)>,
    published_until: Timestamp,
    tick_period: Nanos,
}

impl ProcTimeline {
    pub(super) fn new(id: PId, at: Timestamp, tick_period: Nanos) -> Self {
        let mut timeline = Self {
            id,
            usage: ProcUse::default(),
            spans: VecDeque::new(),
            seen: Proc::default(),
            seen_at: Timestamp::NEVER,
            confirmed_at: at,
            settled_at: at,
            last_tick: (at, 0),
            last_fault: None,
            published_until: at,
            tick_period,
        };
        timeline.spans.push_back(timeline.span(at, ProcState::Unknown, None));
        timeline
    }

    #[inline]
    pub fn current(&self) -> &ProcSpan {
        &self.spans[self.spans.len() - 1]
    }

    /// As last seen.
    #[inline]
    pub fn queue_len(&self) -> u32 {
        self.seen.queue_len()
    }

    #[inline]
    fn span(&self, from: Timestamp, state: ProcState, holder: Option<Tid>) -> ProcSpan {
        ProcSpan {
            from,
            state,
            holder,
            stack: None,
            asleep: false,
            turn: Turn::NONE,
            preempt_requested: false,
            schedtick: self.seen.schedtick,
            queue_len: self.queue_len(),
        }
    }

    /// Replaces whatever was recorded from the span's start on.
    #[inline]
    fn push(&mut self, span: ProcSpan, at: Timestamp) {
        self.expire(span.from);
        if self.current().asleep {
            self.usage.held += span.from - self.current().from;
        }
        while self.spans.back().is_some_and(|last| last.from >= span.from) {
            self.spans.pop_back();
        }
        if self.spans.len() >= MAX_SPANS {
            self.thin_out();
        }
        self.spans.push_back(span);
        self.confirmed_at = at;
    }

    /// Under heavy wake traffic most spans last microseconds. Keeping only those that a regular grid
    /// falls in leaves the long ones whole, and the short ones in their true proportions.
    #[cold]
    fn thin_out(&mut self) {
        let cell = |span: &ProcSpan| span.from.0 / GRID.0;
        let next_cells: Vec<_> = self.spans.iter().skip(1).map(cell).collect();
        let (mut next_cells, first) = (next_cells.into_iter(), self.spans[0].from);
        self.spans.retain(|span| next_cells.next() != Some(cell(span)) || span.from == first);
        self.spans.drain(..self.spans.len().saturating_sub(MAX_SPANS * 3 / 4));
    }

    #[inline]
    fn begin(&mut self, state: ProcState, holder: Option<Tid>, at: Timestamp) {
        self.push(self.span(at.max(self.current().from), state, holder), at);
    }

    /// Stops believing in a running holder that has met no tick.
    #[inline]
    pub(super) fn expire(&mut self, now: Timestamp) {
        let current = self.current();
        if current.state.is_on_cpu()
            && !current.asleep
            && now - self.confirmed_at > self.tick_period * MISSED_TICKS
        {
            let from = self.confirmed_at.max(current.from) + self.tick_period;
            self.spans.push_back(self.span(from, ProcState::Unknown, current.holder));
        }
    }

    /// What any thread can read of the P. What its holder is doing comes from that thread alone.
    pub(super) fn observe(
        &mut self,
        proc: &Proc,
        sched: &Sched,
        holder: Option<Tid>,
        at: Timestamp,
    ) {
        let before = std::mem::replace(&mut self.seen, *proc);
        let seen_before = std::mem::replace(&mut self.seen_at, at);
        self.count(&before, seen_before);
        let current = self.current();
        let state = match proc.status {
            PStatus::Idle if sched.is_crowded() && !sched.world_stopping => ProcState::Handoff,
            PStatus::Idle | PStatus::Dead => ProcState::Idle,
            // The thread that stops the world goes on running with its stopped P.
            PStatus::Stopped if proc.m.is_null() => ProcState::Stopped,
            PStatus::Running | PStatus::Syscall | PStatus::Stopped => ProcState::Running,
        };
        if state != ProcState::Running {
            if state != current.state || current.asleep {
                self.begin(state, None, at);
            }
            self.settled_at = at;
            return;
        }
        let in_other_call = holder.is_none()
            && proc.syscalltick != before.syscalltick
            && seen_before >= current.from;
        let unheld = current.holder.is_none() && current.state != ProcState::Running
            || current.state == ProcState::Handoff;
        if unheld
            || holder.is_some_and(|tid| Some(tid) != current.holder)
            || current.asleep && in_other_call
        {
            self.begin(ProcState::Running, holder, at);
            self.settled_at = self.settled_at.max(seen_before);
        } else if proc.schedtick != before.schedtick && !current.asleep {
            if current.state == ProcState::Unknown {
                self.begin(ProcState::Running, current.holder, at);
            }
            self.confirmed_at = at;
        }
    }

    fn count(&mut self, before: &Proc, seen_before: Timestamp) {
        self.usage.queue.note(self.queue_len(), false);
        let taken = self.seen.queue_head.wrapping_sub(before.queue_head);
        let run = self.seen.schedtick.wrapping_sub(before.schedtick);
        // A full queue sheds half of itself to the global one, which is no theft.
        if seen_before.known().is_some() && taken < RUN_QUEUE_SLOTS / 2 {
            self.usage.stolen += u64::from(taken.saturating_sub(run));
        }
    }

    /// A tick stands for the period before it, or for as much of that as the holder has been running.
    pub(super) fn tick(&mut self, tick: &Tick, resumed_at: Timestamp, at: Timestamp) {
        let (last_tick, calls_then) =
            std::mem::replace(&mut self.last_tick, (at, self.seen.syscalltick));
        let calls = u64::from(self.seen.syscalltick.wrapping_sub(calls_then)) + 1;
        let slow_calls = (at - last_tick).min(self.tick_period * 2) / calls >= SHORT_CALL;
        // One tick may meet a short raw syscall, but two in a row of the same goroutine do not.
        let is_raw = tick.activity == Activity::Goroutine
            && tick.stack.as_ref().is_some_and(Stack::is_in_syscall)
            && self.current().turn == tick.turn
            && self.confirm_raw_syscall();
        let state = match tick.activity {
            _ if is_raw => ProcState::RawSyscall,
            Activity::Cgo if slow_calls => ProcState::Cgo,
            // A socket write is often met by one tick, but keeps nobody waiting unless it lasts.
            Activity::Syscall if calls == 1 => ProcState::Syscall,
            _ => ProcState::Running,
        };
        let from = (at - self.tick_period).max(resumed_at).max(self.settled_at).min(at);
        let span = ProcSpan {
            stack: tick.stack.clone(),
            turn: tick.turn,
            preempt_requested: tick.preempt_requested && tick.activity == Activity::Goroutine,
            ..self.span(from, state, Some(tick.tid))
        };
        self.push(span, at);
        self.settled_at = at;
        self.usage.on_cpu += self.tick_period;
        self.usage.queue.note(self.queue_len(), true);
    }

    /// If the last tick was in a raw syscall, that held the P. Returns whether it was.
    fn confirm_raw_syscall(&mut self) -> bool {
        let last = self.spans.len() - 1;
        let current = &mut self.spans[last];
        if current.state == ProcState::Running
            && current.stack.as_ref().is_some_and(Stack::is_in_syscall)
        {
            current.state = ProcState::RawSyscall;
        }
        current.state == ProcState::RawSyscall
    }

    pub(super) fn sleep(
        &mut self,
        holder: Tid,
        reason: SleepReason,
        stack: Option<Stack>,
        at: Timestamp,
    ) {
        if reason == SleepReason::RawSyscall && self.current().holder == Some(holder) {
            self.confirm_raw_syscall();
        }
        let span = self.span(at.max(self.current().from), ProcState::held_in(reason), Some(holder));
        let last_fault =
            self.last_fault.take().filter(|(tid, end)| *tid == holder && at - *end < FAULT_TRAIN);
        if let Some((_, from)) = last_fault.filter(|_| span.state == ProcState::PageFault) {
            self.push(ProcSpan { from, stack: stack.clone(), ..span.clone() }, at);
        }
        self.push(ProcSpan { stack, asleep: true, ..span }, at);
    }

    #[inline]
    pub(super) fn hand_to(&mut self, woken: Tid, at: Timestamp) {
        self.begin(ProcState::Handoff, Some(woken), at);
    }

    /// The thread has gone to sleep without this P.
    #[inline]
    pub(super) fn release(&mut self, holder: Tid, at: Timestamp) {
        if self.current().holder == Some(holder) {
            self.begin(ProcState::Idle, None, at);
            self.settled_at = at;
        }
    }

    /// The holder, or the thread that the P was passed to, is back on a CPU after `waited`.
    pub(super) fn resume(&mut self, absence: &Absence, waited: Option<Interval>, at: Timestamp) {
        let holder = Some(absence.tid);
        // A long wait for a CPU may already have been taken for a gap.
        let mut held = self.spans.iter().rev().take_while(|span| span.holder == holder);
        let Some(last) = held.next() else { return };
        let before = if last.state == ProcState::Unknown { held.next() } else { None };
        let before = before.unwrap_or(last).clone();
        if before.state == ProcState::PageFault {
            self.last_fault = Some((absence.tid, at));
        }
        let goes_on = absence.preempted && !before.asleep && before.state != ProcState::Unknown;
        self.confirmed_at = at;
        match waited {
            // A call would have kept the P with or without a CPU.
            _ if goes_on
                && matches!(
                    before.state,
                    ProcState::Cgo | ProcState::Syscall | ProcState::RawSyscall
                ) =>
            {
                return self.push(before, at);
            }
            Some(waited) => {
                self.push(self.span(waited.from.max(before.from), ProcState::OffCpu, holder), at);
                self.settled_at = at;
            }
            None if goes_on => return,
            None => {}
        }
        if goes_on && before.state == ProcState::Running {
            self.push(ProcSpan { from: at, ..before }, at);
        } else {
            self.begin(ProcState::Running, holder, at);
        }
    }

    pub(super) fn lose_track(&mut self, since: Timestamp) {
        self.begin(ProcState::Unknown, None, since);
        self.seen_at = Timestamp::NEVER;
    }

    /// Whether the last sample of this P still holds, if no other P is running.
    pub(super) fn is_frozen(&self, arriving: Tid) -> bool {
        let current = self.current();
        let awaits =
            current.state == ProcState::Handoff && current.holder.is_none_or(|tid| tid == arriving);
        (current.asleep || awaits || current.state == ProcState::Stopped)
            && self.seen_at >= current.from
    }

    /// The spans that overlap `window`, each with its own whole extent up to the window's end.
    pub fn during(&self, window: Interval) -> impl Iterator<Item = (Interval, &ProcSpan)> {
        let first = self.spans.partition_point(|span| span.from <= window.from).saturating_sub(1);
        let ends = self.spans.range(first + 1..).map(|next| next.from).chain([window.to]);
        let spans =
            self.spans.range(first..).zip(ends).take_while(move |(span, _)| span.from < window.to);
        spans.map(|(span, to)| (Interval::new(span.from, to), span))
    }

    /// Until when `span` may be shown. While short sleeps are summed, a holder gives up its P
    /// unseen, so only a tick shows it running: for one period, as in the report.
    fn shown_until(&self, span: &ProcSpan, sight: &Sight) -> Timestamp {
        let is_assumed = !span.asleep
            && (span.state.is_on_cpu()
                || span.state == ProcState::Handoff
                || span.state == ProcState::Unknown && span.holder.is_some());
        match span.stack {
            _ if !(is_assumed && sight.has_summed_since(span.from)) => Timestamp(u64::MAX),
            Some(_) => span.from + self.tick_period,
            None => span.from,
        }
    }

    /// The current span as it may be shown at `now`, when the next tick may not have come yet.
    pub fn shown_at(&self, now: Timestamp, sight: &Sight) -> ProcSpan {
        let current = self.current();
        if now - self.tick_period * 2 <= self.shown_until(current, sight) {
            current.clone()
        } else {
            self.span(now, ProcState::Idle, None)
        }
    }

    pub(super) fn publish(
        &mut self,
        until: Timestamp,
        sight: &Sight,
        observer: &mut impl Observer,
    ) {
        let window = Interval::new(self.published_until, until);
        let mut from = window.from;
        for (extent, span) in self.during(window) {
            let (end, idle) = (extent.to.min(window.to), self.span(from, ProcState::Idle, None));
            for (to, span) in [(self.shown_until(span, sight).min(end), span), (end, &idle)] {
                let piece = Interval::new(from, to);
                if !piece.is_empty() {
                    observer.proc_span(self.id, piece, span);
                }
                from = piece.to;
            }
        }
        self.published_until = from;
    }

    pub(super) fn forget_before(&mut self, horizon: Timestamp) {
        while self.spans.get(1).is_some_and(|next| next.from <= horizon) {
            self.spans.pop_front();
        }
    }
}
