//! One `runtime.g`.

use super::{
    Reader,
    block::{Block, struct_bytes},
    unwind::Registers,
};
use crate::target::go::{BinaryError, GoBinary, RuntimeStruct};
use gmp_probe_common::{
    ids::{Address, GoId},
    layout::{G_SCAN, Offset},
    vocabulary,
};
use serde::Serialize;

vocabulary! {
    /// `g.atomicstatus`, with the runtime's own numbering and names.
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    GStatus {
        Idle = "idle",
        Runnable = "runnable",
        Running = "running",
        /// In a syscall or a C call.
        Syscall = "syscall",
        Waiting = "waiting",
        Moribund = "moribund",
        Dead = "dead",
        Enqueue = "enqueue",
        Copystack = "copystack",
        Preempted = "preempted",
        Leaked = "leaked",
        /// An extra M's goroutine between callbacks, from Go 1.26.
        DeadExtra = "dead_extra",
        Unknown = "unknown",
    }
}

impl GStatus {
    /// The runtime keeps a finished goroutine's `g` for reuse.
    pub fn is_live(self) -> bool {
        !matches!(self, Self::Idle | Self::Dead | Self::DeadExtra)
    }
}

/// Two copies of a parked goroutine are equal only if it did not run, and its stack did not move,
/// between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goroutine {
    pub address: Address,
    pub id: GoId,
    pub status: GStatus,
    /// The entry of its function.
    pub start: Address,
    /// The return address of the call that its `go` statement made.
    pub created_at: Address,
    /// Whose `go` statement that was. Zero before Go 1.21.
    pub parent: GoId,
    /// Its thread's `m`, while it runs or is in a call.
    pub m: Address,
    pub(super) wait_reason: u8,
    /// On the target's clock. Zero until a collection has found it waiting.
    pub(super) waiting_since: u64,
    pub is_locked: bool,
    /// Where it left its stack; stale while it runs there.
    pub(super) saved: Registers,
    pub(super) stack_low: Address,
    pub(super) stack_high: Address,
    /// Advances each time it stops running.
    turn: u8,
}

impl Goroutine {
    /// Whether it has not run since `earlier`, though the collector may have moved its stack.
    pub fn has_rested_since(&self, earlier: &Self) -> bool {
        let place = |g: &Self| (g.id, g.status, g.turn, g.saved.pc, g.m);
        place(self) == place(earlier) && !self.is_on_its_stack()
    }

    /// Equal for goroutines that are parked alike, and seldom for others.
    pub fn shape(&self) -> (Address, Address, u64) {
        (self.start, self.saved.pc, self.stack_high.0.wrapping_sub(self.saved.sp.0))
    }

    pub fn is_on_its_stack(&self) -> bool {
        matches!(self.status, GStatus::Running | GStatus::Copystack | GStatus::Unknown)
    }
}

pub(super) struct GoroutineFields {
    pub bytes: usize,

    lockedm: Offset,
    parent_goid: Offset,
    sched_lr: Offset,
    waitreason: Offset,
    waitsince: Offset,
}

impl GoroutineFields {
    pub fn find(binary: &GoBinary) -> Result<Self, BinaryError> {
        let g = binary.fields(RuntimeStruct::G)?;
        Ok(Self {
            bytes: struct_bytes(&g)?,

            lockedm: g.offset("lockedm")?,
            parent_goid: g.offset("parentGoid").unwrap_or(Offset::ABSENT),
            sched_lr: g.offset("sched.lr")?,
            waitreason: g.offset("waitreason")?,
            waitsince: g.offset("waitsince")?,
        })
    }
}

impl Reader<'_> {
    pub(super) fn goroutine(&self, address: Address) -> Option<Goroutine> {
        if address.is_null() {
            return None;
        }
        let mut bytes = vec![0; self.g.bytes];
        self.memory.read(address, &mut bytes).ok()?;
        Some(self.decode_goroutine(address, Block(&bytes)))
    }

    pub(super) fn decode_goroutine(&self, address: Address, g: Block) -> Goroutine {
        let fields = &self.layout.g;
        let status = GStatus::ALL.get((g.get::<u32>(fields.atomicstatus) & !G_SCAN) as usize);
        let status = status.copied().unwrap_or(GStatus::Unknown);
        let [stack_low, stack_high] = g.get(fields.stack_lo);
        let saved = match g.get(fields.syscallsp) {
            Address::NULL => Registers {
                pc: g.get(fields.sched_pc),
                sp: g.get(fields.sched_sp),
                link: g.get(self.g.sched_lr),
            },
            sp => Registers { pc: g.get(fields.syscallpc), sp, link: Address::NULL },
        };
        // The reason stays behind when the wait is over.
        let waits = matches!(status, GStatus::Waiting | GStatus::Leaked);
        Goroutine {
            address,
            id: g.get(fields.goid),
            status,
            start: g.get(fields.startpc),
            created_at: g.get(fields.gopc),
            parent: g.get(self.g.parent_goid),
            m: g.get(fields.m),
            wait_reason: if waits { g.get(self.g.waitreason) } else { 0 },
            waiting_since: if waits || status == GStatus::Syscall {
                g.get(self.g.waitsince)
            } else {
                0
            },
            is_locked: g.get::<u64>(self.g.lockedm) != 0,
            saved,
            stack_low,
            stack_high,
            turn: g.get(fields.tracking_seq),
        }
    }
}
