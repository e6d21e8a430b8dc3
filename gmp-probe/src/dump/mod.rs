//! What `gmp-probe dump` reports. These types are its JSON schema.

mod dumper;
mod goroutines;
mod growth;
mod holds;
mod stuck;

pub use dumper::Dumper;
pub use goroutines::{CreationSite, Goroutines, Group};
pub use growth::growing_groups;

use crate::{
    architecture::Architecture,
    frame::{self, Frame},
    model,
    report::Severity,
    target::{
        Symboliser, Target,
        process::{Container, CpuLimit, CpuQuota},
        snapshot::{MachineFlags, Processor, Scheduler, ThreadSnapshot},
    },
};
use gmp_probe_common::{
    ids::{GoId, MId, PId, Pid, Tid},
    kinds::{Role, SleepReason},
    time::Nanos,
};
use serde::Serialize;
use std::sync::Arc;

const SCHEMA: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Dump {
    pub schema: u32,
    pub target: Subject,
    /// Problems first.
    pub findings: Vec<Finding>,
    pub sched: Scheduler,
    pub procs: Vec<Proc>,
    pub threads: Vec<Thread>,
    pub goroutines: Goroutines,
    /// Between the first count of the goroutines and the last, if they were compared.
    #[serde(rename = "duration_ns")]
    pub duration: Option<Nanos>,
}

#[derive(Debug, Serialize)]
pub struct Subject {
    pub pid: Pid,
    pub name: String,
    pub go_version: String,
    pub go_version_tested: bool,
    pub gomaxprocs: usize,
    pub cpu_limit: Option<CpuLimit>,
    pub container: Option<Container>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ProcessStopped,
    GoroutineGrowth,
    /// What a capture would call it.
    #[serde(untagged)]
    Stall(model::Kind),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::ProcessStopped => "process_stopped",
            Self::GoroutineGrowth => "goroutine_growth",
            Self::Stall(kind) => kind.name(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub summary: &'static str,
    pub evidence: String,
    pub culprit: Option<Arc<Frame>>,
    pub stack: Vec<Arc<Frame>>,
    pub advice: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Proc {
    #[serde(flatten)]
    pub processor: Processor,
    pub m_id: Option<MId>,
}

#[derive(Debug, Serialize)]
pub struct Thread {
    pub tid: Tid,
    pub m_id: Option<MId>,
    pub role: Role,
    /// `None` while it runs or waits for a CPU.
    pub sleep_reason: Option<SleepReason>,
    pub syscall: Option<&'static str>,
    pub p: Option<PId>,
    pub goroutine: Option<GoId>,
    #[serde(flatten)]
    pub flags: Option<MachineFlags>,
    pub stack: Vec<Arc<Frame>>,
}

impl Dump {
    pub fn has_problem(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Problem)
    }
}

impl Subject {
    fn new(target: &Target, scheduler: &Scheduler) -> Self {
        let process = target.process();
        Self {
            pid: process.pid(),
            name: process.name().to_owned(),
            go_version: target.go_version().to_string(),
            go_version_tested: target.go_version().is_tested(),
            gomaxprocs: scheduler.procs.len(),
            cpu_limit: CpuQuota::open(process).limit().cloned(),
            container: process.container(),
        }
    }
}

impl Thread {
    fn new(thread: &ThreadSnapshot, symbols: &mut Symboliser) -> Self {
        let m = thread.m.as_ref();
        Self {
            tid: thread.tid,
            m_id: thread.m_id(),
            role: thread.role(),
            sleep_reason: thread.sleep.map(|sleep| sleep.reason),
            syscall: syscall_name(thread),
            p: thread.p(),
            goroutine: m.and_then(|m| m.goroutine).filter(|g| g.status.is_live()).map(|g| g.id),
            flags: m.map(|m| m.flags.clone()),
            stack: symbols.frames(&thread.stack.raw()),
        }
    }
}

fn syscall_name(thread: &ThreadSnapshot) -> Option<&'static str> {
    Architecture::HOST.syscall_name(thread.sleep?.syscall?)
}

/// The frame to blame. Where the stack has none of the program's, the goroutine's own function
/// is the next best.
fn culprit(stack: &[Arc<Frame>], start: Option<Arc<Frame>>) -> Option<Arc<Frame>> {
    let own = frame::culprit(stack).cloned();
    own.or_else(|| {
        start.map(|start| {
            stack.iter().rfind(|it| it.function == start.function).cloned().unwrap_or(start)
        })
    })
}
