//! What each kind of finding means, and what to try. docs/findings.md gives the reasons.

use crate::{
    event::{RuntimeWork, Stack},
    model::{Kind, Model, Pause, Suspect},
    plural::counted,
    report::{Finding, Severity},
};
use gmp_probe_common::time::Nanos;

// `dump` gives these too.
pub const STOPPED: &str = "Send it SIGCONT, detach the debugger, or unpause its container.";
pub const RAW_SYSCALL: &str = "Use Syscall, not RawSyscall, for a call that can block, and call C through cgo: only then can Go give the P to other goroutines.";
pub const PAGE_FAULT: &str = "Read with pread instead of through a mapping, or load the pages first with madvise(MADV_POPULATE_READ).";
pub const GOROUTINE_GROWTH: &str = "Unless load is rising, give the wait a way to end: a context, a timeout, or a channel that gets closed.";
pub const UNPREEMPTIBLE: &str =
    "Do the work in smaller pieces: large copies, assembly and C outside cgo cannot be preempted.";

pub fn summary(kind: Kind) -> &'static str {
    match kind {
        Kind::PHeldInCgo => "Work waited for a P that was held by a C call",
        Kind::PHeldInSyscall => "Work waited for a P that was held by a blocking syscall",
        Kind::PHeldInRawSyscall => "Work waited for a P that was held by a raw syscall",
        Kind::PHeldInPageFault => "Work waited for a P whose thread slept on page faults",
        Kind::UnpreemptibleCode => "Work waited for code that Go cannot interrupt",
        Kind::SlowStopTheWorld => "Work waited while Go stopped all goroutines (stop-the-world)",
        Kind::PShortage => "Work waited because every P was busy running goroutines",
        Kind::CpuThrottled => "Threads waited because the cgroup's CPU quota ran out",
        Kind::CpuContention => "Threads waited for a CPU in the kernel's run queue",
        Kind::NetpollStarved => "Sockets had data, and Go was too busy to look at them",
        Kind::RuntimeLockContention => "Work waited for Ps that slept on a runtime lock",
        Kind::LostWakeup => "Work waited beside an idle P, and no thread looked for it",
        Kind::GcPressure => "Garbage collection took the time",
        Kind::MemoryPressure => {
            "The cgroup's memory limit made the kernel take back pages that were in use"
        }
        Kind::UnexplainedDelay => "Work waited, and no known cause fits",
        Kind::LockContention => "Goroutines waited for a lock",
        Kind::Deadlock => "Goroutines wait for each other, and none can go on",
        Kind::PoolExhausted => "Goroutines waited for a pool",
        Kind::ChannelBacklog => "Goroutines waited to send on a full channel",
        Kind::SlowPeer => "Goroutines waited for a peer",
        Kind::SlowFileIo => "Goroutines waited for slow reads, writes or syncs of files",
        Kind::ThreadGrowth => "Blocking calls keep creating threads",
        Kind::LockedThreadHandoff => "LockOSThread forces a thread switch for each operation",
        Kind::WakeChurn => "Threads are woken and park again for little work",
        Kind::ProcessStopped => "The process is stopped",
        Kind::GoroutineGrowth => "One group of goroutines keeps growing",
    }
}

/// As [`summary`], where the culprit's stack says more.
pub fn summary_of(kind: Kind, stack: Option<&Stack>) -> &'static str {
    match (kind, stack) {
        (Kind::UnpreemptibleCode, Some(stack)) if sorts_timers(stack) => {
            "Work waited while Go's runtime re-sorted a large heap of timers"
        }
        (Kind::PHeldInRawSyscall, Some(stack)) if stack.is_forking() => {
            "Work waited while a child process was being started"
        }
        _ => summary(kind),
    }
}

fn sorts_timers(stack: &Stack) -> bool {
    stack.runtime_work() == Some(RuntimeWork::Timers)
}

/// GOMAXPROCS, against how many Ps could run at once.
#[derive(Clone, Copy)]
struct Fit {
    gomaxprocs: usize,
    cpus: usize,
}

impl Fit {
    fn of(model: &Model) -> Self {
        let by_quota = model.cpu_limit().map_or(usize::MAX, |limit| limit.cpus().ceil() as usize);
        let cpus = by_quota.min(model.host().allowed_cpus as usize).max(1);
        Self { gomaxprocs: model.procs().len(), cpus }
    }

