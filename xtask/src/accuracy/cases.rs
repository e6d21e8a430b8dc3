//! What gmp-probe must say about each program.

use super::case::{Case, Culprit, Delay, Expected};

const CGO: &str = "p_held_in_cgo";
const SYSCALL: &str = "p_held_in_syscall";
const RAW_SYSCALL: &str = "p_held_in_raw_syscall";
const PAGE_FAULT: &str = "p_held_in_page_fault";
const UNPREEMPTIBLE: &str = "unpreemptible_code";
const STOP_THE_WORLD: &str = "slow_stop_the_world";
const SHORTAGE: &str = "p_shortage";
const THROTTLED: &str = "cpu_throttled";
const CONTENTION: &str = "cpu_contention";
const NETPOLL: &str = "netpoll_starved";
const RUNTIME_LOCK: &str = "runtime_lock_contention";

const HOLDS: &[&str] = &[CGO, SYSCALL, RAW_SYSCALL, PAGE_FAULT, UNPREEMPTIBLE];

/// A problem that comes first, with the fixture's culprit, once for each of the fixture's episodes.
const fn top(kind: &'static str) -> Expected {
    Expected {
        kind,
        first: true,
        culprit: Culprit::Declared,
        delay: Delay::EachEpisode,
        never: &[],
    }
}

/// A costly pattern, anywhere among the findings.
const fn pattern(kind: &'static str) -> Expected {
    Expected { first: false, delay: Delay::Unjudged, ..top(kind) }
}

const QUOTA: Expected = Expected { delay: Delay::Median, never: HOLDS, ..top(THROTTLED) };
const NEIGHBOUR: Expected = Expected {
    culprit: Culprit::Neighbour,
    delay: Delay::Unjudged,
    never: HOLDS,
    ..top(CONTENTION)
};
const LOST_WAKEUP: Expected = Expected { never: HOLDS, ..top("lost_wakeup") };
const SATURATED: Expected = Expected { delay: Delay::Unjudged, never: HOLDS, ..top(SHORTAGE) };

/// One program for each mechanism. The tests run these in every setup.
pub const CORE: &[Case] = &[
    Case::sick("cgo_p_held", top(CGO)),
    Case::sick("cgo_spin", top(CGO)),
    Case::sick("rawsyscall_block", top(RAW_SYSCALL)),
    Case::sick("stw_tight_loop", top(STOP_THE_WORLD)),
    Case::sick("cfs_throttle", QUOTA),
    Case::sick("noisy_neighbour", NEIGHBOUR),
    Case::sick(
        "netpoll_starve",
        Expected { delay: Delay::Median, never: &[SHORTAGE], ..top(NETPOLL) },
    ),
    Case::sick("thread_explosion", pattern("thread_growth")),
    Case::sick("lockosthread_handoff", pattern("locked_thread_handoff")),
    Case::sick("wakep_churn", pattern("wake_churn")),
    Case::idle("ok_long_cgo"),
    Case::idle("ok_cancelled_timer"),
    Case::idle("ok_idle_server"),
];

