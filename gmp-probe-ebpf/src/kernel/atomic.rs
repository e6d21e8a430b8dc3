//! Counters that several CPUs update at once.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

/// It returns nothing: arm64's JIT has no atomic that fetches before Linux 5.18.
#[inline(always)]
pub fn increment(counter: &mut u64) {
    // SAFETY: the pointer comes from a reference.
    unsafe { atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(counter, 1_u64) };
}