    fn raise(self) -> Option<String> {
        let Self { gomaxprocs, cpus } = self;
        (gomaxprocs < cpus).then(|| {
            format!("Raise GOMAXPROCS from {gomaxprocs}: the process may use {cpus} CPUs.")
        })
    }

    /// As in "Start at most 3 processes at once".
    fn fewer(self, verb: &str, noun: &str) -> String {
        match self.gomaxprocs {
            ..=1 => {
                format!("Raise GOMAXPROCS to 2, and {} one {noun} at a time", verb.to_lowercase())
            }
            procs => format!(
                "{verb} at most {} at once, one fewer than GOMAXPROCS",
                counted(procs - 1, noun)
            ),
        }
    }

    fn keep_a_p_free(self, kind: Kind) -> String {
        let call = if kind == Kind::PHeldInCgo { "C call" } else { "blocking call" };
        format!("{}: a call keeps its P for up to 20 ms.", self.fewer("Make", call))
    }

    /// Go itself keeps two Ps under any limit, since one is easily held up.
    fn lower(self) -> Option<String> {
        let (gomaxprocs, fewer) = (self.gomaxprocs, self.cpus.max(2));
        let cpus = counted(self.cpus, "CPU");
        (gomaxprocs > fewer).then(|| {
            format!("Lower GOMAXPROCS from {gomaxprocs} to {fewer}: the process may use {cpus}.")
        })
    }
}

/// The one thing to try first. A wait chain, the collector and a memory limit have advice of their own.
pub fn remedy(kind: Kind, chief: Option<&Suspect>, model: &Model) -> String {
    let (fit, stack) = (Fit::of(model), chief.and_then(Suspect::stack));
    let is_in = |functions| stack.is_some_and(|it| it.find(functions).is_some());
    let is_itself = chief.is_some_and(|it| it.is_process(model.host().pid));
    let has_c_threads = model.scheduler().in_c * 10 > model.gc().all_cpu;
    let remedy = match kind {
        Kind::PHeldInCgo | Kind::PHeldInSyscall => return fit.keep_a_p_free(kind),
        Kind::PHeldInRawSyscall if stack.is_some_and(Stack::is_forking) => return for_fork(model),
        Kind::PHeldInRawSyscall => RAW_SYSCALL,
        Kind::PHeldInPageFault => PAGE_FAULT,
        Kind::UnpreemptibleCode if stack.is_some_and(sorts_timers) => {
            "Keep fewer timers, such as one ticker that checks many deadlines: moving any timer earlier makes Go re-sort them all."
        }
        Kind::UnpreemptibleCode | Kind::SlowStopTheWorld if stack.is_some_and(is_plain_go) => {
            "Remove asyncpreemptoff=1 from GODEBUG, or call runtime.Gosched in this loop."
        }
        Kind::SlowStopTheWorld if stack.is_some_and(Stack::is_in_syscall) => RAW_SYSCALL,
        Kind::UnpreemptibleCode | Kind::SlowStopTheWorld => UNPREEMPTIBLE,
        Kind::NetpollStarved if is_in(&["runtime.Gosched"]) || stack.is_some_and(is_yielding) => {
            "Block or sleep instead of looping on Gosched: Go looks at sockets only every 10 ms while a goroutine is ready to run."
        }
        Kind::PShortage | Kind::NetpollStarved if let Some(raise) = fit.raise() => return raise,
        Kind::PShortage | Kind::NetpollStarved => {
            "Run fewer of the culprit at once than GOMAXPROCS, make it cheaper, or give the process more CPUs."
        }
        Kind::CpuThrottled => "Raise or remove the CPU limit, or make the culprit cheaper.",
        Kind::CpuContention if is_itself && let Some(lower) = fit.lower() => return lower,
        Kind::CpuContention if is_itself && has_c_threads => {
            "Run fewer C calls or C threads at once, or give the process more CPUs."
        }
        Kind::CpuContention if is_itself => {
            "Give the process more CPUs, or move other processes off those that it has."
        }
        Kind::CpuContention => {
            "Move or limit the other process, or give this one a higher CPU weight (a larger CPU request) or CPUs of its own."
        }
        Kind::RuntimeLockContention => {
            "Split the channel, timer or allocation that the culprit shares, and send pointers instead of large or mapped values."
        }
        Kind::LostWakeup => {
            "Give the culprit's slow work to a new goroutine: a goroutine that I/O has just woken leaves no thread to watch the timers, and `go` wakes one."
        }
        Kind::UnexplainedDelay => {
            "Capture again with `--probes all --record FILE`, and look at the stalls in its timeline. Check the host for steal time and swapping."
        }
        Kind::ThreadGrowth if is_in(&["runtime.gopark"]) => {
            "Call UnlockOSThread before this wait, or give the wait a way to end: each goroutine that blocks while locked keeps a thread."
        }
        Kind::ThreadGrowth => {
            "Bound the concurrent calls with a semaphore that is held until the call returns: each takes a thread, and Go keeps its threads for good."
        }
        Kind::LockedThreadHandoff => {
            "Send the locked goroutine work in batches, or lock the thread only around the calls that need it."
        }
        Kind::WakeChurn => "Hand over work in batches.",
        Kind::ProcessStopped => STOPPED,
        Kind::GoroutineGrowth => GOROUTINE_GROWTH,
        Kind::GcPressure
        | Kind::MemoryPressure
        | Kind::LockContention
        | Kind::Deadlock
        | Kind::PoolExhausted
        | Kind::ChannelBacklog
        | Kind::SlowPeer
        | Kind::SlowFileIo => "",
    };
    remedy.into()
}