/// Other Ps, lengths, victims and culprits. The tests run each in one setup.
pub const VARIATIONS: &[Case] = &[
    Case::sick("held_in_c -victim timer", top(CGO)),
    Case::sick("held_in_c -victim ticker -by compute", top(CGO)),
    Case::sick("held_in_c -victim socket", top(CGO)),
    Case::sick("held_in_c -victim pipe -ps 2", top(CGO)),
    Case::sick("held_in_c -by train", top(CGO)),
    Case::sick("held_in_c -locked -hold 25ms", top(CGO)),
    Case::sick("held_in_c -ps 4 -hold 100ms", top(CGO)),
    // With many Ps, sysmon often retakes one before the last is held, and then nobody waits.
    Case::sick("held_in_c -ps 16 -victim timer", Expected { delay: Delay::Unjudged, ..top(CGO) }),
    Case::sick("held_in_c -by direct-sleep", top(RAW_SYSCALL)),
    Case::sick("held_in_c -by direct-compute", top(UNPREEMPTIBLE)),
    Case::sick("held_in_syscall", top(SYSCALL)),
    Case::sick("held_in_syscall -ps 4 -victim socket", top(SYSCALL)),
    Case::sick("held_in_syscall -raw -hold 12ms", top(RAW_SYSCALL)),
    Case::sick("held_in_syscall -raw -victim syscall", top(RAW_SYSCALL)),
    Case::sick("held_in_syscall -raw -ps 16 -victim timer", top(RAW_SYSCALL)),
    Case::sick("held_in_syscall -raw -ps 64 -hold 150ms", top(RAW_SYSCALL)),
    // The noise often keeps one P, so the two holds come in turn on the other: two stalls an episode.
    Case::sick(
        "held_in_syscall -raw -ps 2 -noisy",
        Expected { delay: Delay::Median, ..top(RAW_SYSCALL) },
    ),
    Case::sick(
        "held_in_syscall -raw -hold 4s",
        Expected { delay: Delay::Endless, ..top(RAW_SYSCALL) },
    ),
    Case::sick("held_in_syscall -busy", top(RAW_SYSCALL)),
    Case::sick("c_callback", top(RAW_SYSCALL)),
    Case::sick("held_after_callback", top(CGO)),
    Case::sick("woken_by_poller", LOST_WAKEUP),
    Case::sick("woken_by_poller -raw -ps 4", LOST_WAKEUP),
    Case::sick("held_in_page_fault", top(PAGE_FAULT)),
    Case::sick("held_in_page_fault -send -ps 4", top(RUNTIME_LOCK)),
    Case::sick("held_in_go -by loop -victim timer", top(UNPREEMPTIBLE)),
    Case::sick("held_in_go -by memmove", top(UNPREEMPTIBLE)),
    // Between its calls of a megabyte each, the hash can be preempted.
    Case::sick(
        "held_in_go -by hash",
        Expected { never: &[CGO, SYSCALL, RAW_SYSCALL], ..top(SHORTAGE) },
    ),
    Case::sick("held_in_go -by recursion", top(SHORTAGE)),
    Case::sick("held_in_go -by hog", Expected { never: HOLDS, ..top(SHORTAGE) }),
    Case::sick("held_in_go -by hog -victim syscall", Expected { never: HOLDS, ..top(SHORTAGE) }),
    Case::sick("held_in_go -by yield -victim socket", top(NETPOLL)),
    Case::sick("held_in_go -by spin -victim socket", top(NETPOLL)),
    Case::sick("saturated_server", SATURATED),
    Case::sick("gc_pressure", Expected { culprit: Culprit::Collector, ..SATURATED }),
    Case::sick("stw_gc", top(STOP_THE_WORLD)),
    Case::sick("stw_tight_loop -ps 64", top(STOP_THE_WORLD)),
    Case::sick("stw_long_stopped", top(STOP_THE_WORLD)),
    Case::sick("cfs_throttle -inherited -ps 16", QUOTA),
    Case::sick("cpu_hog", NEIGHBOUR),
    Case::sick("thread_explosion -ps 16", pattern("thread_growth")),
    Case::sick("thread_explosion -decoy", pattern("thread_growth")),
    Case::sick("lockosthread_handoff -ps 1", pattern("locked_thread_handoff")),
    Case::sick("wakep_churn -ps 64", pattern("wake_churn")),
    Case::idle("ok_long_cgo -ps 2"),
    Case::idle("ok_nobody_waits -decoy context"),
    Case::idle("ok_nobody_waits -decoy reset"),
    Case::idle("ok_nobody_waits -decoy descriptor"),
    Case::idle("ok_busy -work syscalls"),
    Case::idle("ok_busy -work locked"),
    Case::busy("ok_busy -work pingpong"),
    Case::busy("ok_busy -work gosched"),
    Case::busy("ok_busy -work gc"),
    Case::busy("ok_busy -work batch"),
    Case::busy("ok_busy -work pool"),
    Case::busy("ok_busy -work limit"),
    Case::idle("caddy"),
    Case::idle("prometheus"),
];
