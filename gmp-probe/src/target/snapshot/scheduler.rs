//! `runtime.sched` and the Ps.

use super::{
    Reader,
    block::{Block, follow, pointers},
};
use crate::target::go::{BinaryError, GoBinary, RuntimeStruct};
use anyhow::{Result, ensure};
use gmp_probe_common::{
    ids::{Address, PId},
    kinds::PStatus,
    layout::{BLOCK_BYTES, Offset, RUN_QUEUE_SLOTS},
};
use serde::Serialize;

/// `schedt` has no type descriptor, but these lie as far from their neighbours in every release.
const NMIDLE_BEFORE_NPIDLE: u16 = 48;
const NMIDLELOCKED_BEFORE_NPIDLE: u16 = 44;
const STOPWAIT_AFTER_GCWAITING: u16 = 4;

#[derive(Clone, Debug, Serialize)]
pub struct Scheduler {
    #[serde(skip)]
    pub procs: Vec<Processor>,
    pub global_queue: u32,
    pub idle_procs: u32,
    pub idle_threads: u32,
    pub idle_locked_threads: u32,
    pub spinning_threads: u32,
    /// Work was found while no P was idle. Always false before Go 1.20.
    pub needs_spinning: bool,
    /// From the request to stop the world until its restart.
    pub world_stopping: bool,
    /// How many Ps have yet to stop.
    pub stop_wait: u32,
    pub sysmon_asleep: bool,
    /// A thread is blocked in the network poller.
    pub polling: bool,
}

/// A P.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Processor {
    pub id: PId,
    pub status: PStatus,
    /// Null during a syscall before Go 1.26.
    #[serde(skip)]
    pub m: Address,
    pub schedtick: u32,
    pub syscalltick: u32,
    /// Runnable goroutines, `runnext` included.
    pub queue: u32,
    pub timers: u32,
    pub free_goroutines: u32,
}

pub(super) struct ProcessorFields {
    free_goroutines: Offset,
}

impl ProcessorFields {
    pub fn find(binary: &GoBinary) -> Result<Self, BinaryError> {
        let p = binary.fields(RuntimeStruct::P)?;
        Ok(Self { free_goroutines: p.offset("gFree.n").or_else(|_| p.offset("gFree.size"))? })
    }
}

impl Reader<'_> {
    /// Reads no thread, so it is cheap.
    pub fn scheduler(&self) -> Result<Scheduler> {
        let fields = &self.layout.sched;
        let bytes: [u8; BLOCK_BYTES] = self.memory.read_pod(fields.address)?;
        let sched = Block(&bytes);
        let count = |field| sched.get::<i32>(field).max(0).cast_unsigned();
        let before_npidle = |bytes| count(Offset(fields.npidle.0.wrapping_sub(bytes)));
        let needspinning = Offset(fields.nmspinning.0 + 4);
        Ok(Scheduler {
            procs: self.processors()?,
            global_queue: count(fields.runq_len),
            idle_procs: count(fields.npidle),
            idle_threads: before_npidle(NMIDLE_BEFORE_NPIDLE),
            idle_locked_threads: before_npidle(NMIDLELOCKED_BEFORE_NPIDLE),
            spinning_threads: count(fields.nmspinning),
            needs_spinning: needspinning != fields.runq_head && sched.flag(needspinning),
            world_stopping: sched.flag(fields.gcwaiting),
            stop_wait: count(Offset(fields.gcwaiting.0 + STOPWAIT_AFTER_GCWAITING)),
            sysmon_asleep: sched.flag(fields.sysmonwait),
            polling: sched.get::<u64>(fields.lastpoll) == 0,
        })
    }

    fn processors(&self) -> Result<Vec<Processor>> {
        let [array, len] = self.memory.read_pod::<[u64; 2]>(self.layout.allp)?;
        let pid = self.target.process().pid();
        ensure!(len <= PId::NONE.0.into(), "pid {pid} claims {len} Ps; its memory is corrupt");
        let allp = pointers(self.memory, Address(array), len)?;
        Ok(allp.into_iter().filter_map(|p| self.processor(p)).collect())
    }

    fn processor(&self, p: Address) -> Option<Processor> {
        let fields = &self.layout.p;
        let number = |field| follow::<u32>(self.memory, p, field);
        let [head, tail] = follow::<[u32; 2]>(self.memory, p, fields.runqhead)?;
        let runnext: Address = follow(self.memory, p, fields.runnext)?;
        let [_, timers] = follow::<[u64; 2]>(self.memory, p, fields.timer_heap)?;
        Some(Processor {
            id: PId(number(fields.id)?.try_into().ok()?),
            status: *PStatus::ALL.get(number(fields.status)? as usize)?,
            m: follow(self.memory, p, fields.m)?,
            schedtick: number(fields.schedtick)?,
            syscalltick: number(fields.syscalltick)?,
            queue: tail.wrapping_sub(head).min(RUN_QUEUE_SLOTS) + u32::from(!runnext.is_null()),
            timers: timers.try_into().ok()?,
            free_goroutines: number(self.p.free_goroutines)?,
        })
    }
}
