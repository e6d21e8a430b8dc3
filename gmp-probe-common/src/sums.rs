//! Short absences, added up instead of told one by one.

use crate::{
    kinds::{SleepReason, WakeCause},
    time::Nanos,
};
use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Sum {
    pub count: u64,
    pub total: Nanos,
}

/// The absences of one thread that were not reported singly.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Sums {
    pub sleeps: [Sum; SleepReason::COUNT],
    /// The time from each wake to its switch-in.
    pub wakes: [Sum; WakeCause::COUNT],
    pub preemptions: Sum,
}

impl Sums {
    /// The time spent waiting for a CPU, after a wake or a preemption.
    pub fn cpu_wait(&self) -> Nanos {
        self.wakes.iter().chain([&self.preemptions]).map(|sum| sum.total).sum()
    }
}
