//! The threads that events have told of, so that none outlives its exit.

use crate::{
    event::{Sleep, What},
    target::process::Process,
};
use gmp_probe_common::{
    ids::Tid,
    kinds::SleepReason::{Idle, LockedGoroutine},
};
use rustc_hash::FxHashSet;
use std::mem;

#[derive(Default)]
pub struct LiveThreads {
    living: FxHashSet<Tid>,
    exited_this_round: FxHashSet<Tid>,
    in_doubt: bool,
    /// Found parked by the runtime since the doubt arose. Looking up 10,000 threads would take 40 ms.
    parked: FxHashSet<Tid>,
    /// Gone at the end of the last round. Their exits may still have been in the ring.
    missing: Vec<Tid>,
}

impl LiveThreads {
    #[inline]
    pub fn note(&mut self, what: &What) {
        match what {
            What::Thread { tid, .. } | What::Sums { tid, .. } => _ = self.living.insert(*tid),
            What::Sleep(sleep) => _ = self.living.insert(sleep.tid),
            What::Resume(absence) => _ = self.living.insert(absence.tid),
            What::Counters(counters) => _ = self.living.insert(counters.tid),
            What::Tick(tick) => _ = self.living.insert(tick.tid),
            What::Wake(wake) => self.living.extend([wake.waker, wake.woken]),
            What::Exit { tid } => {
                self.living.remove(tid);
                self.exited_this_round.insert(*tid);
            }
            // A program comes with a list of its threads, some of which may be past their exits.
            What::Lost { .. } | What::Program(_) => {
                self.in_doubt = true;
                self.parked.clear();
            }
            What::AsleepAtStart(Sleep { tid, reason: Idle | LockedGoroutine, .. }) => {
                self.parked.insert(*tid);
            }
            _ => {}
        }
    }

    pub fn has_just_exited(&self, tid: Tid) -> bool {
        self.exited_this_round.contains(&tid)
    }

    /// Call it when the ring is empty. Returns the threads whose exits went unreported.
    pub fn end_round(&mut self, process: &Process) -> Vec<Tid> {
        self.exited_this_round.clear();
        let mut unreported = mem::take(&mut self.missing);
        unreported.retain(|tid| self.living.remove(tid));
        if mem::take(&mut self.in_doubt) {
            let parked = mem::take(&mut self.parked);
            let doubted = self.living.difference(&parked);
            self.missing.extend(doubted.filter(|tid| !process.has_thread(**tid)));
        }
        unreported
    }
}
