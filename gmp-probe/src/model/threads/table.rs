//! All the threads, in bounded memory however many come and go.

use super::{Accounts, Thread};
use crate::event::M;
use gmp_probe_common::{
    ids::{Address, Tid},
    time::Timestamp,
};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Older exited threads are folded into one account when new ones start.
const EXITED_KEPT: usize = 1000;

#[derive(Default)]
pub(super) struct Table {
    live: FxHashMap<Tid, Box<Thread>>,
    exited: VecDeque<Thread>,
    by_m: FxHashMap<Address, Tid>,
    /// The threads that are no longer listed.
    pub retired: Accounts,
    pub retired_count: u64,
    pub most_before_an_exit: usize,
}

impl Table {
    pub fn get(&self, tid: Tid) -> Option<&Thread> {
        self.live.get(&tid).map(Box::as_ref)
    }

    pub fn live(&self) -> impl ExactSizeIterator<Item = &Thread> {
        self.live.values().map(Box::as_ref)
    }

    /// The live threads, and those that exited lately.
    pub fn all(&self) -> impl Iterator<Item = &Thread> {
        self.live().chain(&self.exited)
    }

    pub fn get_mut(&mut self, tid: Tid) -> Option<&mut Thread> {
        self.live.get_mut(&tid).map(Box::as_mut)
    }

    pub fn live_mut(&mut self) -> impl Iterator<Item = &mut Thread> {
        self.live.values_mut().map(Box::as_mut)
    }

    /// A thread that is new to us is watched from `at`.
    #[inline(always)]
    pub fn entry(&mut self, tid: Tid, at: Timestamp) -> &mut Thread {
        let Self { live, exited, retired, retired_count, .. } = self;
        live.entry(tid).or_insert_with(|| {
            *retired_count += retire(exited, retired);
            Box::new(Thread::new(tid, at))
        })
    }

    pub fn running_m(&self, m: Address) -> Option<Tid> {
        self.by_m.get(&m).copied()
    }

    /// A C thread keeps the M that it last borrowed, for the report.
    pub fn attach_m(&mut self, tid: Tid, m: M, at: Timestamp) {
        if let Some(old) = self.entry(tid, at).m.replace(m) {
            self.forget_m(old, tid);
        }
        self.by_m.insert(m.address, tid);
    }

    fn forget_m(&mut self, m: M, tid: Tid) {
        if self.running_m(m.address) == Some(tid) {
            self.by_m.remove(&m.address);
        }
    }

    pub fn bury(&mut self, tid: Tid) {
        self.most_before_an_exit = self.most_before_an_exit.max(self.live.len());
        let Some(mut thread) = self.live.remove(&tid) else { return };
        if let Some(m) = thread.m {
            self.forget_m(m, tid);
        }
        thread.exited = true;
        self.exited.push_back(*thread);
    }
}

/// Returns how many threads it has folded into `retired`.
#[cold]
fn retire(exited: &mut VecDeque<Thread>, retired: &mut Accounts) -> u64 {
    let excess = exited.len().saturating_sub(EXITED_KEPT);
    exited.drain(..excess).for_each(|old| retired.merge(&old.accounts));
    excess as u64
}
