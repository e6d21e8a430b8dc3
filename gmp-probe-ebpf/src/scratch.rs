//! Per-CPU memory for what does not fit on the BPF stack. Passing values through it also makes the
//! verifier forget them, so that it need not follow every combination.

use crate::{
    kernel::{arch::RegisterCopy, memory::Block},
    maps::Count,
};
use gmp_probe_common::{
    ids::{Address, PId, Turn},
    kinds::{Activity, WakeCause},
    records::{
        Glimpse, Header, Identity, KERNEL_STACK_BYTES, MAX_FRAMES, MAX_PROCS_PER_SAMPLE,
        ProcRecord, Record, SchedRecord, Sightings, StackHead,
    },
    sums::Sums,
    time::Timestamp,
};

pub struct Scratch {
    pub now: Timestamp,
    pub cause: WakeCause,
    pub block: Block,
    pub window: Window,
    pub next_frame: Address,
    /// The goroutine whose timer is latest in the last sample; null if none is late.
    pub overdue_sleeper: Address,
    pub count: Count,
    /// How many more buried timers the sample in progress may read.
    pub timer_reads: Count,
    pub wants_stack: bool,
    pub same_stack: bool,
    pub own: Own,
    pub identity: Identity,
    pub sample: SampleRecord,
    pub stack: StackRecord,
    pub sightings: Record<Sightings>,
    pub sums: Record<Sums>,
    /// Where the next walk of a thread's stack starts.
    pub leaf: Leaf,
    pub sibling: u64,
    pub registers: RegisterCopy,
    pub glimpse: Record<Glimpse>,
    /// A P whose holder has just been found asleep.
    pub held_p: Address,
    pub kernel_frames: [u64; KERNEL_FRAMES],
    pub kernel_stack: Record<[u8; KERNEL_STACK_BYTES]>,
}

/// As many as `bpf_snprintf` takes.
pub const KERNEL_FRAMES: usize = 12;

#[derive(Clone, Copy)]
pub struct Leaf {
    pub pc: Address,
    pub sp: Address,
    pub fp: Address,
    pub return_address: Address,
}

/// The current thread's goroutine and P.
#[derive(Clone, Copy)]
pub struct Own {
    pub p_address: Address,
    pub goroutine: Address,
    pub locked_goroutine: Address,
    pub turn: Turn,
    pub p: PId,
    pub activity: Activity,
    pub preempt_requested: bool,
}

impl Own {
    pub const NOTHING: Self = Self {
        p_address: Address::NULL,
        goroutine: Address::NULL,
        locked_goroutine: Address::NULL,
        turn: Turn::NONE,
        p: PId::NONE,
        activity: Activity::Cgo,
        preempt_requested: false,
    };

    #[inline(always)]
    pub fn forget_p(&mut self) {
        (self.p, self.p_address) = (PId::NONE, Address::NULL);
    }
}

#[repr(C)]
pub struct SampleRecord {
    pub header: Header,
    pub sched: SchedRecord,
    pub procs: [ProcRecord; MAX_PROCS_PER_SAMPLE],
}

#[repr(C)]
pub struct StackRecord {
    pub header: Header,
    pub head: StackHead,
    pub pcs: [Address; MAX_FRAMES],
}

/// A piece of a stack. A read costs the same for this as for one frame, so a walk makes few.
pub struct Window {
    pub start: Address,
    /// The offsets below this hold a whole link.
    pub end: u64,
    pub block: Block,
}
