//! What a capture is asked to do.

use gmp_probe_common::time::Nanos;

/// With fewer samples than this allows, whole kinds of fault would go unseen.
const LEAST_SAMPLING_BUDGET: f64 = 0.0025;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Probes {
    /// As much as is of use and fits the budget
    Auto,
    /// Every probe, whatever that costs
    All,
    /// No uprobes and no syscall hooks, and nothing else shed
    Light,
    /// As `light`, with sleeps under 1 ms added up in the kernel
    Summed,
    /// The cheapest: no hook on switches, wakes or syscalls, so the load does not matter
    Sampled,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub probes: Probes,
    /// What `Probes::Auto` may cost, as a share of the targets' CPU use or of one CPU.
    pub budget: f64,
    /// The shortest wait that matters, which sets how often running code is looked at.
    pub threshold: Nanos,
    pub capacity: Capacity,
    /// Never sum sleeps in the kernel, even to keep to the budget.
    pub every_sleep: bool,
    /// `Probes::Auto` stays at its cheapest until it is asked to look closer, and has no use for
    /// the uprobes and futex hooks.
    pub on_standby: bool,
}

#[derive(Clone, Copy)]
pub struct Capacity {
    pub targets: u16,
    pub threads: u32,
}

impl Options {
    /// What the samples of the goroutines take their share of.
    pub(super) fn sampling_budget(&self, is_pressed: bool) -> f64 {
        let is_frugal = is_pressed || self.probes == Probes::Sampled || self.on_standby;
        let budget = if is_frugal { self.budget / 2.0 } else { self.budget };
        budget.max(LEAST_SAMPLING_BUDGET)
    }
}
