//! Checks a layout against the live process before anything trusts it.
//!
//! The process keeps running, so a true layout can fail a check for an instant. A false one fails
//! every time.

use super::{
    go::Globals,
    process::{Memory, MemoryError},
};
use gmp_probe_common::{
    ids::Address,
    kinds::PStatus,
    layout::{BLOCK_BYTES, GoLayout, Offset, RUN_QUEUE_SLOTS},
};
use std::{thread, time::Duration};

const ATTEMPTS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(2);
/// What a `PId` can number.
const MAX_PS: u64 = 1 << 16;
/// A wrong offset shows in the first few, and a process may have thousands.
const SAMPLE: u64 = 16;
/// `PID_MAX_LIMIT`.
const MAX_TID: u64 = 1 << 22;

pub(super) enum Failure {
    NotStarted,
    /// The rule that did not hold.
    Broken(&'static str),
    Memory(MemoryError),
}

pub(super) struct Validator<'a> {
    pub memory: Memory,
    pub layout: &'a GoLayout,
    pub globals: &'a Globals,
}

type Check = fn(&Validator) -> Result<bool, MemoryError>;

const CHECKS: [(&str, Check); 6] = [
    ("m0 has id 0 and a thread, and its g0 points back to it", |it| it.m0_is_first()),
    ("allm lists Ms", |it| it.allm_lists_ms()),
    ("allp holds GOMAXPROCS Ps, numbered in order", |it| it.allp_lists_ps()),
    ("sched counts no more idle Ps than there are", |it| it.counters_are_in_range()),
    ("the global run queue is empty just when its length is 0", |it| it.queue_is_consistent()),
    ("epfd is a descriptor or -1", |it| Ok(it.memory.read_pod::<i32>(it.globals.epfd)? >= -1)),
];

