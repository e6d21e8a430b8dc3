//! What happened lately that may turn out to matter to a stall.

use crate::model::Chain;
use gmp_probe_common::{ids::Tid, time::Timestamp};
use std::collections::VecDeque;

const ENTRIES_KEPT: usize = 4096;

#[derive(Default)]
pub(in crate::model) struct Journal {
    pub(super) chains: VecDeque<Chain>,
    pub(super) sysmon_wakes: VecDeque<(Timestamp, Tid)>,
    pub(super) c_thread_exits: VecDeque<Timestamp>,
}

impl Journal {
    pub fn note_chain(&mut self, chain: Chain) {
        self.chains.retain_back(ENTRIES_KEPT - 1);
        self.chains.push_back(chain);
    }

    pub fn note_c_thread_exit(&mut self, at: Timestamp) {
        self.c_thread_exits.retain_back(ENTRIES_KEPT - 1);
        self.c_thread_exits.push_back(at);
    }

    pub fn note_sysmon_wake(&mut self, at: Timestamp, tid: Tid) {
        self.sysmon_wakes.retain_back(ENTRIES_KEPT - 1);
        self.sysmon_wakes.push_back((at, tid));
    }
}
