//! The Ms.

use super::{
    GStatus, Goroutine, Reader,
    block::{Block, follow, struct_bytes},
};
use crate::{
    sanitise::sanitise,
    target::go::{BinaryError, GoBinary, RuntimeStruct},
};
use anyhow::Result;
use gmp_probe_common::{
    ids::{Address, GoId, MId, PId},
    kinds::Role,
    layout::{BLOCK_BYTES, Offset},
    rules,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

/// `allm` is cut this far beyond the number of threads: Ms being started and unused extra Ms have none.
const MAX_THREADLESS_MS: usize = 10_000;
const MAX_PREEMPTOFF_BYTES: u64 = 64;

/// An M.
#[derive(Clone, Debug)]
pub struct Machine {
    pub address: Address,
    pub id: MId,
    pub role: Role,
    /// The P that it holds, even across a call that has cleared `m.p`.
    pub p: Option<PId>,
    pub goroutine: Option<Goroutine>,
    pub flags: MachineFlags,
}

/// The rest of what `GODEBUG=scheddetail=1` prints.
#[derive(Clone, Debug, Serialize)]
pub struct MachineFlags {
    pub locked_goroutine: Option<GoId>,
    pub in_cgo: bool,
    /// Looking for work.
    pub spinning: bool,
    /// Asleep on a note.
    pub blocked: bool,
    /// Runtime locks held.
    pub locks: i32,
    pub mallocing: bool,
    pub throwing: bool,
    pub dying: bool,
    /// Why its goroutine must not be preempted; usually empty.
    pub preempt_off: String,
}

pub(super) struct MachineFields {
    bytes: usize,
    blocked: Offset,
    dying: Offset,
    locks: Offset,
    mallocing: Offset,
    preemptoff: Offset,
    throwing: Offset,
}

impl MachineFields {
    pub fn find(binary: &GoBinary) -> Result<Self, BinaryError> {
        let m = binary.fields(RuntimeStruct::M)?;
        Ok(Self {
            bytes: struct_bytes(&m)?,
            blocked: m.offset("blocked")?,
            dying: m.offset("dying")?,
            locks: m.offset("locks")?,
            mallocing: m.offset("mallocing")?,
            preemptoff: m.offset("preemptoff")?,
            throwing: m.offset("throwing")?,
        })
    }
}

impl Reader<'_> {
    /// The address of each thread's M, by `m.procid`.
    pub(super) fn machine_addresses(&self, threads: usize) -> Result<FxHashMap<u64, Address>> {
        let mut addresses = FxHashMap::default();
        let mut seen = FxHashSet::default();
        let mut next: Address = self.memory.read_pod(self.target.globals().allm)?;
        let fields = &self.layout.m;
        while seen.len() < threads + MAX_THREADLESS_MS
            && seen.insert(next)
            && let Some(bytes) = follow::<[u8; BLOCK_BYTES]>(self.memory, next, Offset(0))
        {
            let m = Block(&bytes);
            if !self.is_unused_extra(m) {
                addresses.insert(m.get(fields.procid), next);
            }
            next = m.get(fields.alllink);
        }
        Ok(addresses)
    }

    /// Such an M may still carry the tid of the C thread that last used it.
    fn is_unused_extra(&self, m: Block) -> bool {
        let fields = &self.layout.m;
        (m.flag(fields.isextra) || !fields.isextra.is_present())
            && self.goroutine(m.get(fields.lockedg)).is_some_and(|g| g.status == GStatus::Dead)
    }

    pub(super) fn machine(&self, address: Address) -> Option<Machine> {
        let fields = &self.layout.m;
        let mut bytes = vec![0; self.m.bytes];
        self.memory.read(address, &mut bytes).ok()?;
        let m = Block(&bytes);
        let goroutine = self.goroutine(m.get(fields.curg));
        Some(Machine {
            address,
            id: MId(m.get::<u64>(fields.id) as u32),
            role: self.role(m),
            p: self.held_p(address, m, goroutine.is_some_and(|g| g.status == GStatus::Syscall)),
            goroutine,
            flags: MachineFlags {
                locked_goroutine: follow(self.memory, m.get(fields.lockedg), self.layout.g.goid),
                in_cgo: m.flag(fields.incgo),
                spinning: m.flag(fields.spinning),
                blocked: m.flag(self.m.blocked),
                locks: m.get(self.m.locks),
                mallocing: m.flag(self.m.mallocing),
                throwing: m.flag(self.m.throwing),
                dying: m.flag(self.m.dying),
                preempt_off: self.preempt_off(m).unwrap_or_default(),
            },
        })
    }

    fn role(&self, m: Block) -> Role {
        let (fields, code) = (&self.layout.m, &self.layout.code);
        let start = follow(self.memory, m.get(fields.mstartfn), Offset(0)).unwrap_or_default();
        code.role(start, m.flag(fields.isextra), m.get::<u64>(fields.lockedg) != 0)
    }

    fn held_p(&self, address: Address, m: Block, in_call: bool) -> Option<PId> {
        let number = |p, field| follow::<u32>(self.memory, p, field);
        let (m_fields, p_fields) = (&self.layout.m, &self.layout.p);
        let mut p: Address = m.get(m_fields.p);
        let (old_p, word) = (m.get(m_fields.oldp), |at| number(at, Offset(0)).unwrap_or(u32::MAX));
        if p.is_null() && in_call && rules::still_holds(self.layout, address, old_p, word) {
            p = old_p;
        }
        number(p, p_fields.id)?.try_into().ok().map(PId)
    }

    /// The runtime sets it only to literals. Anything else is a torn read, and may be user data.
    fn preempt_off(&self, m: Block) -> Option<String> {
        let [text, len] = m.get::<[u64; 2]>(self.m.preemptoff);
        let mut buffer = vec![0; len.min(MAX_PREEMPTOFF_BYTES) as usize];
        (len > 0).then(|| sanitise(self.target.binary().elf().read(Address(text), &mut buffer)))
    }
}
