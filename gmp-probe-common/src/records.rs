//! What the BPF programs write to the ring buffer: a [`Header`], then the body that its kind names.

use crate::{
    ids::{Address, MId, PId, Pid, Syscall, Tid, Turn},
    kinds::{Activity, Occasion, PStatus, RecordKind, Role, SleepReason, Stage, WakeCause},
    maps::Slot,
    time::{Nanos, Timestamp},
};
use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

pub const MAX_FRAMES: usize = 128;
/// A sample reads this many Ps at most, so that its cost does not follow GOMAXPROCS.
pub const MAX_PROCS_PER_SAMPLE: usize = 8;
pub const RECENT_SIGHTINGS: usize = 8;
/// A kernel stack's record is the names of its functions, apart by spaces and ended by a zero.
pub const KERNEL_STACK_BYTES: usize = 384;

#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Header {
    pub at: Timestamp,
    pub tid: Tid,
    pub slot: Slot,
    pub kind: RecordKind,
    /// The process has called exec or may be ending, so the collector is woken at once.
    pub urgent: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Record<Body> {
    pub header: Header,
    pub body: Body,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Identity {
    /// Null for a thread without an M.
    pub m: Address,
    pub m_id: MId,
    pub role: Role,
    pub reserved: [u8; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Sleep {
    /// The P that the thread takes to sleep with it.
    pub p: PId,
    pub syscall: Syscall,
    pub reason: SleepReason,
    /// No stack precedes this record because the thread's last sleep had the same one.
    pub same_stack: bool,
    pub reserved: [u8; 2],
}

/// A wake by one of the target's own threads. The header names the waker.
#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Wake {
    pub woken: Tid,
    pub p: PId,
    pub cause: WakeCause,
    pub new_thread: bool,
}

/// A switch-in. It tells the whole absence again, so that it stands without the records before it.
#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Resume {
    /// Never, if the thread left its CPU before the capture or is new.
    pub left_at: Timestamp,
    /// When it began to want a CPU. Never, if that was not seen.
    pub runnable_at: Timestamp,
    /// The thread's key in the map of threads.
    pub kernel_tid: u32,
    pub waker: Tid,
    /// The P passed with the wake.
    pub p: PId,
    pub syscall: Syscall,
    pub reason: SleepReason,
    pub cause: WakeCause,
    pub preempted: bool,
    pub new_thread: bool,
}

/// What a running thread was doing at a timer interrupt.
#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Tick {
    pub turn: Turn,
    pub p: PId,
    pub activity: Activity,
    pub preempt_requested: bool,
    /// To save time. An earlier stack stands for it.
    pub stack_skipped: bool,
    pub reserved: [u8; 3],
}

/// The scheduler's shared state. As many [`ProcRecord`]s follow as the record's length allows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit)]
pub struct SchedRecord {
    pub global_head: Turn,
    /// A goroutine picked from the global queue's tail, for as long as it stays runnable.
    pub followed: Turn,
    /// A goroutine blocked on a descriptor that is ready and has not been polled.
    pub unpolled: Turn,
    /// When a descriptor became ready, if that was seen since the last sample.
    pub descriptor_ready_at: Timestamp,
    pub global_len: u32,
    pub gomaxprocs: u16,
    pub idle_procs: u16,
    pub spinning: u16,
    pub world_stopping: bool,
    /// A thread is blocked in the poller.
    pub polling: bool,
    pub sysmon_asleep: bool,
    pub occasion: Occasion,
    /// The ready list is longer than was read, and nobody waits for the part that was.
    pub descriptors_unread: bool,
    pub reserved: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit)]
pub struct ProcRecord {
    /// The holder; null during a syscall before Go 1.26.
    pub m: Address,
    pub runnext: Turn,
    /// The first goroutine in the queue that is work; null if none is.
    pub oldest: Address,
    /// The earliest deadline that somebody waits for. Read only when it may matter.
    pub timer: Timestamp,
    pub timer_goroutine: Address,
    /// The heap's first deadline, if that is near and is a stopped timer's, so that a live one may
    /// lie under it.
    pub buried_timer: Timestamp,
    pub schedtick: u32,
    pub syscalltick: u32,
    /// These two only ever grow, so they number the goroutines that pass through the queue.
    pub queue_head: u32,
    pub queue_tail: u32,
    pub id: PId,
    pub status: PStatus,
    /// The search under `buried_timer` is not finished.
    pub timers_unread: bool,
    pub reserved: [u8; 4],
}

/// The start of a stack record; its program counters follow, innermost first. A thread's stack
/// belongs to the record that follows it with the same header.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct StackHead {
    /// The waiting goroutine whose stack this is; null for the thread's own.
    pub goroutine: Address,
    /// Where the leaf had overwritten the frame pointer, how far above the stack pointer the search
    /// found a return address. Zero otherwise.
    pub searched_bytes: u64,
    /// The return address that a frame-pointer walk skips if the leaf has no frame.
    pub leaf_return: Address,
    /// The return address of the `go` statement that started the goroutine.
    pub created_at: Address,
}

/// A process that a timer interrupt found on a CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SightingRecord {
    pub at: Timestamp,
    /// Zero if it is outside our pid namespace.
    pub pid: Pid,
    pub reserved: u32,
    /// Sixteen bytes, padded with zeros.
    pub name: [u64; 2],
}

/// Who ran on a CPU that the thread has waited long for. It precedes the thread's [`Resume`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Sightings(pub [SightingRecord; RECENT_SIGHTINGS]);

#[repr(C)]
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
pub struct Detail {
    pub stage: Stage,
    pub reserved: [u8; 7],
}

/// A thread as its `task_struct` shows it at one moment.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, CheckedBitPattern, NoUninit)]
pub struct Glimpse {
    /// How often it has been put on a CPU, and when it last was.
    pub arrivals: u64,
    pub arrived_at: Timestamp,
    /// Never, if it is still there.
    pub left_at: Timestamp,
    /// Since when it has wanted a CPU. Never, if it has one or sleeps.
    pub queued_at: Timestamp,
    /// How long it waited for the CPU that it has now, if that was long and can be told.
    pub recent_wait: Nanos,
    /// The P that it keeps from work.
    pub p: PId,
    pub syscall: Syscall,
    pub reason: SleepReason,
    pub reserved: [u8; 3],
}

/// The kernel's running totals of a thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, CheckedBitPattern, NoUninit)]
pub struct Totals {
    pub running: Nanos,
    pub run_queue: Nanos,
    pub sleeps: u64,
    pub arrivals: u64,
    pub is_stopped: bool,
    pub reserved: [u8; 7],
}

/// Precedes the first record after a gap.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Lost {
    pub since: Timestamp,
    /// In this gap and all before it. Two CPUs may report the same gap.
    pub total: u64,
}