impl Validator<'_> {
    pub fn validate(&self) -> Result<(), Failure> {
        match self.has_started() {
            Ok(true) => CHECKS.iter().try_for_each(|&(rule, check)| self.holds_once(rule, check)),
            // The loader may not have mapped the variables yet.
            Ok(false) | Err(MemoryError::Unmapped(..)) => Err(Failure::NotStarted),
            Err(error) => Err(Failure::Memory(error)),
        }
    }

    fn holds_once(&self, rule: &'static str, check: Check) -> Result<(), Failure> {
        for _ in 0..ATTEMPTS {
            match check(self) {
                Ok(true) => return Ok(()),
                Ok(false) | Err(MemoryError::Unmapped(..)) => thread::sleep(PAUSE),
                Err(error) => return Err(Failure::Memory(error)),
            }
        }
        Err(Failure::Broken(rule))
    }

    /// `schedinit` ends by setting `gomaxprocs`, and then the first M learns its thread id.
    fn has_started(&self) -> Result<bool, MemoryError> {
        Ok(self.gomaxprocs()? != 0 && self.word(self.globals.m0, self.layout.m.procid)? != 0)
    }

    fn gomaxprocs(&self) -> Result<u32, MemoryError> {
        self.memory.read_pod(self.globals.gomaxprocs)
    }

    fn word(&self, base: Address, field: Offset) -> Result<u64, MemoryError> {
        self.memory.read_pod(base.field(field))
    }

    fn is_m(&self, m: Address) -> Result<bool, MemoryError> {
        let GoLayout { m: m_fields, g: g_fields, .. } = self.layout;
        let g0 = Address(self.word(m, m_fields.g0)?);
        Ok(self.word(g0, g_fields.m)? == m.0 && self.word(m, m_fields.procid)? <= MAX_TID)
    }

    fn m0_is_first(&self) -> Result<bool, MemoryError> {
        let (m0, fields) = (self.globals.m0, &self.layout.m);
        Ok(self.is_m(m0)? && self.word(m0, fields.id)? == 0 && self.word(m0, fields.alllink)? == 0)
    }

    /// New Ms go to the front, so the list ends at m0.
    fn allm_lists_ms(&self) -> Result<bool, MemoryError> {
        let mut m: Address = self.memory.read_pod(self.globals.allm)?;
        for _ in 0..SAMPLE {
            if m == self.globals.m0 {
                break;
            }
            if !self.is_m(m)? {
                return Ok(false);
            }
            m = Address(self.word(m, self.layout.m.alllink)?);
        }
        Ok(true)
    }

    fn allp_lists_ps(&self) -> Result<bool, MemoryError> {
        let [array, len] = self.memory.read_pod::<[u64; 2]>(self.globals.allp)?;
        if len != u64::from(self.gomaxprocs()?) || len > MAX_PS {
            return Ok(false);
        }
        let fields = &self.layout.p;
        for index in 0..len.min(SAMPLE) {
            let p: Address = self.memory.read_pod(Address(array).plus(index * 8))?;
            let id: u32 = self.memory.read_pod(p.field(fields.id))?;
            let status: u32 = self.memory.read_pod(p.field(fields.status))?;
            let [head, tail] = self.memory.read_pod::<[u32; 2]>(p.field(fields.runqhead))?;
            if u64::from(id) != index
                || status >= PStatus::Dead as u32
                || tail.wrapping_sub(head) > RUN_QUEUE_SLOTS
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn counters_are_in_range(&self) -> Result<bool, MemoryError> {
        let (sched, ps) = (&self.globals.sched, self.gomaxprocs()?);
        let count = |field| self.memory.read_pod::<u32>(sched.address.field(field));
        let flag = |field| self.memory.read_pod::<u8>(sched.address.field(field));
        Ok(count(sched.npidle)? <= ps
            && count(sched.nmspinning)? <= ps
            && flag(sched.gcwaiting)? <= 1
            && flag(sched.sysmonwait)? <= 1)
    }

    fn queue_is_consistent(&self) -> Result<bool, MemoryError> {
        let sched = &self.globals.sched;
        // In one read, because a busy queue changes in less time than a system call takes.
        let words: [u64; BLOCK_BYTES / 8] = self.memory.read_pod(sched.address)?;
        let word = |field: Offset| words[usize::from(field.0) / 8];
        let len = word(sched.runq_len) as i32;
        let agrees = |end| (word(end) == 0) == (len == 0);
        Ok(len >= 0 && agrees(sched.runq_head) && agrees(sched.runq_tail))
    }
}

#[cfg(all(test, feature = "live"))]
mod tests {
    use super::*;
    use crate::target::{Target, process::Process};
    use gmp_probe_common::ids::Pid;
    use xtask::{go::Version, matrix::Build};

    /// The first field of `sched`, which is never below 16.
    const GOID_COUNTER: Offset = Offset(0);

    #[test]
    fn a_wrong_offset_breaks_the_rule_that_uses_it() -> anyhow::Result<()> {
        let program = Build::Cgo.stripped(Version::NEWEST)?.start()?;
        let target = Target::open(Process::open(Pid(program.pid()))?)?;
        type Mistake = fn(&mut GoLayout, &mut Globals);
        let mistakes: [(&str, Mistake); 5] = [
            ("m0", |layout, _| layout.g.m.0 += 8),
            ("allm", |_, globals| globals.allm = globals.allp),
            ("allp", |_, globals| globals.allp = globals.allm),
            ("sched", |_, globals| globals.sched.npidle = GOID_COUNTER),
            ("the global run queue", |_, globals| globals.sched.runq_head = GOID_COUNTER),
        ];
        for (expected, mistake) in mistakes {
            let (mut layout, mut globals) = (*target.layout(), *target.globals());
            mistake(&mut layout, &mut globals);
            let memory = target.process().memory();
            let outcome = Validator { memory, layout: &layout, globals: &globals }.validate();
            assert!(
                matches!(outcome, Err(Failure::Broken(rule)) if rule.starts_with(expected)),
                "{expected}"
            );
        }
        Ok(())
    }
}
