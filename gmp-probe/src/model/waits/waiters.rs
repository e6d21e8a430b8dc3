//! Where goroutines were when they were seen waiting.

use crate::event::Stack;
use gmp_probe_common::{ids::Address, time::Timestamp};
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::num::NonZeroUsize;

const MOST_KEPT: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(Debug)]
pub(in crate::model) struct Waiters {
    described: LruCache<Address, (Timestamp, Stack), FxBuildHasher>,
    /// The last that had left its P without blocking.
    pub last_yield: Option<(Timestamp, Stack)>,
}

impl Waiters {
    pub(super) fn new() -> Self {
        Self { described: LruCache::with_hasher(MOST_KEPT, FxBuildHasher), last_yield: None }
    }

    pub(super) fn note(&mut self, goroutine: Address, stack: &Stack, at: Timestamp) {
        if stack.has_yielded() {
            self.last_yield = Some((at, stack.clone()));
        }
        self.described.put(goroutine, (at, stack.clone()));
    }

    /// A `g` is reused, so what was seen at its address before `since` may be another goroutine.
    pub(super) fn stack_of(&self, goroutine: Address, since: Timestamp) -> Option<Stack> {
        self.described
            .peek(&goroutine)
            .filter(|(at, _)| *at >= since)
            .map(|(_, stack)| stack.clone())
    }
}
