//! What `gmp-probe dump` reports. These types are its JSON schema.

mod dumper;
mod goroutines;
mod growth;
mod holds;
mod stuck;
mod waits;

pub use dumper::Dumper;
pub use goroutines::{CreationSite, Goroutines, Group};
pub use growth::growing_groups;

use crate::{
    event::{Architecture, Container, CpuLimit, Frame, Stack},
    model::Kind,
    report::{ChainLink, Culprit, Finding, FindingKey, Severity},
    target::{
        Symboliser, Target,
        process::CpuQuota,
        snapshot::{MachineFlags, Processor, Scheduler, ThreadSnapshot},
    },
};
use gmp_probe_common::{
    ids::{GoId, MId, PId, Pid, Tid},
    kinds::{Role, SleepReason},
    time::Nanos,
};
use serde::{Serialize, Serializer};
use std::sync::Arc;

const SCHEMA: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Dump {
    pub schema: u32,
    pub target: Subject,
    /// Problems first.
    #[serde(serialize_with = "in_brief")]
    pub findings: Vec<Finding>,
    pub sched: Scheduler,
    pub procs: Vec<DumpedProc>,
    pub threads: Vec<DumpedThread>,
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

/// A dump's JSON has one sentence of evidence and of advice, and no figures.
fn in_brief<S: Serializer>(findings: &[Finding], out: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Brief<'a> {
        key: &'a FindingKey,
        kind: Kind,
        severity: Severity,
        summary: &'a str,
        evidence: String,
        culprit: Option<&'a Arc<Frame>>,
        stack: &'a [Arc<Frame>],
        chain: &'a [ChainLink],
        advice: String,
    }
    out.collect_seq(findings.iter().map(|it| Brief {
        key: &it.key,
        kind: it.kind,
        severity: it.severity,
        summary: &it.summary,
        evidence: it.evidence.join("; "),
        culprit: it.culprit.as_ref().and_then(Culprit::frame),
        stack: &it.stack,
        chain: &it.chain,
        advice: it.advice.join(" "),
    }))
}

#[derive(Debug, Serialize)]
pub struct DumpedProc {
    #[serde(flatten)]
    pub processor: Processor,
    pub m_id: Option<MId>,
}

#[derive(Debug, Serialize)]
pub struct DumpedThread {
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
        self.findings.iter().any(Finding::is_problem)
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

impl DumpedThread {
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

/// The frame to blame. A stack that is missing or cut short ends in the goroutine's own function.
fn culprit(stack: &[Arc<Frame>], start: Option<Arc<Frame>>) -> Option<Arc<Frame>> {
    let start = start.filter(|start| stack.iter().all(|frame| frame.function != start.function));
    Some(Stack::new(stack.iter().cloned().chain(start).collect())?.culprit().clone())
}
