//! The ways to keep a P for good, in words.

use crate::{diagnose::advice, model::Kind};

pub struct Hold {
    pub kind: Kind,
    pub summary: &'static str,
    pub doing: &'static str,
    pub advice: &'static str,
}

const SYSMON_ADVICE: &str = "sysmon should have retaken the P within 20 ms: check whether it is \
                             starved of CPU, with `gmp-probe --pid`.";
pub const CGO: Hold = Hold {
    kind: Kind::PHeldInCgo,
    summary: "A C call is holding a P",
    doing: "in a C call",
    advice: SYSMON_ADVICE,
};
pub const SYSCALL: Hold = Hold {
    kind: Kind::PHeldInSyscall,
    summary: "A syscall is holding a P",
    doing: "blocked in a syscall",
    advice: SYSMON_ADVICE,
};
pub const RAW_SYSCALL: Hold = Hold {
    kind: Kind::PHeldInRawSyscall,
    summary: "A thread is blocked in the kernel with its P",
    doing: "blocked in a syscall that the runtime was not told of",
    advice: advice::RAW_SYSCALL,
};
pub const PAGE_FAULT: Hold = Hold {
    kind: Kind::PHeldInPageFault,
    summary: "A thread is waiting for a page with its P",
    doing: "blocked in a page fault",
    advice: advice::PAGE_FAULT,
};
pub const RUNTIME_LOCK: Hold = Hold {
    kind: Kind::RuntimeLockContention,
    summary: "A thread is waiting for a runtime lock with its P",
    doing: "blocked on a runtime lock",
    advice: "The cause is the lock's holder: look for a thread below that holds locks.",
};
pub const UNPREEMPTIBLE: Hold = Hold {
    kind: Kind::UnpreemptibleCode,
    summary: "Running code is not yielding its P",
    doing: "running without a preemption",
    advice: advice::UNPREEMPTIBLE,
};
pub const WORLD_STOPPED: Hold = Hold {
    kind: Kind::SlowStopTheWorld,
    summary: "The world is stopped",
    doing: "with the world stopped",
    advice: "Avoid runtime.Stack(all), debug=2 goroutine profiles and heap dumps in a large process.",
};
