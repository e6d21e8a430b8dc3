//! Raw stacks to symbolised ones, each distinct stack once.

use crate::{
    frame::Stack,
    target::{RawStack, Symboliser},
};
use gmp_probe_common::ids::Address;
use rustc_hash::FxHashMap;

const MAX_CACHED: usize = 4096;

pub struct Stacks {
    symboliser: Symboliser,
    cache: FxHashMap<Box<[Address]>, Stack>,
}

impl Stacks {
    pub fn new(symboliser: Symboliser) -> Self {
        Self { symboliser, cache: FxHashMap::default() }
    }

    pub fn symbolise(&mut self, stack: &RawStack) -> Option<Stack> {
        Stack::new(self.symboliser.frames(stack))
    }

    /// `words` is a stack record after its first field.
    pub fn resolve(&mut self, words: &[Address]) -> Option<Stack> {
        if let Some(known) = self.cache.get(words) {
            return Some(known.clone());
        }
        let &[Address(searched_bytes), leaf_return, leaf, ..] = words else { return None };
        // A link inside the leaf's own frame is left over from an earlier call.
        let stale = (1..self.symboliser.frame_bytes(leaf).into()).contains(&searched_bytes);
        let pcs = if stale { &words[2..3] } else { &words[2..] };
        let stack = self.symbolise(&RawStack { pcs, leaf_return })?;
        if self.cache.len() >= MAX_CACHED {
            self.cache.clear();
        }
        self.cache.insert(words.into(), stack.clone());
        Some(stack)
    }
}
