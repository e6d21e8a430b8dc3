//! The values of the maps that both sides read.

use crate::{
    ids::{Address, Pid, Tid, Turn},
    kinds::Hook,
    layout::GoLayout,
    records::{Identity, MAX_PROCS_PER_SAMPLE, Resume},
    sums::Sums,
    time::{Nanos, Timestamp},
};
use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

/// The words of the bitmap of process ids that rejects bystanders.
pub const FILTER_WORDS: u32 = 4096;
/// The backlog in the ring buffer at which the collector is woken early.
pub const BACKLOG_BYTES: u64 = 1 << 20;
/// One run in this many is timed.
pub const TIMING_PERIOD: u64 = 17;
/// So many switches on one CPU wake the collector, so that a sudden storm costs little.
pub const SWITCHES_PER_ALARM: u64 = 1024;
/// And so many runs of the syscall hooks for a target's other syscalls.
pub const SYSCALLS_PER_ALARM: u64 = 8192;

/// Where the bit for a process, by its id in the host's namespace, is in the filter.
#[inline(always)]
pub const fn filter_position(kernel_tgid: u32) -> (u32, u64) {
    ((kernel_tgid >> 6) % FILTER_WORDS, 1 << (kernel_tgid & 63))
}

/// A watched process's index in the maps.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
pub struct Slot(pub u16);

/// How the kernel knows a process, whatever pid namespace we are in.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct KernelProcess {
    /// Its `struct pid`, which is not reused while we hold a descriptor of the process.
    pub pid_struct: u64,
    pub tgid: u32,
    /// Its id as BPF will report it, which proves the translation.
    pub pid: Pid,
}

/// How closely the base layer looks; the governor's levers.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Sampling {
    /// The mean gap between samples, and between stacks, at ordinary switches and wakes.
    pub ordinary_gap: Nanos,
    /// The same where a P is taken to sleep or retaken.
    pub suspect_gap: Nanos,
    /// Ordinary absences shorter than this are summed, not reported. Zero reports all.
    pub sum_below: Nanos,
    /// Counts how often the hooks on switches have come or gone. While it is odd they are off.
    pub epoch: u64,
}

/// Written by the collector.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct TargetConfig {
    pub sampling: Sampling,
    /// What the target's monotonic clock is ahead of the host's.
    pub clock_offset: i64,
    /// The layout holds while this is one more than [`TargetState::execs`].
    pub generation: u32,
    pub m_bytes: u32,
    pub g_bytes: u32,
    pub sched_bytes: u32,
    pub layout: GoLayout,
}

impl TargetConfig {
    pub fn reading(layout: GoLayout) -> Self {
        let [m_bytes, g_bytes, sched_bytes] = layout.block_bytes();
        Self { m_bytes, g_bytes, sched_bytes, layout, ..Self::default() }
    }
}

/// Written by the BPF programs. Only `lost` and `preempt_signals` need atomic updates: a race on
/// the rest costs one sample more or less.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct TargetState {
    pub execs: u32,
    pub next_proc: u32,
    /// The runtime's epoll descriptor, once a thread has slept on it.
    pub poller: u32,
    /// Bit `n` says that the stack of `described[n]` has been sent.
    pub stacks_sent: u32,
    /// Records lost in all, and as of the last report of them.
    pub lost: u64,
    pub lost_reported: u64,
    pub lost_since: Timestamp,
    pub preempt_signals: u64,
    pub ordinary_samples: RateLimit,
    pub ordinary_stacks: RateLimit,
    pub suspect_samples: RateLimit,
    pub sleep_stacks: RateLimit,
    pub kernel_stacks: RateLimit,
    pub major_faults: RateLimit,
    /// While no hook follows switches: when a P was last found in use, if it was at the last glance.
    pub busy_at: Timestamp,
    /// The last timed sleep.
    pub stirred_at: Timestamp,
    pub routine_samples: RateLimit,
    pub brief_waits: RateLimit,
    /// The last look found a holder that had been asleep for a while.
    pub is_held: u64,
    pub tick_stacks: RateLimit,
    pub stubborn_stacks: RateLimit,
    /// The holders that were then away from their CPUs, by `m.procid`.
    pub away: [u32; MAX_PROCS_PER_SAMPLE],
    pub backlog_stacks: RateLimit,
    pub sampled_at: Timestamp,
    /// The last sample found no free P.
    pub crowded: u32,
    /// How many more switch-outs are sampled in any case, because the last free P was taken to sleep.
    pub follow_ups: u32,
    pub descriptor_ready_at: Timestamp,
    pub followed: Turn,
    /// The goroutines that were last seen waiting.
    pub described: [Turn; 4],
    /// By the P's id, wrapping.
    pub timer_searches: [TimerSearch; 16],
}

