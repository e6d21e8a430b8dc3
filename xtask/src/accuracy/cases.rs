//! What gmp-probe must say about each program.

use super::case::{Case, Culprit, Delay, Expected, Victim};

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

/// `lightTraffic` is kept waiting too, at times a little longer than the victim.
const VICTIMS: Victim = Victim::In(&["main.victim", "main.lightTraffic"]);

/// A problem that comes first, with the fixture's culprit, once for each of the fixture's episodes.
const fn top(kind: &'static str) -> Expected {
    Expected {
        kind,
        first: true,
        culprit: Culprit::Declared,
        delay: Delay::EachEpisode,
        victim: VICTIMS,
        also: &[],
    }
}

/// As `top`, where what waits is a timer's callback.
const fn callback(kind: &'static str) -> Expected {
    Expected { victim: Victim::Bare("timer"), ..top(kind) }
}

/// A costly pattern, anywhere among the findings.
const fn pattern(kind: &'static str) -> Expected {
    Expected { first: false, delay: Delay::Occurrences(1.25), victim: Victim::Nobody, ..top(kind) }
}

const QUOTA: Expected =
    Expected { delay: Delay::Median, victim: Victim::Anybody, ..top(THROTTLED) };
const NEIGHBOUR: Expected = Expected {
    kind: CONTENTION,
    culprit: Culprit::Neighbour,
    delay: Delay::Total,
    victim: Victim::Bare("thread"),
    ..QUOTA
};
/// The goroutine that asked for the stop waits too.
const STOP: Expected = Expected {
    victim: Victim::In(&["main.victim", "main.bystander", "runtime.GC", "runtime.gcStart"]),
    ..top(STOP_THE_WORLD)
};
const SATURATED: Expected = Expected {
    delay: Delay::Median,
    victim: Victim::In(&["main.main.func", "main.inParallel"]),
    ..top(SHORTAGE)
};
const COLLECTING: Expected =
    Expected { delay: Delay::Unlike, victim: Victim::Anybody, ..top("gc_pressure") };
/// Each blocked call holds a P until sysmon retakes it, and the threads crowd the CPUs as they wake.
const EXPLOSION: Expected = Expected { also: &[SYSCALL, CONTENTION], ..pattern("thread_growth") };
const HANDOFF: Expected = pattern("locked_thread_handoff");
/// The fixture counts context switches, of which a wake makes up to three: a thief naps before it steals.
const CHURN: Expected = Expected { delay: Delay::Occurrences(4.0), ..pattern("wake_churn") };

/// One program for each mechanism.
pub const CORE: &[Case] = &[
    Case::sick("cgo_p_held", top(CGO)),
    Case::sick("cgo_spin", top(CGO)),
    Case::sick("rawsyscall_block", top(RAW_SYSCALL)),
    Case::sick("stw_tight_loop", STOP),
    Case::sick("cfs_throttle", QUOTA),
    Case::sick("noisy_neighbour", NEIGHBOUR),
    Case::sick("netpoll_starve", Expected { delay: Delay::Median, ..top(NETPOLL) }),
    Case::sick("thread_explosion", EXPLOSION),
    Case::sick("lockosthread_handoff", HANDOFF),
    Case::sick("wakep_churn", CHURN),
    Case::idle("ok_long_cgo"),
    Case::idle("ok_cancelled_timer"),
    Case::idle("ok_idle_server"),
];

