//! What work can have waited for.

use gmp_probe_common::vocabulary;
use serde::Serialize;

vocabulary! {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Kind {
        PHeldInCgo = "p_held_in_cgo",
        PHeldInSyscall = "p_held_in_syscall",
        PHeldInRawSyscall = "p_held_in_raw_syscall",
        PHeldInPageFault = "p_held_in_page_fault",
        UnpreemptibleCode = "unpreemptible_code",
        SlowStopTheWorld = "slow_stop_the_world",
        PShortage = "p_shortage",
        CpuThrottled = "cpu_throttled",
        CpuContention = "cpu_contention",
        NetpollStarved = "netpoll_starved",
        RuntimeLockContention = "runtime_lock_contention",
        LostWakeup = "lost_wakeup",
        GcPressure = "gc_pressure",
        MemoryPressure = "memory_pressure",
        UnexplainedDelay = "unexplained_delay",
        LockContention = "lock_contention",
        Deadlock = "deadlock",
        PoolExhausted = "pool_exhausted",
        ChannelBacklog = "channel_backlog",
        SlowPeer = "slow_peer",
        SlowFileIo = "slow_file_io",
        ThreadGrowth = "thread_growth",
        LockedThreadHandoff = "locked_thread_handoff",
        WakeChurn = "wake_churn",
        ProcessStopped = "process_stopped",
        GoroutineGrowth = "goroutine_growth",
    }
}

impl Kind {
    /// A thread kept a P without running Go code on it.
    pub fn is_hold(self) -> bool {
        matches!(
            self,
            Self::PHeldInCgo
                | Self::PHeldInSyscall
                | Self::PHeldInRawSyscall
                | Self::PHeldInPageFault
                | Self::RuntimeLockContention
        )
    }

    /// It is found in the samples of the goroutines, and not in the scheduler.
    pub fn is_of_goroutines(self) -> bool {
        matches!(
            self,
            Self::LockContention
                | Self::Deadlock
                | Self::PoolExhausted
                | Self::ChannelBacklog
                | Self::SlowPeer
                | Self::SlowFileIo
        )
    }

    /// A costly habit that makes no single long wait.
    pub fn is_pattern(self) -> bool {
        matches!(self, Self::ThreadGrowth | Self::LockedThreadHandoff | Self::WakeChurn)
    }

    /// A stall can be put down to it. The others are costly habits, states that a dump finds,
    /// waits that may be by design, or the lack of a cause.
    pub fn causes_stalls(self) -> bool {
        !matches!(
            self,
            Self::SlowPeer
                | Self::UnexplainedDelay
                | Self::ThreadGrowth
                | Self::LockedThreadHandoff
                | Self::WakeChurn
                | Self::ProcessStopped
                | Self::GoroutineGrowth
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Found(Kind),
    /// The process was stopped, or its CPU or timer came late although nothing else ran.
    Host,
    /// gmp-probe itself had the CPU.
    Collector,
    Unexplained,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Found(kind) => kind.name(),
            Self::Host => "host",
            Self::Collector => "collector",
            Self::Unexplained => "unexplained",
        }
    }

    pub(super) fn is_hold(self) -> bool {
        matches!(self, Self::Found(kind) if kind.is_hold())
    }
}
