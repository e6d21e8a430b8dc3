//! Counters that several CPUs update at once.

use core::intrinsics::{AtomicOrdering, atomic_xadd, atomic_xchg};

/// Returns the value before.
#[inline(always)]
pub fn add(counter: &mut u64, amount: u64) -> u64 {
    // SAFETY: the pointer comes from a reference.
    unsafe { atomic_xadd::<_, _, { AtomicOrdering::SeqCst }>(counter, amount) }
}

#[inline(always)]
pub fn take(counter: &mut u64) -> u64 {
    // SAFETY: the pointer comes from a reference.
    unsafe { atomic_xchg::<_, { AtomicOrdering::SeqCst }>(counter, 0) }
}
