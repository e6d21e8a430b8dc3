//! What Go's runtime does for itself, whichever goroutine it borrows for that.

use super::Frame;
use gmp_probe_common::vocabulary;

vocabulary! {
    RuntimeWork {
        Assist = "GC assist",
        Marking = "GC marking",
        /// On a P that had nothing else to do.
        IdleMarking = "GC marking in spare time",
        CycleStart = "GC starting a cycle",
        CycleEnd = "GC ending a cycle",
        Sweeping = "GC sweeping",
        Scavenging = "returning memory to the kernel",
        Timers = "re-sorting timers",
        StackGrowth = "growing a goroutine's stack",
    }
}

impl RuntimeWork {
    pub(super) fn of(frame: &Frame) -> Option<Self> {
        if !frame.is_runtime() {
            return None;
        }
        Some(match frame.named_function().strip_prefix("runtime.")? {
            "gcAssistAlloc" | "gcAssistAlloc1" => Self::Assist,
            "gcBgMarkWorker" => Self::Marking,
            "gcDrainMarkWorkerIdle" => Self::IdleMarking,
            "gcStart" => Self::CycleStart,
            "gcMarkDone" | "gcMarkTermination" => Self::CycleEnd,
            "bgsweep" | "sweepone" => Self::Sweeping,
            "bgscavenge" => Self::Scavenging,
            "(*timers).adjust" | "adjusttimers" | "clearDeletedTimers" => Self::Timers,
            "(*timers).take" | "moveTimers" => Self::Timers,
            "copystack" => Self::StackGrowth,
            _ => return None,
        })
    }

    pub fn is_gc(self) -> bool {
        !matches!(self, Self::Timers | Self::StackGrowth)
    }
}
