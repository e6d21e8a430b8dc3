//! Where one Go process keeps its scheduler. Differences between Go versions end here, as data.

use crate::ids::Address;
use bytemuck::{Pod, Zeroable};

/// The BPF programs read the start of `m`, `g` and `sched` in one call of at most this many bytes.
pub const BLOCK_BYTES: usize = 512;

/// `id`, `status`, `schedtick`, `syscalltick` and `m` lie within this many bytes of a P's start.
pub const P_HEAD_BYTES: usize = 96;

/// The slots of `p.runq`.
pub const RUN_QUEUE_SLOTS: u32 = 256;

/// Set in `g.atomicstatus` beside the status while the collector scans the stack.
pub const G_SCAN: u32 = 0x1000;

/// The distance of a field from the start of its struct.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct Offset(pub u16);

impl Offset {
    /// This Go version has no such field.
    pub const ABSENT: Self = Self(u16::MAX);

    pub const fn is_present(self) -> bool {
        self.0 != u16::MAX
    }
}

/// Machine code at its run-time address. Empty where the binary has no such function.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct CodeRange {
    pub start: Address,
    pub len: u64,
}

impl CodeRange {
    #[inline(always)]
    pub const fn contains(&self, pc: Address) -> bool {
        pc.0.wrapping_sub(self.start.0) < self.len
    }
}

/// All addresses are run-time addresses: the load bias is already added.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct GoLayout {
    /// All Go code, the runtime's assembly included.
    pub text: CodeRange,
    pub code: RuntimeCode,
    /// The distance of the slot holding g from the thread pointer. Zero when g is only in a
    /// register, as on arm64 without cgo.
    pub g_slot: i64,
    /// The slice header of `allp`.
    pub allp: Address,
    /// The head of the list through `m.alllink`.
    pub allm: Address,
    /// The poller's `int32` descriptor.
    pub epfd: Address,
    pub sched: SchedLayout,
    pub timer: TimerLayout,
    pub m: MLayout,
    pub p: PLayout,
    pub g: GLayout,
    pub poll: PollLayout,
}

impl GoLayout {
    /// How much of an `m`, a `g` and `sched` must be read to have each field that fits in a block.
    pub fn block_bytes(&self) -> [u32; 3] {
        let sched = &bytemuck::bytes_of(&self.sched)[size_of::<Address>()..];
        [bytemuck::bytes_of(&self.m), bytemuck::bytes_of(&self.g), sched].map(|fields| {
            let ends = fields.as_chunks().0.iter().map(|it| u32::from(u16::from_ne_bytes(*it)) + 8);
            ends.filter(|end| *end as usize <= BLOCK_BYTES).fold(0, u32::max)
        })
    }
}

/// The functions whose presence on a stack says why a thread slept or was woken.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct RuntimeCode {
    /// `findRunnable`, spelt `findrunnable` in Go 1.17 and 1.18.
    pub find_runnable: CodeRange,
    pub stoplockedm: CodeRange,
    pub gcstopm: CodeRange,
    /// `exitsyscall0`, or `exitsyscallNoP` from Go 1.26.
    pub exitsyscall_no_p: CodeRange,
    pub wakep: CodeRange,
    pub handoffp: CodeRange,
    pub injectglist: CodeRange,
    pub startlockedm: CodeRange,
    /// `startTheWorldWithSema`.
    pub start_the_world: CodeRange,
    pub resetspinning: CodeRange,
    pub wake_net_poller: CodeRange,
    /// `goschedImpl`.
    pub gosched: CodeRange,
    pub lock2: CodeRange,
    /// `stopTheWorldWithSema`.
    pub stop_the_world: CodeRange,
    /// `forEachPInternal`, or `forEachP` before Go 1.22.
    pub for_each_p: CodeRange,
    /// The assembly routines that make the runtime's own sleeping calls.
    pub futex: CodeRange,
    pub usleep: CodeRange,
    pub sysmon: CodeRange,
    pub template_thread: CodeRange,
    /// The timer callback of `time.Sleep`, whose argument is the goroutine.
    pub goroutine_ready: CodeRange,
    /// `time.sendTime`, the callback of timers and tickers, whose argument is the channel.
    pub send_time: CodeRange,
    /// It starts the sweeper and the scavenger.
    pub gcenable: CodeRange,
    /// The callback of the scavenger's timer.
    pub wake_scavenger: CodeRange,
}

