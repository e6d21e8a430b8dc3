//! What a capture is asked to do.

use gmp_probe_common::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Probes {
    /// As much as is of use and fits the budget
    Auto,
    /// Every probe, whatever that costs
    All,
    /// No uprobes and no syscall hooks, and nothing else shed
    Light,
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
    /// Whether `Probes::Auto` has any use for the uprobes and futex hooks.
    pub detail: bool,
}

#[derive(Clone, Copy)]
pub struct Capacity {
    pub targets: u16,
    pub threads: u32,
}
