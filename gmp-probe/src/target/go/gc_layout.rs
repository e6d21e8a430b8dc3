//! Where the runtime keeps the garbage collector's settings and counts.
//!
//! Neither `memstats` nor `gcController` has a type descriptor. Each field is found by its distance
//! from others that the same code mentions, so a release that moves them gives no layout.

use super::GoBinary;
use gmp_probe_common::ids::Address;

/// `pause_ns` and `pause_end` lie between `pause_total_ns` and `numgc`.
const PAUSE_HISTORY_BYTES: u64 = 2 * 256 * 8;
const LONGEST_CONTROLLER_PREFIX: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GcLayout {
    /// `memstats.numgc`, a `uint32`.
    pub cycles: Address,
    /// `memstats.pause_total_ns`.
    pub paused: Address,
    /// `gcController.gcPercent`, an `int32`.
    pub gogc: Address,
    /// Go 1.19 brought it.
    pub memory_limit: Option<Address>,
    /// `heapMarked`.
    pub live_heap: Address,
    /// `lastHeapGoal`.
    pub heap_goal: Address,
}

impl GoBinary {
    pub fn gc_layout(&self) -> Option<GcLayout> {
        let ending = self.variables_in("runtime.gcMarkTermination").ok()?;
        let with_others_at = |distances: &[u64]| {
            let has_them =
                |first: &&Address| distances.iter().all(|&it| ending.contains(&first.plus(it)));
            ending.iter().filter(has_them).copied().collect::<Vec<_>>()
        };
        // `numgc` and `numforcedgc`.
        let paused =
            *with_others_at(&[8 + PAUSE_HISTORY_BYTES, 12 + PAUSE_HISTORY_BYTES]).first()?;

        // From `heapLive` to `heapMarked`, and to `assistTime`, which three other times follow.
        let (marked, times) = if self.version.minor() < 18 { (16, 40) } else { (48, 88) };
        let trigger = self
            .variables_in("runtime.gcTrigger.test")
            .or_else(|_| self.variables_in("runtime.gcStart"))
            .ok()?;
        let candidates = with_others_at(&[times, times + 8, times + 16, times + 24]);
        let live = candidates.into_iter().find(|it| trigger.contains(it))?;
        let before = Address(live.0.wrapping_sub(LONGEST_CONTROLLER_PREFIX))..live;
        let gogc = trigger.into_iter().filter(|it| before.contains(it)).min()?;
        Some(GcLayout {
            cycles: paused.plus(8 + PAUSE_HISTORY_BYTES),
            paused,
            gogc,
            memory_limit: (self.version.minor() >= 19).then(|| gogc.plus(8)),
            live_heap: live.plus(marked),
            heap_goal: Address(live.0.wrapping_sub(8)),
        })
    }
}