/// `runtime.sched`, which has no type descriptor. Offsets count from `address`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct SchedLayout {
    pub address: Address,
    pub lastpoll: Offset,
    pub npidle: Offset,
    pub nmspinning: Offset,
    pub runq_head: Offset,
    pub runq_tail: Offset,
    pub runq_len: Offset,
    /// Only the low byte of these two matters.
    pub gcwaiting: Offset,
    pub sysmonwait: Offset,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct MLayout {
    pub g0: Offset,
    pub procid: Offset,
    pub mstartfn: Offset,
    pub curg: Offset,
    pub p: Offset,
    pub nextp: Offset,
    pub oldp: Offset,
    pub id: Offset,
    pub spinning: Offset,
    pub incgo: Offset,
    /// Absent before Go 1.20.
    pub isextra: Offset,
    pub park: Offset,
    pub alllink: Offset,
    pub lockedg: Offset,
    /// The only field that may lie beyond `BLOCK_BYTES`.
    pub syscalltick: Offset,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct PLayout {
    pub id: Offset,
    pub status: Offset,
    pub schedtick: Offset,
    pub syscalltick: Offset,
    pub m: Offset,
    /// `runqtail` follows it directly.
    pub runqhead: Offset,
    pub runq: Offset,
    pub runnext: Offset,
    /// The slice header of the timer heap: `timers`, or `timers.heap` from Go 1.23.
    pub timer_heap: Offset,
    /// `timer0When`, or `timers.minWhenHeap` from Go 1.23.
    pub earliest_timer: Offset,
    /// `timerModifiedEarliest`, or `timers.minWhenModified` from Go 1.23.
    pub earliest_modified_timer: Offset,
    pub reserved: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct GLayout {
    /// `stack.hi` follows it directly.
    pub stack_lo: Offset,
    pub m: Offset,
    pub sched_sp: Offset,
    pub sched_pc: Offset,
    pub sched_bp: Offset,
    pub syscallsp: Offset,
    pub syscallpc: Offset,
    pub atomicstatus: Offset,
    pub goid: Offset,
    pub preempt: Offset,
    /// A byte that advances each time the goroutine stops running.
    pub tracking_seq: Offset,
    pub startpc: Offset,
    /// Where its `go` statement is.
    pub gopc: Offset,
}

/// A stopped timer stays in the heap, so its state decides whether anybody waits for it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct TimerLayout {
    /// Bit `n` is set if a timer whose state byte is `n` (below 32) fires at `when`.
    pub fires_at_when: u32,
    /// The same for `nextwhen`, where a reset timer keeps its deadline before Go 1.23.
    pub fires_at_nextwhen: u32,
    /// The size of a heap entry, whose first word points to the timer.
    pub entry_bytes: u16,
    /// `status`, or `state` from Go 1.23.
    pub state: Offset,
    pub when: Offset,
    pub nextwhen: Offset,
    pub f: Offset,
    /// The data word of the interface `arg`.
    pub arg_data: Offset,
    /// `hchan.recvq.first`, a `sudog` whose first word is its goroutine.
    pub channel_receiver: Offset,
    pub reserved: u16,
}

/// From an epoll event's data to the goroutines blocked on the descriptor.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct PollLayout {
    /// The `pollDesc` is at `data >> tag_bits << align_bits`; both are zero where it is untagged.
    pub tag_bits: u16,
    pub align_bits: u16,
    pub rg: Offset,
    pub wg: Offset,
}
