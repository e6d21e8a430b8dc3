//! A whole capture laid out in time, for the formats that draw it.

use crate::{
    event::{Coverage, Event, Stack, What},
    model::{
        Cause, Chain, Interval, Kind, Model, Observer, Pause, ProcSpan, ProcState, SleepKind,
        Stall, Suspect, Thread, ThreadState, goroutines::Holdup,
    },
};
use gmp_probe_common::{
    ids::{MId, PId, Tid},
    kinds::{Role, WakeCause},
    time::{Nanos, Timestamp},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Spans, wakes and readings: about 200 MB here, and what a browser takes in comfort.
const MAX_ITEMS: usize = 5_000_000;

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

pub struct Span {
    pub during: Interval,
    pub state: State,
    /// Of a P.
    pub holder: Option<Tid>,
    pub stack: Option<Stack>,
}

/// Spans in order, without overlap.
#[derive(Default)]
pub struct Lane(pub Vec<Span>);

impl Lane {
    fn push(&mut self, mut span: Span) {
        if let Some(last) = self.0.last_mut() {
            span.during = Interval::new(span.during.from.max(last.during.to), span.during.to);
            let goes_on = (last.during.to, last.state, last.holder, &last.stack)
                == (span.during.from, span.state, span.holder, &span.stack);
            if goes_on {
                return last.during.to = span.during.to;
            }
        }
        self.0.push(span);
    }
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

/// A number's changes, in order.
#[derive(Default)]
pub struct Series(pub Vec<(Timestamp, u32)>);

impl Series {
    fn latest(&self) -> u32 {
        self.0.last().map_or(0, |(_, value)| *value)
    }

    /// Returns whether that is news.
    fn set(&mut self, at: Timestamp, value: u32) -> bool {
        let changed = self.0.is_empty() || value != self.latest();
        if changed {
            self.0.push((self.0.last().map_or(at, |(last, _)| at.max(*last)), value));
        }
        changed
    }
}

/// A wake by one of the process's own threads.
pub struct Arrow {
    pub waker: Tid,
    pub woken: Tid,
    pub cause: WakeCause,
    /// From the waker's first step to the woken thread's switch-in.
    pub during: Interval,
}

pub struct StallMark {
    /// Its longest wait.
    pub during: Interval,
    pub cause: Cause,
    pub suspect: Option<Suspect>,
}

impl StallMark {
    pub fn culprit(&self) -> Option<String> {
        Some(match self.suspect.as_ref()? {
            Suspect::Code(stack) => stack.culprit().to_string(),
            Suspect::Process(process) => format!("process {}", process.name),
        })
    }
}

/// Unbroken waiting for one lock, pool, channel, peer or disk.
pub struct HoldupMark {
    /// As it was when the most goroutines waited, but with the whole episode.
    pub peak: Holdup,
    pub longest: Nanos,
}

#[derive(Default)]
pub struct Timeline {
    threads: FxHashMap<Tid, ThreadLane>,
    pub procs: BTreeMap<PId, Lane>,
    pub arrows: Vec<Arrow>,
    pub stalls: Vec<StallMark>,
    /// By start and kind.
    pub holdups: BTreeMap<(Timestamp, Kind), HoldupMark>,
    /// The goroutines that are held up, by kind.
    pub held_up: BTreeMap<Kind, Series>,
    pub pauses: Vec<Pause>,
    pub local_queues: BTreeMap<PId, Series>,
    pub global_queue: Series,
    /// All the queues together, each as it was last sampled.
    pub runnable: Series,
    queued_locally: u32,
    /// When short sleeps began and ceased to be summed, in turn.
    summing_changes: Vec<Timestamp>,
    items: usize,
    full_at: Option<Timestamp>,
}

impl Timeline {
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
        let full = self.full_at.map(|at| {
            let drawn = at - model.watched().from;
            format!("The timeline is full after {drawn}; `gmp-probe report --from` draws the rest.")
        });
        let summed = (!self.summing_changes.is_empty()).then(|| {
            "Short sleeps were summed to save CPU, so the lanes leave them out; `--probes light` keeps each.".into()
        });
        full.into_iter().chain(summed).collect()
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

    /// A span that was open when the timeline filled up still belongs in it.
    fn admits(&mut self, from: Timestamp) -> bool {
        self.items += 1;
        self.full_at.is_none_or(|full_at| from < full_at)
    }
}

impl Observer for Timeline {
    #[inline]
    fn event(&mut self, event: &Event, model: &Model) {
        if let What::Coverage(coverage) = event.what {
            self.note_coverage(coverage, event.at.max(model.watched().from));
        }
        if self.items >= MAX_ITEMS {
            self.full_at.get_or_insert(event.at);
        } else if let What::Goroutines(_) = event.what {
            let holdups = model.goroutines().holdups();
            holdups.iter().for_each(|holdup| _ = self.held_up.entry(holdup.kind).or_default());
            for (kind, series) in &mut self.held_up {
                let waiting: f64 =
                    holdups.iter().filter(|it| it.kind == *kind).map(|it| it.waiting).sum();
                self.items += usize::from(series.set(event.at, waiting.round() as u32));
            }
        } else if let What::Sample(sample) = &event.what {
            for proc in &sample.procs {
                let (queue, len) =
                    (self.local_queues.entry(proc.id).or_default(), proc.queue_len());
                self.queued_locally = self.queued_locally + len - queue.latest();
                self.items += usize::from(queue.set(event.at, len));
            }
            let global = sample.sched.global_len;
            self.items += usize::from(self.global_queue.set(event.at, global));
            let all = global.saturating_add(self.queued_locally);
            self.items += usize::from(self.runnable.set(event.at, all));
        }
    }

    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        if self.admits(during.from) {
            let hides_sleeps = state == ThreadState::Running && self.was_summing(during);
            let own = self.threads.entry(thread.tid).or_default();
            (own.m, own.role) = (thread.m.map(|m| m.id), thread.role);
            let state = if hides_sleeps { State::Summed } else { State::Thread(state) };
            let stack = thread.stack.clone();
            own.lane.push(Span { during, state, holder: None, stack });
        }
    }

    fn proc_span(&mut self, p: PId, during: Interval, span: &ProcSpan) {
        if self.admits(during.from) {
            let (state, stack) = (State::Proc(span.state), span.stack.clone());
            let lane = self.procs.entry(p).or_default();
            let before = lane.0.len();
            lane.push(Span { during, state, holder: span.holder, stack });
            // A long span comes in many pieces, which take no room.
            self.items -= usize::from(lane.0.len() == before);
        }
    }

    fn wake(&mut self, chain: &Chain) {
        if let Some(waker) = chain.waker.filter(|_| self.admits(chain.began_at())) {
            let during = Interval::new(chain.began_at(), chain.running_at);
            self.arrows.push(Arrow { waker, woken: chain.woken, cause: chain.cause, during });
        }
    }

    fn pause(&mut self, pause: &Pause) {
        if self.admits(pause.during.from) {
            self.pauses.push(pause.clone());
        }
    }

    fn holdups(&mut self, holdups: &[Holdup]) {
        for holdup in holdups {
            if !self.admits(holdup.episode.from) {
                continue;
            }
            let new = || HoldupMark { peak: holdup.clone(), longest: Nanos::ZERO };
            let mark = self.holdups.entry((holdup.episode.from, holdup.kind)).or_insert_with(new);
            let weight = |it: &Holdup| (it.is_stall, it.culprit.is_some(), it.waiting);
            if weight(holdup) > weight(&mark.peak) {
                mark.peak = holdup.clone();
            }
            (mark.peak.episode, mark.longest) = (holdup.episode, mark.longest.max(holdup.oldest));
        }
    }

    fn stall(&mut self, stall: &Stall) {
        let during = stall.longest.during;
        if self.admits(during.from) {
            let suspect = stall.suspects.chief().cloned();
            self.stalls.push(StallMark { during, cause: stall.cause, suspect });
        }
    }
}
