//! The strips and rates of each thread and each P.

use super::{
    scene::{ProcRow, ThreadRow},
    strip::{CELL, CELLS_KEPT, Look, Mark, Strip, start_of},
    trends::{Spans, Wakes},
};
use crate::{
    event::{Counters, Event, SleepsSeen, Stack, What},
    model::{Interval, Model, ProcSpan, ProcState, ProcTimeline, SleepKind, Thread, ThreadState},
    target::snapshot::Scheduler,
};
use gmp_probe_common::{
    ids::{PId, Tid},
    kinds::{PStatus, SleepReason},
    sums::{Sum, Sums},
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;
use std::mem;

/// For how long a thread is taken to go on sleeping as its last sums say.
const SUMS_HOLD_FOR: Nanos = Nanos::from_secs(1);
/// A thread's CPU use is that of its last cells.
const BUSY_CELLS: usize = 8;

#[derive(Default)]
struct ThreadTrack {
    strip: Strip,
    wakes: Wakes,
    last_stack: Option<(Stack, Timestamp)>,
    /// To the model a thread runs through the absences that are summed. This is the commonest of
    /// them, with the share of that time that they all take.
    summed: Option<(ThreadState, f64)>,
    summed_at: Timestamp,
    last_absence: Option<ThreadState>,
    ran_since_sums: Nanos,
    /// The share of the time that it ran by the kernel's last count, and until when that holds.
    counted: (f64, Timestamp),
}

/// While threads are only glimpsed, these states say no more than that it was not seen to wait.
fn is_open(state: ThreadState) -> bool {
    matches!(state, ThreadState::Running | ThreadState::Unknown)
}

impl ThreadTrack {
    #[inline]
    fn paint(&mut self, during: Interval, state: ThreadState, is_glimpsed: bool) {
        if is_glimpsed && is_open(state) {
            // A thread that has not moved is not counted again.
            let (running, until) = self.counted;
            let recent = Interval::new(during.from, during.to.min(until));
            self.strip.paint_mixed(recent, Look::Idle, (Look::Running, running));
            return self.strip.paint(during, Look::Idle);
        }
        let holds = state == ThreadState::Running && during.to <= self.summed_at + SUMS_HOLD_FOR;
        match self.summed.filter(|_| holds) {
            Some((away, share)) => {
                self.strip.paint_mixed(during, state.into(), (away.into(), share))
            }
            None => self.strip.paint(during, state.into()),
        }
    }

    fn note_running(&mut self, during: Interval) {
        self.ran_since_sums += during.to - during.from.max(self.summed_at);
    }

    fn add_sums(&mut self, sums: &Sums, thread: &Thread, at: Timestamp) {
        let so_far = Interval::new(thread.since, at);
        if thread.state == ThreadState::Running {
            self.note_running(so_far);
        }
        let sleeps = SleepReason::ALL.into_iter().zip(sums.sleeps);

        let asleep = |(reason, sum): (_, Sum)| {
            (ThreadState::Asleep(SleepKind::new(reason, None)), sum.total)
        };
        let absences = sleeps.map(asleep).chain([(ThreadState::WaitingForCpu, sums.cpu_wait())]);
        let away: Nanos = absences.clone().map(|(_, time)| time).sum();
        let share = away.share_of(mem::take(&mut self.ran_since_sums)).min(1.0);
        self.summed = absences.max_by_key(|(_, time)| *time).map(|(state, _)| (state, share));
        self.summed_at = at;
        if share >= 0.5 {
            self.last_absence = self.summed.map(|(state, _)| state);
        }
        self.wakes.add_sums(sums);
        self.paint(so_far, thread.state, false);
    }

    fn add_counters(&mut self, counters: &Counters, at: Timestamp) {
        let span = counters.running + counters.run_queue + counters.asleep;
        self.counted = (counters.running.share_of(span), at + span.max(SUMS_HOLD_FOR) * 3 / 2);
        self.wakes.add_counters(counters);
    }
}

#[derive(Default)]
struct ProcTrack {
    strip: Strip,
    on_cpu: Nanos,
}

/// Only the threads that have done something lately have a track.
#[derive(Default)]
pub struct Tracks {
    threads: FxHashMap<Tid, Box<ThreadTrack>>,
    procs: FxHashMap<PId, ProcTrack>,
    /// They wait for the end of the round, by when the model knows who is in a long sleep.
    sums: Vec<(Tid, Sums)>,
    is_glimpsed: bool,
}

impl Tracks {
    #[inline]
    fn thread(&mut self, tid: Tid) -> &mut ThreadTrack {
        self.threads.entry(tid).or_default()
    }

    pub fn sums(&mut self, tid: Tid, sums: &Sums) {
        self.sums.push((tid, *sums));
    }

    #[inline]
    pub fn event(&mut self, event: &Event, model: &Model) {
        match &event.what {
            What::Tick(tick) if let Some(stack) = &tick.stack => {
                self.thread(tick.tid).last_stack = Some((stack.clone(), event.at));
            }
            What::Clock => {
                for (tid, sums) in mem::take(&mut self.sums) {
                    if let Some(thread) = model.threads().get(tid) {
                        self.thread(tid).add_sums(&sums, thread, event.at);
                    }
                }
            }
            What::Counters(counters) => self.thread(counters.tid).add_counters(counters, event.at),
            What::Coverage(coverage) => self.is_glimpsed = coverage.sleeps == SleepsSeen::Glimpsed,
            What::Exit { tid } => _ = self.threads.remove(tid),
            _ => {}
        }
    }

    #[inline]
    pub fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        let (is_glimpsed, track) = (self.is_glimpsed, self.thread(thread.tid));
        track.paint(during, state, is_glimpsed);
        match state {
            ThreadState::Running => track.note_running(during),
            ThreadState::Asleep(_) => track.last_absence = Some(state),
            ThreadState::WaitingForCpu | ThreadState::Unknown => {}
        }
        if let Some(stack) = &thread.stack {
            track.last_stack = Some((stack.clone(), during.to));
        }
    }

    #[inline]
    pub fn wake(&mut self, woken: Tid) {
        self.thread(woken).wakes.single += 1;
    }

    pub fn proc_span(
        &mut self,
        p: PId,
        during: Interval,
        span: &ProcSpan,
        sched: Option<&Scheduler>,
    ) {
        self.procs.entry(p).or_default().strip.paint(during, proc_look(p, span, sched));
    }

    /// With the cells before `end`, and the rates since the last call.
    pub fn thread_rows(&mut self, model: &Model, end: u64, spans: Spans) -> Vec<ThreadRow> {
        let now = model.watched().to;
        let is_summing = model.sight().coverage().sleeps.leaves_some_out();
        let row = |thread: &Thread| {
            let age = now - thread.since;
            let mut row = ThreadRow {
                tid: thread.tid,
                m: thread.m.map(|m| m.id),
                role: thread.role,
                state: thread.state,
                doing: doing(thread.state, model),
                age,
                busy: 0.0,
                wakes_per_second: 0.0,
                marks: None,
                stack: thread.stack.clone().map(|stack| (stack, None)),
            };
            let is_dormant = thread.since == model.watched().from || age > CELL * CELLS_KEPT as u64;
            if is_dormant && matches!(thread.state, ThreadState::Asleep(_)) {
                self.threads.remove(&thread.tid);
                return row;
            }
            let (is_glimpsed, track) = (self.is_glimpsed, self.thread(thread.tid));
            track.paint(Interval::new(thread.since, start_of(end)), thread.state, is_glimpsed);
            let marks = track.strip.marks_before(end);
            row.busy = busy(&marks);
            row.wakes_per_second = mem::take(&mut track.wakes).per_second(spans);
            row.marks = Some(marks);
            if is_glimpsed && is_open(thread.state) {
                row.doing = if row.busy < 0.5 { "asleep" } else { "running" };
            } else if is_summing && thread.state == ThreadState::Running && row.busy < 0.5 {
                // While short sleeps go unreported, a thread that seems to run is more likely in one.
                row.doing = doing(track.last_absence.unwrap_or(thread.state), model);
            }
            let earlier = || track.last_stack.clone().map(|(stack, at)| (stack, Some(now - at)));
            row.stack = row.stack.or_else(earlier);
            row
        };
        model.threads().live().map(row).collect()
    }

    pub fn proc_rows(
        &mut self,
        model: &Model,
        sched: Option<&Scheduler>,
        end: u64,
        spans: Spans,
    ) -> Vec<ProcRow> {
        let row = |timeline: &ProcTimeline| {
            let (track, span) = (
                self.procs.entry(timeline.id).or_default(),
                &timeline.shown_at(model.watched().to, model.sight()),
            );
            let on_cpu = timeline.usage.on_cpu;
            let look = proc_look(timeline.id, span, sched);
            let holder = span.holder.filter(|_| look != Look::Idle);
            ProcRow {
                id: timeline.id,
                look,
                holder: holder.and_then(|tid| Some(model.threads().get(tid)?.m?.id)),
                queue: if look == Look::Idle { 0 } else { timeline.queue_len() },
                busy: (on_cpu - mem::replace(&mut track.on_cpu, on_cpu))
                    .share_of(spans.single)
                    .min(1.0),
                marks: track.strip.marks_before(end),
            }
        };
        model.procs().iter().map(row).collect()
    }
}

