//! The scheduler's state right now, read from memory while the process runs.
//!
//! No two reads are atomic together, and the memory is untrusted: every length and list is bounded,
//! and what has vanished between two reads is left out.

mod block;
mod census;
mod descend;
mod goroutine;
mod machine;
mod scheduler;
mod sleeper;
mod stack_copy;
mod thread;
mod unwind;

pub use census::{Census, CensusDepth, GoroutineGroup, Members};
pub use goroutine::{GStatus, Goroutine};
pub use machine::{Machine, MachineFlags};
pub use scheduler::{Processor, Scheduler};
pub use stack_copy::{Activation, StackCopy};
pub use thread::{Sleep, ThreadSnapshot};
pub use unwind::{Stack, StackEnd};

use super::{Target, process::Memory};
use anyhow::{Context, Result, ensure};
use gmp_probe_common::layout::GoLayout;
use goroutine::GoroutineFields;
use machine::MachineFields;
use scheduler::ProcessorFields;
use unwind::Unwinder;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub scheduler: Scheduler,
    /// Every thread of the process, with or without an M, in order of tid.
    pub threads: Vec<ThreadSnapshot>,
}

impl Snapshot {
    pub fn take(target: &Target) -> Result<Self> {
        Reader::new(target)?.snapshot()
    }
}

/// Keeps what it has learnt from the binary, so reuse it to look more than once.
pub struct Reader<'t> {
    target: &'t Target,
    layout: &'t GoLayout,
    memory: Memory,
    g: GoroutineFields,
    m: MachineFields,
    p: ProcessorFields,
    unwinder: Unwinder<'t>,
}

impl<'t> Reader<'t> {
    pub fn new(target: &'t Target) -> Result<Self> {
        let (binary, process) = (target.binary(), target.process());
        let unreadable = || format!("cannot read the scheduler of pid {}", process.pid());
        Ok(Self {
            target,
            layout: target.layout(),
            memory: process.memory(),
            g: GoroutineFields::find(binary).with_context(unreadable)?,
            m: MachineFields::find(binary).with_context(unreadable)?,
            p: ProcessorFields::find(binary).with_context(unreadable)?,
            unwinder: Unwinder::new(target),
        })
    }

    pub fn target(&self) -> &'t Target {
        self.target
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let threads = self.threads()?;
        let scheduler = self.scheduler()?;
        self.ensure_same_program()?;
        Ok(Snapshot { scheduler, threads })
    }

    /// Memory is read by pid, which by now could be another process's or run another program.
    fn ensure_same_program(&self) -> Result<()> {
        let (process, code) = (self.target.process(), &self.target.module.mapping);
        let mappings = process.mappings().unwrap_or_default();
        ensure!(
            mappings.iter().any(|it| it.inode == code.inode && it.contains(self.layout.text.start)),
            "pid {} has exited, or has started another program",
            process.pid()
        );
        Ok(())
    }
}
