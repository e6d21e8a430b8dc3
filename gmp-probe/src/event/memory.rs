//! The garbage collector's state, and the cgroup's memory.

use gmp_probe_common::time::Nanos;

/// Go never aims at a smaller heap than this times GOGC.
const SMALLEST_GOAL: u64 = 4 << 20;
/// The runtime's memory outside the heap counts against its limit too, but seldom by more than this.
const USUAL_OVERHEAD: u64 = 32 << 20;

/// The runtime's own figures. The first two count from the program's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GcState {
    pub cycles: u64,
    /// With the world stopped.
    pub paused: Nanos,
    /// None if it is off.
    pub gogc: Option<u32>,
    /// GOMEMLIMIT.
    pub memory_limit: Option<u64>,
    /// What the last cycle found alive, and the size at which it had to end.
    pub live_heap: u64,
    pub heap_goal: u64,
}

impl GcState {
    /// Whether GOMEMLIMIT called for the last cycle before GOGC would have.
    pub fn is_paced_by_limit(&self) -> bool {
        let Some(limit) = self.memory_limit else { return false };
        let Some(gogc) = self.gogc else { return true };
        let growth = f64::from(gogc) / 100.0;
        let by_gogc = (self.live_heap as f64 * (1.0 + growth)).max(SMALLEST_GOAL as f64 * growth);
        // A heap that grows fast has a low goal too, but then the limit is far away.
        (self.heap_goal as f64) < by_gogc * 0.9
            && (limit as f64) < by_gogc * 2.0 + USUAL_OVERHEAD as f64
    }
}

/// Of the cgroup, among the process's own and those above it, that is nearest to its limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryState {
    pub cgroup: String,
    pub limit: u64,
    /// It is `memory.high`, above which the kernel slows the cgroup down.
    pub is_soft: bool,
    pub usage: u64,
    pub swap: u64,
    /// How often a limit has forced reclaim. Of these two, only differences mean anything.
    pub limit_hits: u64,
    pub major_faults: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_sets_the_pace_only_where_it_lowers_the_goal() {
        let is_paced = |gogc, limit: Option<u64>, goal: u64| {
            let (live_heap, heap_goal, memory_limit) =
                (100 << 20, goal << 20, limit.map(|it| it << 20));
            GcState { gogc, memory_limit, live_heap, heap_goal, ..GcState::default() }
                .is_paced_by_limit()
        };
        assert!(is_paced(Some(100), Some(110), 102) && is_paced(None, Some(1000), 950));
        assert!(!is_paced(Some(100), Some(250), 200) && !is_paced(Some(100), None, 100));
        assert!(!is_paced(Some(100), Some(8000), 100), "the heap has just doubled");
    }
}
