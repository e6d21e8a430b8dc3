//! Finds the frames of a running goroutine, whose registers are out of reach.
//!
//! Its outer frames lie still. Every word that looks like a return address is tried as a frame, and
//! the walk goes down from the goroutine's first function. Calls that have returned leave frames
//! behind too, but later calls soon break those up, so of two that fit the deeper one is alive.

use super::{
    Activation,
    stack_copy::word_in,
    unwind::{MAX_FRAMES, Registers, Rule, Unwinder},
};
use crate::target::go::Architecture;
use gmp_probe_common::ids::Address;
use rustc_hash::FxHashMap;
use std::iter::successors;

/// The runtime leaves a few words free above a goroutine's first frame.
const MAX_TOP_GAP_BYTES: u64 = 64;

/// By how many frames one line of calls must be deeper than another to be taken for the live one.
const CLEAR_LEAD: usize = 2;

struct Candidate {
    frame: Activation,
    caller: Activation,
    rule: Rule,
}

/// The frames that fit under one frame.
#[derive(Clone, Copy)]
struct Callees {
    deepest: Activation,
    depth: usize,
    runner_up_depth: Option<usize>,
}

impl Callees {
    fn live(self) -> Option<Activation> {
        self.runner_up_depth
            .is_none_or(|other| self.depth >= other + CLEAR_LEAD)
            .then_some(self.deepest)
    }

    fn with(self, other: Self) -> Self {
        let (deeper, shallower) =
            if other.depth > self.depth { (other, self) } else { (self, other) };
        Self { runner_up_depth: deeper.runner_up_depth.max(Some(shallower.depth)), ..deeper }
    }
}

impl Unwinder<'_> {
    /// Innermost first. `copy` is the top of the stack, from `start`; `first` is `g.startpc`.
    pub(super) fn descend(&self, first: Address, start: Address, copy: &[u8]) -> Vec<Activation> {
        let top = start.plus(copy.len() as u64);
        // By the caller, which is `None` for the first function. Callees lie lower, so come first.
        let mut callees = FxHashMap::<Option<Activation>, Callees>::default();
        for at in (start.0..top.0).step_by(8).map(Address) {
            let Some(Candidate { frame, caller, rule }) = self.candidate(at, start, copy) else {
                continue;
            };
            let is_first =
                rule.entry == first && top.0.wrapping_sub(caller.sp.0) <= MAX_TOP_GAP_BYTES;
            // The runtime is called directly, so its frame under an indirect call is left over.
            let fits = || {
                self.binary.direct_callee(caller.pc).map_or(!rule.is_runtime, |it| it == rule.entry)
            };
            if is_first || fits() {
                let depth = callees.get(&Some(frame)).map_or(0, |inner| inner.depth + 1);
                let new = Callees { deepest: frame, depth, runner_up_depth: None };
                let entry = callees.entry((!is_first).then_some(caller));
                entry.and_modify(|known| *known = known.with(new)).or_insert(new);
            }
        }
        let inner = |frame: Option<Activation>| callees.get(&frame)?.live();
        let mut frames: Vec<_> =
            successors(inner(None), |&frame| inner(Some(frame))).take(MAX_FRAMES).collect();
        frames.reverse();
        frames
    }

    fn candidate(&self, at: Address, start: Address, copy: &[u8]) -> Option<Candidate> {
        let word_at = |at| word_in(copy, start, at);
        let pc = word_at(at).filter(|&pc| self.binary.text().contains(pc))?;
        let rule = self.rule(pc).filter(|rule| rule.frame_bytes > 0)?;
        let sp = match self.binary.architecture() {
            Architecture::Amd64 => at.plus(8),
            // The callee saved its caller's frame pointer under the link register.
            Architecture::Arm64 => word_at(Address(at.0.wrapping_sub(8)))?.plus(8),
        };
        let caller = self.caller(Registers { pc, sp, link: Address::NULL }, rule, word_at)?;
        let caller = Activation { pc: caller.pc, sp: caller.sp };
        Some(Candidate { frame: Activation { pc, sp }, caller, rule })
    }
}
