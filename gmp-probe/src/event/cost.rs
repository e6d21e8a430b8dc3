//! What capturing costs, and how much is captured for it.

use gmp_probe_common::{kinds::Hook, time::Nanos, vocabulary};
use serde::Serialize;

vocabulary! {
    /// How much is captured, most first. Each level sheds what the one before it did, and more.
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    Level {
        /// Both layers of probes.
        Full = "full",
        /// Without the uprobes and the futex hooks.
        Base = "base",
        /// With fewer stacks and samples at ordinary sleeps.
        Sparse = "sparse",
        /// With short ordinary sleeps summed in the kernel.
        Summed = "summed",
        /// With no hook on switches, wakes or syscalls.
        Sampled = "sampled",
    }
}

/// The share of the host's CPUs that bystanders may pay.
pub const BYSTANDER_BUDGET: f64 = 0.005;

/// What capturing cost, by who did the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Cost {
    /// The BPF programs' run time for the targets.
    #[serde(rename = "bpf_ns")]
    pub bpf: Nanos,
    /// The kernel's time to call them.
    #[serde(rename = "dispatch_ns")]
    pub dispatch: Nanos,
    #[serde(rename = "trap_ns")]
    pub traps: Nanos,
    #[serde(rename = "collector_ns")]
    pub collector: Nanos,
    /// Paid by other processes, for being rejected.
    #[serde(rename = "bystander_ns")]
    pub bystanders: Nanos,
}

impl Cost {
    /// All that counts against the budget.
    pub fn own(&self) -> Nanos {
        self.bpf + self.dispatch + self.traps + self.collector
    }

    /// Of the targets' CPU use in `span` or of one CPU, whichever is more.
    pub fn share(&self, span: Nanos, target_cpu: Nanos) -> f64 {
        self.own().share_of(span.max(target_cpu))
    }
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.bpf += other.bpf;
        self.dispatch += other.dispatch;
        self.traps += other.traps;
        self.collector += other.collector;
        self.bystanders += other.bystanders;
    }
}

/// The capture's own accounts for the `span` that ends at this event. They cover all the processes
/// that one collector watches.
#[derive(Clone, Debug, PartialEq)]
pub struct Meter {
    pub span: Nanos,
    /// The lowest in the span.
    pub level: Level,
    /// The level asked for; the governor has shed what lies between the two.
    pub ceiling: Level,
    /// The share of CPU time that the governor keeps to; none if it is off.
    pub budget: Option<f64>,
    pub cost: Cost,
    pub target_cpu: Nanos,
    pub host_cpus: u32,
    /// For each hook that was attached in the span.
    pub hits: Vec<(Hook, u64)>,
    /// To this process alone.
    pub preempt_signals: u64,
}
