//! What must be kept of the events before a window for those in it to be understood.

use crate::event::{Absence, Event, M, Sleep, What};
use gmp_probe_common::{ids::Tid, kinds::Role, time::Timestamp};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// BPF sends a waiting goroutine's stack again only after those of a few others.
const WAITERS_KEPT: usize = 32;

#[derive(Default)]
struct Thread {
    m: Option<M>,
    role: Role,
    sleep: Option<Sleep>,
    heard_at: Timestamp,
}

/// Its size follows the number of live threads, not of events.
#[derive(Default)]
pub struct Baseline {
    start: Option<Event>,
    program: Option<What>,
    /// An exec that no Go program has followed yet.
    exec: Option<What>,
    quota: Option<What>,
    memory: Option<What>,
    gc: Option<What>,
    coverage: Option<What>,
    waiters: VecDeque<What>,
    threads: FxHashMap<Tid, Thread>,
}

impl Baseline {
    #[inline]
    pub fn fold(&mut self, event: &Event) {
        let (at, what) = (event.at, &event.what);
        match what {
            What::Sleep(sleep) => self.hear(sleep.tid, Some(sleep.clone()), at),
            What::Resume(absence) => self.hear(absence.tid, None, at),
            What::StillAway(absence) => self.still_away(absence),
            What::AsleepAtStart(sleep) => {
                let thread = self.threads.entry(sleep.tid).or_default();
                if thread.heard_at == Timestamp::NEVER || thread.sleep.is_some() {
                    thread.sleep = Some(sleep.clone());
                }
            }
            What::Thread { tid, m, role } => {
                let thread = self.threads.entry(*tid).or_default();
                // A C thread keeps the M that it last borrowed.
                if m.is_some() || thread.m.is_none() {
                    (thread.m, thread.role) = (*m, *role);
                }
            }
            What::Exit { tid } => _ = self.threads.remove(tid),
            What::Waiter { .. } => {
                self.waiters.truncate(WAITERS_KEPT - 1);
                self.waiters.push_front(what.clone());
            }
            What::Start(_) => self.start = Some(event.clone()),
            What::Program(_) => (self.program, self.exec) = (Some(what.clone()), None),
            What::Exec => self.exec = Some(What::Exec),
            What::Quota(_) => self.quota = Some(what.clone()),
            What::Memory(_) => self.memory = Some(what.clone()),
            What::Gc(_) => self.gc = Some(what.clone()),
            What::Counters(counters) => self.hear(counters.tid, None, at),
            What::Coverage(_) => self.coverage = Some(what.clone()),
            What::Wake(_)
            | What::Neighbours { .. }
            | What::Tick(_)
            | What::Sample(_)
            | What::Goroutines(_)
            | What::Stage { .. }
            | What::KernelStack { .. }
            | What::MajorFault { .. }
            | What::Sums { .. }
            | What::Lost { .. }
            | What::Latencies(_)
            | What::Meter(_)
            | What::Clock
            | What::End(_) => {}
        }
    }

    fn hear(&mut self, tid: Tid, sleep: Option<Sleep>, at: Timestamp) {
        let thread = self.threads.entry(tid).or_default();
        (thread.sleep, thread.heard_at) = (sleep, at);
    }

    /// While short sleeps are summed, this is the only word of one that has grown long.
    fn still_away(&mut self, absence: &Absence) {
        let Absence { tid, reason, syscall, left_at, preempted, .. } = *absence;
        if !preempted && self.threads.get(&tid).is_some_and(|thread| thread.heard_at < left_at) {
            self.hear(tid, Some(Sleep { tid, reason, syscall, p: None, stack: None }), left_at);
        }
    }

    /// The events with which a capture that attached at `at` would have begun.
    pub fn events(&self, at: Timestamp) -> impl Iterator<Item = Event> {
        let start = self.start.clone().map(|mut start| {
            if let What::Start(host) = &mut start.what {
                host.unix_time += at - start.at;
            }
            start.what
        });
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_unstable_by_key(|(tid, _)| **tid);
        let threads = threads.into_iter().flat_map(|(&tid, thread)| {
            let identity = What::Thread { tid, m: thread.m, role: thread.role };
            [identity].into_iter().chain(thread.sleep.clone().map(What::AsleepAtStart))
        });
        let process =
            [&self.quota, &self.memory, &self.program, &self.gc, &self.exec, &self.coverage];
        let process = process.into_iter().flatten().chain(self.waiters.iter().rev()).cloned();
        start.into_iter().chain(process).chain(threads).map(move |what| Event { at, what })
    }
}
