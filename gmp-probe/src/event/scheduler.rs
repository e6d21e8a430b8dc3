//! Looks at Go's scheduler.

use super::Stack;
use gmp_probe_common::{
    ids::{Address, PId, Tid, Turn},
    kinds::{Activity, Occasion, PStatus},
    layout::RUN_QUEUE_SLOTS,
    rules,
    time::Timestamp,
};

/// What a running thread was doing at a timer interrupt.
#[derive(Clone, Debug, PartialEq)]
pub struct Tick {
    pub tid: Tid,
    pub p: Option<PId>,
    pub activity: Activity,
    pub turn: Turn,
    pub preempt_requested: bool,
    pub stack: Option<Stack>,
    /// It is that of an earlier tick like this one, so it is right only on average.
    pub stack_is_borrowed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The thread whose hook took it.
    pub tid: Tid,
    pub sched: Sched,
    pub procs: Vec<Proc>,
}

/// The scheduler's shared state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sched {
    pub occasion: Occasion,
    pub gomaxprocs: u16,
    pub idle_procs: u16,
    pub spinning: u16,
    pub world_stopping: bool,
    /// A thread is blocked in the poller.
    pub polling: bool,
    pub sysmon_asleep: bool,
    pub global_len: u32,
    pub global_head: Turn,
    /// A goroutine picked from the global queue's tail, for as long as it stays runnable.
    pub followed: Turn,
    /// A goroutine blocked on a descriptor that is ready and has not been polled.
    pub unpolled: Turn,
    /// When a descriptor became ready, if that was seen since the last sample.
    pub descriptor_ready_at: Timestamp,
    /// More descriptors are ready than were looked at, so `unpolled` may be missing.
    pub descriptors_unread: bool,
}

impl Sched {
    pub fn is_crowded(&self) -> bool {
        rules::is_crowded(self.idle_procs.into(), self.world_stopping)
    }
}

/// One P.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Proc {
    pub id: PId,
    pub status: PStatus,
    /// The holder; null during a syscall before Go 1.26.
    pub m: Address,
    pub schedtick: u32,
    pub syscalltick: u32,
    /// These two only ever grow, so they number the goroutines that pass through the queue.
    pub queue_head: u32,
    pub queue_tail: u32,
    /// The first goroutine in the queue that is work; null if none is.
    pub oldest: Address,
    pub runnext: Turn,
    /// The earliest deadline that somebody waits for. Read only when it may matter.
    pub timer: Timestamp,
    pub timer_goroutine: Address,
    /// The deadline of stopped timers at the top of the heap, under which a live one may lie.
    pub buried_timer: Timestamp,
    /// The search under those is not finished, so `timer` may be missing.
    pub timers_unread: bool,
}

impl Proc {
    pub fn queue_len(&self) -> u32 {
        // The two ends are not read atomically.
        let queued = self.queue_tail.wrapping_sub(self.queue_head).cast_signed().max(0);
        queued.cast_unsigned().min(RUN_QUEUE_SLOTS) + u32::from(self.runnext != Turn::NONE)
    }
}
