//! Counts and times the programs' own runs. The kernel's BPF statistics would cost more than most
//! of the runs that they measured.

use crate::{context::raise_alarm, kernel::task::Task, maps, maps::COUNTERS};
use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use gmp_probe_common::{
    kinds::Hook,
    maps::{Counters, SYSCALLS_PER_ALARM, TIMING_PERIOD},
    time::Timestamp,
};

#[inline(always)]
pub fn now() -> Timestamp {
    // SAFETY: the helper has no preconditions.
    Timestamp(unsafe { bpf_ktime_get_ns() })
}

/// One run of a program, for whichever task.
pub struct Run {
    hook: Hook,
    counters: &'static mut Counters,
}

impl Run {
    #[inline(always)]
    pub fn begin(hook: Hook) -> Option<Self> {
        let counters = maps::value(COUNTERS.get_ptr_mut(0))?;
        counters.runs[hook as usize] += 1;
        Some(Self { hook, counters })
    }

    /// Begins a run that concerns one task, and ends it at once if that is a bystander.
    #[inline(always)]
    pub fn about(hook: Hook, task: Task) -> Option<Hit> {
        let run = Self::begin(hook)?;
        task.may_be_watched().then(|| run.hit())
    }

    #[inline(always)]
    pub fn count_other_syscall(self) {
        self.counters.other_syscalls += 1;
        if self.counters.other_syscalls.is_multiple_of(SYSCALLS_PER_ALARM) {
            raise_alarm(now());
        }
    }

    #[inline(always)]
    pub fn hit(self) -> Hit {
        self.hit_at(now())
    }

    #[inline(always)]
    pub fn hit_at(self, now: Timestamp) -> Hit {
        self.counters.hits[self.hook as usize] += 1;
        Hit { now, hook: self.hook, counters: self.counters }
    }
}

/// A run that concerns a target. It is timed until it is dropped.
pub struct Hit {
    pub now: Timestamp,
    pub hook: Hook,
    counters: &'static mut Counters,
}

impl Hit {
    #[inline(always)]
    pub fn is_one_in(&self, period: u64) -> bool {
        self.counters.hits[self.hook as usize].is_multiple_of(period)
    }
}

impl Drop for Hit {
    #[inline(always)]
    fn drop(&mut self) {
        let hook = self.hook as usize;
        if self.is_one_in(TIMING_PERIOD) {
            self.counters.busy[hook].0 += (now() - self.now).0.wrapping_mul(TIMING_PERIOD);
        }
    }
}
