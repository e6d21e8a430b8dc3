//! How much the Ps and the queues were used, over the whole capture.

use gmp_probe_common::time::Nanos;

#[derive(Clone, Copy, Debug, Default)]
pub struct ProcUse {
    /// From ticks, which unlike switches do not favour the moments when a P falls idle.
    pub on_cpu: Nanos,
    /// With a sleeping holder.
    pub held: Nanos,
    pub queue: QueueUse,
    /// Goroutines that left its queue without running on it. A lower bound.
    pub stolen: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueUse {
    pub longest: u32,
    ticks: u64,
    total: u64,
}

impl QueueUse {
    /// Only ticks are a fair sample, so only they count towards the mean.
    pub(super) fn note(&mut self, len: u32, at_tick: bool) {
        self.longest = self.longest.max(len);
        if at_tick {
            self.ticks += 1;
            self.total += u64::from(len);
        }
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.ticks.max(1) as f64
    }
}
