//! What each kind of finding means, and what to try. docs/findings.md gives the reasons.

use crate::{
    model::{Kind, Model, Suspect},
    plural::counted,
    report::{Finding, Severity},
};

// `dump` gives these too.
pub const STOPPED: &str = "Send it SIGCONT, detach the debugger, or unpause its container.";
pub const RAW_SYSCALL: &str = "Use Syscall, not RawSyscall, for a call that can block, and call C through cgo: only then can sysmon retake the P.";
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
        Kind::UnpreemptibleCode => "Work waited for code that did not yield to preemption",
        Kind::SlowStopTheWorld => "Work waited for a slow stop-the-world",
        Kind::PShortage => "Work waited because every P was busy running goroutines",
        Kind::CpuThrottled => "Threads waited because the cgroup's CPU quota ran out",
        Kind::CpuContention => "Threads waited for a CPU in the kernel's run queue",
        Kind::NetpollStarved => "Descriptors were ready and nobody polled them",
        Kind::RuntimeLockContention => "Work waited for Ps that slept on a runtime lock",
        Kind::LostWakeup => "Work waited beside an idle P, and no thread looked for it",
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

    /// Go itself keeps two Ps under any limit, since one is easily held up.
    fn lower(self) -> Option<String> {
        let (gomaxprocs, fewer) = (self.gomaxprocs, self.cpus.max(2));
        let cpus = counted(self.cpus, "CPU");
        (gomaxprocs > fewer).then(|| {
            format!("Lower GOMAXPROCS from {gomaxprocs} to {fewer}: the process may use {cpus}.")
        })
    }
}

pub fn remedies(kind: Kind, chief: Option<&Suspect>, model: &Model) -> Vec<String> {
    let fit = Fit::of(model);
    let is_gc = chief.and_then(Suspect::stack).is_some_and(|it| it.culprit().gc_work().is_some());
    let is_in =
        |functions| chief.and_then(Suspect::stack).is_some_and(|it| it.find(functions).is_some());
    let is_itself = chief.is_some_and(|it| it.is_process(model.host().pid));
    let remedies: &[&str] = match kind {
        Kind::PHeldInCgo => &[
            "Raise GOMAXPROCS, or allow fewer concurrent C calls than there are Ps.",
            "A call keeps its P for up to 20 ms, with or without LockOSThread.",
        ],
        Kind::PHeldInSyscall => &[
            "Raise GOMAXPROCS, or allow fewer concurrent blocking calls than there are Ps.",
            "For a pipe, socket or device, open it non-blocking so that the poller waits instead.",
        ],
        Kind::PHeldInRawSyscall if is_in(&["syscall.forkExec"]) => &[
            "Starting a process keeps the P until the child has called exec, and with a new user namespace copies the page tables too. Start fewer at once, or from a small helper process.",
        ],
        Kind::PHeldInRawSyscall => &[RAW_SYSCALL],
        Kind::PHeldInPageFault => {
            &[PAGE_FAULT, "If the memory is the heap, look for swapping or a tight memory limit."]
        }
        Kind::UnpreemptibleCode => &[
            UNPREEMPTIBLE,
            "If GODEBUG has asyncpreemptoff=1, remove it, or put a function call in the loop.",
        ],
        Kind::SlowStopTheWorld => &[
            "If the time went in stopping, make the culprit yield: smaller pieces, no RawSyscall that blocks, no asyncpreemptoff=1.",
            "If it was spent stopped, ask less often; runtime/metrics replaces ReadMemStats without a stop.",
        ],
        Kind::PShortage if is_gc => {
            &["Allocate less, or raise GOGC or GOMEMLIMIT so that the collector runs less."]
        }
        Kind::PShortage if let Some(raise) = fit.raise() => return vec![raise],
        Kind::PShortage => {
            &["Make the culprit cheaper, run fewer of it at once, or give the process more CPUs."]
        }
        Kind::CpuThrottled if let Some(lower) = fit.lower() => {
            return vec![
                "Raise the CPU limit, or keep a burst from spending it so early.".into(),
                lower,
            ];
        }
        Kind::CpuThrottled => {
            &["Raise or remove the CPU limit, allow it a burst, or make the culprit cheaper."]
        }
        Kind::CpuContention if is_itself && let Some(lower) = fit.lower() => return vec![lower],
        Kind::CpuContention if is_itself => &[
            "Its threads shared a CPU: give it more, free the rest of other processes, or run fewer C calls or C threads at once.",
        ],
        Kind::CpuContention => &[
            "Move or limit the other process, or give this one a higher CPU weight (a larger CPU request) or CPUs of its own.",
        ],
        Kind::NetpollStarved => &[
            "Let the run queue empty: block or sleep instead of looping on Gosched, or keep a P spare.",
            "A busy P does not poll, and sysmon polls only every 10 ms.",
        ],
        Kind::RuntimeLockContention => &[
            "Split the channel, timer or allocation that the culprit shares, and keep slow memory out of channel elements.",
        ],
        Kind::LostWakeup => &[
            "A thread that leaves the poller to run a goroutine wakes no other to watch the timers. Give the culprit's slow work to a new goroutine, which does wake one.",
            "If the culprit had not just been woken by I/O, try the newest Go, and report it with a recording.",
        ],
        Kind::ThreadGrowth => &[
            "Bound the concurrent calls with a semaphore: each takes a thread, and Go keeps its threads for good.",
            "A goroutine that blocks under LockOSThread takes one too.",
        ],
        Kind::LockedThreadHandoff => &[
            "Send the locked goroutine work in batches, or lock the thread only around the calls that need it.",
        ],
        Kind::WakeChurn => &["Hand over work in batches, or lower GOMAXPROCS if most Ps are idle."],
        // Their advice follows from the chain.
        Kind::LockContention
        | Kind::Deadlock
        | Kind::PoolExhausted
        | Kind::ChannelBacklog
        | Kind::SlowPeer
        | Kind::SlowFileIo => &[],
        Kind::ProcessStopped => &[STOPPED],
        Kind::GoroutineGrowth => &[GOROUTINE_GROWTH],
    };
    remedies.iter().map(|remedy| remedy.to_string()).collect()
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
    } else if has(&[Kind::PHeldInCgo, Kind::PHeldInSyscall]) {
        Some(format!(
            "Raise GOMAXPROCS above the calls that block at once; its Ps used only {busy:.1} CPUs."
        ))
    } else {
        let is_short_of_cpu =
            model.cpus().throttling().throttled_periods > 0 || busy > 0.8 * fit.cpus as f64;
        fit.lower().filter(|_| is_short_of_cpu)
    }
}
