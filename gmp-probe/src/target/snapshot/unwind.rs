//! Walks Go stacks as the runtime's traceback does, by the frame sizes in pclntab.

use super::{Goroutine, stack_copy::word_in};
use crate::target::{
    RawStack, Target,
    go::{Architecture, GoBinary},
    process::{KernelWait, Memory},
};
use gmp_probe_common::ids::Address;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use std::{cell::RefCell, num::NonZeroUsize};

/// As many as Go's goroutine profile keeps.
pub(super) const MAX_FRAMES: usize = 128;
const MAX_CACHED_RULES: NonZeroUsize = NonZeroUsize::new(1 << 13).unwrap();
/// Where arm64's signal handler saves the link register before it fakes a call.
const INJECTED_CALL_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Registers {
    pub pc: Address,
    pub sp: Address,
    /// arm64's LR, where known.
    pub link: Address,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// An exact pc, then return addresses.
    pub pcs: Vec<Address>,
    pub end: StackEnd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StackEnd {
    /// At the first frame of the goroutine or thread.
    Complete,
    /// Deeper than the limit.
    Truncated,
    /// At a frame whose caller cannot be found. The frames up to it are right.
    Lost,
    /// Not read, or thrown away because it changed meanwhile.
    #[default]
    Unavailable,
}

impl Stack {
    pub fn raw(&self) -> RawStack<'_> {
        RawStack { pcs: &self.pcs, leaf_return: Address::NULL }
    }

    pub(super) fn continue_with(&mut self, mut callers: Stack) {
        if let (false, Some(first)) = (self.pcs.is_empty(), callers.pcs.first_mut()) {
            *first = first.plus(1);
        }
        self.pcs.append(&mut callers.pcs);
        self.end = callers.end;
    }
}

/// How to leave the frame at one pc.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub frame_bytes: u32,
    /// Of its function.
    pub entry: Address,
    pub is_runtime: bool,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ordinary,
    Top,
    SwitchesStack,
    /// A signal handler faked the call to it.
    Injected,
}

pub(super) struct Unwinder<'t> {
    pub binary: &'t GoBinary,
    memory: Memory,
    rules: RefCell<LruCache<Address, Option<Rule>, FxBuildHasher>>,
}

impl<'t> Unwinder<'t> {
    pub fn new(target: &'t Target) -> Self {
        Self {
            binary: target.binary(),
            memory: target.process().memory(),
            rules: RefCell::new(LruCache::with_hasher(MAX_CACHED_RULES, FxBuildHasher)),
        }
    }

    /// From the registers of a sleeping thread, up to the first switch of stacks.
    pub fn walk_thread(&self, wait: KernelWait) -> Stack {
        // /proc does not show arm64's link register.
        let from = Registers { pc: wait.pc, sp: wait.sp, link: Address::NULL };
        self.walk(from, false, |at| self.memory.read_pod(at).ok(), |_| {})
    }

    /// From where the goroutine last left its stack. `copy` holds the first bytes above that.
    pub fn walk_goroutine(&self, goroutine: &Goroutine, copy: &[u8]) -> Stack {
        self.visit_goroutine(goroutine, copy, |_| {})
    }

    /// As [`Self::walk_goroutine`], showing `visit` each frame's registers.
    pub fn visit_goroutine(
        &self,
        goroutine: &Goroutine,
        copy: &[u8],
        visit: impl FnMut(Registers),
    ) -> Stack {
        let from = goroutine.saved;
        let word_at = |at| {
            (from.sp..goroutine.stack_high).contains(&at).then_some(())?;
            word_in(copy, from.sp, at).or_else(|| self.memory.read_pod(at).ok())
        };
        let mut stack = self.walk(from, true, word_at, visit);
        // The saved pc follows a call, unless the goroutine has yet to start.
        if self.rule(from.pc).is_some_and(|rule| rule.entry != from.pc) {
            stack.pcs[0].0 -= 1;
        }
        stack
    }

    fn walk(
        &self,
        from: Registers,
        was_saved: bool,
        word_at: impl Fn(Address) -> Option<Address>,
        mut visit: impl FnMut(Registers),
    ) -> Stack {
        let mut pcs = Vec::with_capacity(16);
        let mut frame = from;
        let end = loop {
            let Some(rule) = self.rule(frame.pc) else {
                // C code counts as a leaf, but a caller outside Go's text is a misread.
                pcs.extend((pcs.is_empty() && !was_saved).then_some(frame.pc));
                break StackEnd::Lost;
            };
            // The runtime fakes some return addresses as a function's entry, where the byte before
            // belongs to another function.
            pcs.push(frame.pc.plus((rule.entry == frame.pc && !pcs.is_empty()).into()));
            visit(frame);
            // A goroutine's state is saved before the function that saves it switches stacks.
            let may_leave = rule.kind != Kind::SwitchesStack || (was_saved && pcs.len() == 1);
            match self.caller(frame, rule, &word_at) {
                _ if rule.kind == Kind::Top => break StackEnd::Complete,
                _ if pcs.len() == MAX_FRAMES => break StackEnd::Truncated,
                Some(caller) if may_leave => frame = caller,
                _ => break StackEnd::Lost,
            }
        };
        Stack { pcs, end }
    }

    pub fn caller(
        &self,
        Registers { sp, link, .. }: Registers,
        rule: Rule,
        word_at: impl Fn(Address) -> Option<Address>,
    ) -> Option<Registers> {
        let above = sp.plus(rule.frame_bytes.into());
        if self.binary.architecture() == Architecture::Amd64 {
            return Some(Registers { pc: word_at(above)?, sp: above.plus(8), link });
        }
        if rule.frame_bytes == 0 && link.is_null() {
            // The leaf's caller is unknown, but its frame leads on: it saved its return address at
            // `sp` and its own caller's frame pointer, one word below that one's `sp`, just under.
            let frame_pointer = word_at(Address(sp.0.wrapping_sub(8)))?;
            return Some(Registers { pc: word_at(sp)?, sp: frame_pointer.plus(8), link });
        }
        let pc = if rule.frame_bytes == 0 { link } else { word_at(sp)? };
        Some(if rule.kind == Kind::Injected {
            Registers { pc, sp: above.plus(INJECTED_CALL_BYTES), link: word_at(above)? }
        } else {
            Registers { pc, sp: above, link: Address::NULL }
        })
    }

    pub fn rule(&self, pc: Address) -> Option<Rule> {
        let mut rules = self.rules.borrow_mut();
        *rules.get_or_insert(pc, || {
            let function = self.binary.function_at(pc)?;
            let name = function.name()?;
            let kind = match name.as_str() {
                "runtime.asyncPreempt" | "runtime.sigpanic" | "runtime.debugCallV2" => {
                    Kind::Injected
                }
                // It lays out its frame on the goroutine's stack so that it can be walked.
                "runtime.cgocallback" => Kind::Ordinary,
                _ if function.is_top_frame() => Kind::Top,
                _ if function.writes_sp() => Kind::SwitchesStack,
                _ => Kind::Ordinary,
            };
            let (entry, is_runtime) = (function.code().start, name.starts_with("runtime."));
            Some(Rule { frame_bytes: function.frame_bytes(pc)?, entry, is_runtime, kind })
        })
    }
}