/// For threads that block in calls which have outlasted the capture, so that a bound would only move the queue.
pub const ENDLESS_CALLS: &str = "These calls do not return, and a timeout in their caller does not free their threads. Make the call itself end: give it a deadline, or use non-blocking I/O.";

/// A signal can interrupt such code anywhere, unless that has been turned off.
fn is_plain_go(stack: &Stack) -> bool {
    let leaf = &stack.frames()[0];
    leaf.file.ends_with(".go") && !leaf.is_runtime()
}

/// A goroutine that yields is seen in a queue, at the line of its inlined `Gosched`.
fn is_yielding(stack: &Stack) -> bool {
    stack.find(&["runtime.gosched_m", "runtime.goschedImpl"]).is_some()
}

/// With `vfork`, the thread only sleeps. One that computes is copying the page tables.
fn for_fork(model: &Model) -> String {
    let held: Nanos = model.procs().iter().map(|proc| proc.usage.held).sum();
    if model.scheduler().forking > held / 4 {
        "Start such children from a small helper process, or without a new user namespace: that makes Go copy the page tables of the whole heap, while every write to memory waits.".into()
    } else {
        format!(
            "{}: each keeps its P until the child has called exec, which is slow on a slow file system.",
            Fit::of(model).fewer("Start", "process")
        )
    }
}

pub fn for_pause(pause: &Pause, chief: Option<&Suspect>, model: &Model) -> String {
    if pause.during.is_mostly(pause.stopping().len())
        || pause.request.is_some() && !is_requester(pause, chief)
    {
        remedy(Kind::SlowStopTheWorld, chief, model)
    } else if pause.is_for_gc() == Some(true) {
        "Let the collector run less often: allocate less, raise GOGC, and do not call runtime.GC."
            .into()
    } else {
        "Do not stop the world for this: runtime/metrics replaces ReadMemStats, and the goroutine profile replaces runtime.Stack(all).".into()
    }
}

fn is_requester(pause: &Pause, chief: Option<&Suspect>) -> bool {
    chief
        .zip(pause.request.clone())
        .is_some_and(|(chief, request)| chief.is_same_as(&Suspect::Code(request)))
}

pub fn gomaxprocs(model: &Model, findings: &[Finding]) -> Option<String> {
    let fit = Fit::of(model);
    let has = |kinds: &[Kind]| {
        findings.iter().any(|it| it.severity == Severity::Problem && kinds.contains(&it.kind))
    };
    let busy: f64 =
        model.procs().iter().map(|it| it.usage.on_cpu.share_of(model.watched().len())).sum();
    if has(&[Kind::PShortage, Kind::NetpollStarved])
        && let Some(raise) = fit.raise()
    {
        Some(raise)
    } else if has(&[Kind::PHeldInCgo, Kind::PHeldInSyscall]) && fit.raise().is_some() {
        Some(format!(
            "Raise GOMAXPROCS above the calls that block at once; its Ps used only {busy:.1} CPUs."
        ))
    } else {
        let is_short_of_cpu =
            model.cpus().throttling().throttled_periods > 0 || busy > 0.8 * fit.cpus as f64;
        fit.lower().filter(|_| is_short_of_cpu)
    }
}