/// A P that nobody uses is in no event, but a look at the scheduler finds it idle.
fn proc_look(p: PId, span: &ProcSpan, sched: Option<&Scheduler>) -> Look {
    let is_idle = || {
        sched
            .and_then(|it| it.procs.get(usize::from(p.0)))
            .is_some_and(|it| it.status == PStatus::Idle)
    };
    if span.state == ProcState::Unknown && is_idle() { Look::Idle } else { span.state.into() }
}

fn busy(marks: &[Mark]) -> f64 {
    let last = &marks[marks.len().saturating_sub(BUSY_CELLS)..];
    last.iter().map(|mark| f64::from(mark.busy)).sum::<f64>() / 100.0 / last.len().max(1) as f64
}

fn doing(state: ThreadState, model: &Model) -> &'static str {
    match state {
        ThreadState::Running => "running",
        ThreadState::WaitingForCpu => "runnable",
        ThreadState::Unknown => "unknown",
        // Their names in the report are too long for the column.
        ThreadState::Asleep(kind) if kind.reason == SleepReason::LockedGoroutine => "idle_locked",
        ThreadState::Asleep(kind) if kind.reason == SleepReason::StopTheWorld => "world_stop",
        ThreadState::Asleep(kind) => {
            let syscall = kind.syscall.filter(|_| kind.reason == SleepReason::Syscall);
            let name = model.syscall_name(syscall);
            name.unwrap_or(kind.reason.name())
        }
    }
}