/// Other Ps, lengths, victims and culprits. The tests run each in one setup.
pub const VARIATIONS: &[Case] = &[
    Case::sick("held_in_c -victim timer", callback(CGO)),
    Case::sick("held_in_c -victim ticker -by compute", top(CGO)),
    Case::sick("held_in_c -victim socket", top(CGO)),
    Case::sick("held_in_c -victim pipe -ps 2", top(CGO)),
    Case::sick("held_in_c -by train", top(CGO)),
    Case::sick("held_in_c -locked -hold 25ms", top(CGO)),
    Case::sick("held_in_c -ps 4 -hold 100ms", top(CGO)),
    // With many Ps, sysmon often retakes one before the last is held, and then nobody waits.
    Case::sick(
        "held_in_c -ps 16 -victim timer",
        Expected { delay: Delay::Median, ..callback(CGO) },
    ),
    Case::sick("held_in_c -by direct-sleep", top(RAW_SYSCALL)),
    Case::sick("held_in_c -by direct-compute", top(UNPREEMPTIBLE)),
    Case::sick("held_in_syscall", top(SYSCALL)),
    Case::sick("held_in_syscall -ps 4 -victim socket", top(SYSCALL)),
    Case::sick("held_in_syscall -raw -hold 12ms", top(RAW_SYSCALL)),
    Case::sick("held_in_syscall -raw -victim syscall", top(RAW_SYSCALL)),
    Case::sick("held_in_syscall -raw -ps 16 -victim timer", callback(RAW_SYSCALL)),
    Case::sick("held_in_syscall -raw -ps 64 -hold 150ms", top(RAW_SYSCALL)),
    // The noise often keeps one P, so the two holds come in turn on the other: two stalls an episode.
    Case::sick(
        "held_in_syscall -raw -ps 2 -noisy",
        Expected {
            delay: Delay::Median,
            victim: Victim::In(&["main.victim", "main.holdOptions"]),
            also: &[HANDOFF.kind],
            ..top(RAW_SYSCALL)
        },
    ),
    Case::sick(
        "held_in_syscall -raw -hold 4s",
        Expected { delay: Delay::Endless, ..top(RAW_SYSCALL) },
    ),
    Case::sick("held_in_syscall -busy", top(RAW_SYSCALL)),
    Case::sick("c_callback", Expected { victim: Victim::In(&["crosscall2"]), ..top(RAW_SYSCALL) }),
    Case::sick("cancelled_timers", top(RAW_SYSCALL)),
    Case::sick("cancelled_timers -stopped 1000", top(RAW_SYSCALL)),
    Case::sick("reused_goroutine", top(RAW_SYSCALL)),
    Case::sick("held_after_callback", top(CGO)),
    Case::sick("woken_by_poller", callback("lost_wakeup")),
    Case::sick("woken_by_poller -raw -ps 4", callback("lost_wakeup")),
    Case::sick("held_in_page_fault", top(PAGE_FAULT)),
    Case::sick("held_in_page_fault -send -ps 4", top(RUNTIME_LOCK)),
    Case::sick("held_in_go -by loop -victim timer", callback(UNPREEMPTIBLE)),
    Case::sick("held_in_go -by memmove", top(UNPREEMPTIBLE)),
    // Between its calls of a megabyte each, the hash can be preempted.
    Case::sick("held_in_go -by hash", top(SHORTAGE)),
    Case::sick("held_in_go -by recursion", top(SHORTAGE)),
    Case::sick("held_in_go -by hog", top(SHORTAGE)),
    Case::sick("held_in_go -by hog -victim syscall", top(SHORTAGE)),
    Case::sick("held_in_go -by yield -victim socket", top(NETPOLL)),
    Case::sick("held_in_go -by spin -victim socket", top(NETPOLL)),
    Case::sick("saturated_server", SATURATED),
    Case::sick("gc_pressure", COLLECTING),
    Case::sick("mark_assist", Expected { victim: VICTIMS, ..COLLECTING }),
    Case::sick("memlimit_thrash", COLLECTING),
    Case::sick(
        "memory_limit",
        Expected { kind: "memory_pressure", culprit: Culprit::Nobody, ..COLLECTING },
    ),
    Case::sick("timer_heap", Expected { kind: UNPREEMPTIBLE, ..COLLECTING }),
    Case::sick("timer_heap -ps 2", Expected { kind: UNPREEMPTIBLE, ..COLLECTING }),
    Case::sick("fork_big_heap", Expected { kind: RAW_SYSCALL, ..COLLECTING }),
    Case::sick("exec_blocks", top(RAW_SYSCALL)),
    Case::sick("c_thread_exits", Expected { culprit: Culprit::Nobody, ..top(CGO) }),
    Case::sick("abandoned_calls", pattern("thread_growth")),
    Case::sick("stack_growth", Expected { kind: SHORTAGE, ..COLLECTING }),
    // Its four GC workers can crowd a machine with fewer CPUs.
    Case::sick("stw_gc", Expected { also: &[CONTENTION], ..STOP }),
    Case::sick("stw_tight_loop -ps 64", STOP),
    Case::sick("stw_long_stopped", STOP),
    Case::sick("cfs_throttle -inherited -ps 16", QUOTA),
    Case::sick("cpu_hog", NEIGHBOUR),
    Case::sick("thread_explosion -ps 16", EXPLOSION),
    Case::sick("thread_explosion -decoy", EXPLOSION),
    Case::sick("leaked_threads", pattern("thread_growth")),
    Case::sick("lockosthread_handoff -ps 1", HANDOFF),
    Case::sick("wakep_churn -ps 64", CHURN),
    Case::idle("ok_long_cgo -ps 2"),
    Case::idle("ok_nobody_waits -decoy context"),
    Case::idle("ok_nobody_waits -decoy reset"),
    Case::idle("ok_nobody_waits -decoy descriptor"),
    Case::idle("ok_busy -work syscalls"),
    Case::idle("ok_busy -work locked"),
    Case::busy("ok_nothing_to_read -descriptor udp"),
    Case::busy("ok_nothing_to_read -descriptor listener"),
    Case::busy("ok_nothing_to_read -descriptor pipe"),
    Case::busy("ok_nothing_to_read -descriptor eventfd"),
    Case::busy("ok_busy -work pingpong"),
    Case::busy("ok_busy -work gosched"),
    Case::busy("ok_busy -work gc"),
    Case::busy("ok_busy -work batch"),
    Case::busy("ok_busy -work pool"),
    Case::busy("ok_busy -work limit"),
    Case::idle("caddy"),
    Case::idle("prometheus"),
];