/// A search for a live timer under stopped ones, which may take several samples.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct TimerSearch {
    /// A digest of the heap. The search starts over when that changes.
    pub heap: u64,
    /// Timers that fall due after this are of no interest yet.
    pub horizon: Timestamp,
    pub next: u64,
    pub end: u64,
    pub earliest_live: Address,
}

/// Allows a burst after a quiet spell, which is when a stall ends, and an even pace otherwise.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct RateLimit(Timestamp);

impl RateLimit {
    const BURST: u64 = 16;

    #[inline(always)]
    pub fn allows(&mut self, now: Timestamp, gap: Nanos) -> bool {
        let due = self.0.max(now);
        let allowed = due.0 - now.0 <= gap.0.wrapping_mul(Self::BURST);
        if allowed {
            self.0 = Timestamp(due.0.wrapping_add(gap.0));
        }
        allowed
    }
}

/// What a stack walk found at one depth of a thread's stack.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Site {
    pub sp: u32,
    pub value: u8,
    pub uses: u8,
    /// How many walks at this depth have disagreed with the one before.
    pub disagreements: u16,
}

pub type Sites = [Site; 4];

/// Kept per thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct ThreadTrace {
    /// The absence in progress.
    pub absence: Resume,
    /// What it ran at its last tick.
    pub last_turn: Turn,
    pub identity: Identity,
    pub voluntary_switches: u64,
    /// A digest of where it last slept with a P.
    pub last_site: u64,
    /// The kernel's totals when it last looked at itself, while no hook follows switches.
    pub run_queue: Nanos,
    pub arrivals: u64,
    pub glimpsed_at: Timestamp,
    pub tid: Tid,
    /// Its id in its own pid namespace, which is what `m.procid` holds.
    pub inner_tid: u32,
    /// The generation of the layout that `identity` was read with.
    pub generation: u32,
    pub slot: Slot,
    pub off_cpu: bool,
    /// Its switch-out was reported, so its switch-in must be.
    pub reported: bool,
    /// It is inside a futex call that wakes a sleeper.
    pub waking_futex: bool,
    /// A wake came just before its last switch-out.
    pub woken_early: bool,
    /// It has sent the stack of a sleep without a P.
    pub has_told_a_stack: bool,
    /// Its sleep cannot be interrupted, so it waits for the kernel itself.
    pub is_in_kernel_wait: bool,
    /// The [`Sampling::epoch`] that the rest is of.
    pub epoch: u32,
    pub park_sites: Sites,
    pub wake_sites: Sites,
    /// Never reset, so a lost reading loses no count.
    pub sums: Sums,
}

impl ThreadTrace {
    pub const SWITCHES_UNKNOWN: u64 = u64::MAX;
}

/// Per CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Counters {
    /// Every run of each program.
    pub runs: [u64; Hook::COUNT],
    /// The runs that concerned a target.
    pub hits: [u64; Hook::COUNT],
    /// An estimate of what those took.
    pub busy: [Nanos; Hook::COUNT],
    /// The runs of the syscall hooks for a target's other syscalls, which it pays for all the same.
    pub other_syscalls: u64,
}
