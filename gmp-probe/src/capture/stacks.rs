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

    /// `words` is the leaf's possible return address, then the program counters.
    pub fn resolve(&mut self, words: &[Address]) -> Option<Stack> {
        if let Some(known) = self.cache.get(words) {
            return Some(known.clone());
        }
        let (&leaf_return, pcs) = words.split_first()?;
        let stack = Stack::new(self.symboliser.frames(&RawStack { pcs, leaf_return }))?;
        if self.cache.len() >= MAX_CACHED {
            self.cache.clear();
        }
        self.cache.insert(words.into(), stack.clone());
        Some(stack)
    }
}
