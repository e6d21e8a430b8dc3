//! Raw stacks to symbolised ones, each distinct stack once.

use crate::{
    event::Stack,
    target::{RawStack, Symboliser},
};
use gmp_probe_common::ids::Address;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::num::NonZeroUsize;

const MAX_CACHED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub struct Stacks {
    symboliser: Symboliser,
    cache: LruCache<Box<[Address]>, Stack, FxBuildHasher>,
}

impl Stacks {
    pub fn new(symboliser: Symboliser) -> Self {
        Self { symboliser, cache: LruCache::with_hasher(MAX_CACHED, FxBuildHasher) }
    }

    pub fn symbolise(&mut self, stack: &RawStack) -> Option<Stack> {
        Stack::new(self.symboliser.frames(stack))
    }

    /// `words` is a stack record after its first field.
    pub fn resolve(&mut self, words: &[Address]) -> Option<Stack> {
        if let Some(known) = self.cache.get(words) {
            return Some(known.clone());
        }
        let &[Address(searched_bytes), leaf_return, created_at, leaf, ..] = words else {
            return None;
        };
        // A link inside the leaf's own frame is left over from an earlier call.
        let stale = (1..self.symboliser.frame_bytes(leaf).into()).contains(&searched_bytes);
        let pcs = if stale { &words[3..4] } else { &words[3..] };
        let mut frames = self.symboliser.frames(&RawStack { pcs, leaf_return });
        self.symboliser.add_creator(&mut frames, created_at);
        let stack = Stack::new(frames)?;
        self.cache.put(words.into(), stack.clone());
        Some(stack)
    }
}
