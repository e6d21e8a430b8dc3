//! Checks whether this host, and a process on it, can be traced.

use crate::{
    capture::{Collector, Options, UPROBE_NEEDS, bpf::kernel},
    event::{Ending, Event, What},
    target::{
        Target,
        process::{CpuQuota, Process},
        snapshot::Snapshot,
    },
};
use anyhow::Result;
use gmp_probe_common::time::Nanos;
use rustix::thread::{CapabilitySet, capabilities};
use serde::Serialize;
use std::{fs, path::Path};

/// Each need, and the capabilities of which any one meets it.
const NEEDS: [(&str, CapabilitySet); 4] = [
    ("CAP_BPF", CapabilitySet::BPF.union(CapabilitySet::SYS_ADMIN)),
    ("CAP_PERFMON", CapabilitySet::PERFMON.union(CapabilitySet::SYS_ADMIN)),
    ("CAP_SYS_PTRACE", CapabilitySet::SYS_PTRACE),
    ("CAP_DAC_READ_SEARCH", CapabilitySet::DAC_READ_SEARCH.union(CapabilitySet::DAC_OVERRIDE)),
];
/// The kernel gives the initial user namespace a fixed inode number.
const HOST_USER_NAMESPACE: &str = "user:[4026531837]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Tracing works, with less detail.
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub found: String,
    pub fix: Option<String>,
}

impl Check {
    fn ok(name: &'static str, found: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, found: found.into(), fix: None }
    }

    fn failed(name: &'static str, found: impl Into<String>, fix: &str) -> Self {
        Self { status: Status::Failed, fix: Some(fix.into()), ..Self::ok(name, found) }
    }

    fn warning(name: &'static str, found: impl Into<String>, fix: &str) -> Self {
        Self { status: Status::Warning, ..Self::failed(name, found, fix) }
    }

    /// gmp-probe's errors carry their own remedies.
    fn of(name: &'static str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(found) => Self::ok(name, found),
            Err(error) => Self { status: Status::Failed, ..Self::ok(name, format!("{error:#}")) },
        }
    }
}

/// Really loads and attaches the probes, so it needs a tokio runtime.
pub fn examine(options: Options, process: Option<Result<Process>>) -> Vec<Check> {
    let mut checks = vec![privileges(), release(), btf(), lockdown()];
    checks.push(Check::ok("tracefs", "not needed, whether mounted or not"));
    checks.extend(ptrace_scope());

    let has_failed = checks.iter().any(|check| check.status == Status::Failed);
    let mut collector =
        (!has_failed).then(|| Collector::start(options)).transpose().unwrap_or_else(|error| {
            checks.push(Check::of("probes", Err(error)));
            None
        });
    if let Some(collector) = &mut collector {
        checks.extend([Check::ok("probes", "loaded and attached"), timers(collector)]);
    }

    match process.map(|process| readable(process?)) {
        None => {}
        Some(Err(error)) => checks.push(Check::of("target", Err(error))),
        Some(Ok(target)) => {
            checks.extend([go_version(&target), cpu_limit(target.process())]);
            checks.extend(collector.map(|collector| attachment(collector, target)));
        }
    }
    checks
}

fn privileges() -> Check {
    const NAME: &str = "privileges";
    if fs::read_link("/proc/self/ns/user").is_ok_and(|it| it != Path::new(HOST_USER_NAMESPACE)) {
        let fix =
            "Run gmp-probe on the host, or in a container that has the host's user namespace.";
        return Check::failed(NAME, "in a user namespace, from which BPF cannot be loaded", fix);
    }
    let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    let missing = NEEDS.iter().filter(|(_, sufficient)| !held.intersects(*sufficient));
    let missing: Vec<_> = missing.map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Check::ok(NAME, NEEDS.map(|(name, _)| name).join(", "));
    }
    let flags = missing.iter().map(|name| name.replace("CAP_", " --cap-add "));
    let fix = format!(
        "Run gmp-probe with sudo, or start its container with{}.",
        flags.collect::<String>()
    );
    Check::failed(NAME, format!("lacks {}", missing.join(", ")), &fix)
}

fn release() -> Check {
    Check::of("kernel", kernel::check().map(|()| format!("Linux {}", kernel::release())))
}

/// Only a threshold below the kernel's own tick needs them.
fn timers(collector: &mut Collector) -> Check {
    const NAME: &str = "timers";
    match collector.try_timers() {
        Ok(()) => Check::ok(NAME, "any --threshold from 1ms on can be used"),
        Err(error) => Check { status: Status::Warning, ..Check::of(NAME, Err(error)) },
    }
}

fn btf() -> Check {
    let layout = kernel::read_btf().and_then(|btf| kernel::layout(&btf, Nanos::ZERO));
    Check::of("BTF", layout.map(|_| format!("{} has all the types needed", kernel::BTF_PATH)))
}

fn lockdown() -> Check {
    const NAME: &str = "lockdown";
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    match modes.split(['[', ']']).nth(1) {
        Some("confidentiality") => Check::failed(
            NAME,
            "confidentiality, which forbids BPF to read kernel memory",
            "Boot with lockdown=integrity. `gmp-probe dump` works meanwhile.",
        ),
        Some(mode) => Check::ok(NAME, mode),
        None => Check::ok(NAME, "none reported"),
    }
}

/// Only the strictest setting binds a holder of CAP_SYS_PTRACE.
fn ptrace_scope() -> Option<Check> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?;
    let found = "kernel.yama.ptrace_scope is 3, so no process may read another's memory";
    (scope.trim() == "3").then(|| Check::failed("Yama", found, "Set it to 2 or less, and reboot."))
}

fn readable(process: Process) -> Result<Target> {
    let target = Target::open(process)?;
    Snapshot::take(&target)?;
    Ok(target)
}

fn go_version(target: &Target) -> Check {
    let (process, version) = (target.process(), target.go_version());
    let found = format!(
        "{} (pid {}), {version}; its layout agrees with its memory",
        process.name(),
        process.pid()
    );
    if version.is_tested() {
        Check::ok("target", found)
    } else {
        Check::warning("target", found, "That Go release is untested: prefer a newer gmp-probe.")
    }
}

fn cpu_limit(process: &Process) -> Check {
    const NAME: &str = "CPU limit";
    let quota = CpuQuota::open(process);
    match quota.limit() {
        Some(limit) => Check::ok(NAME, format!("{limit}, on {}", limit.cgroup)),
        None if quota.is_visible() => Check::ok(NAME, "none"),
        None => Check::warning(
            NAME,
            "unknown: no mount shows the target's cgroup, so throttling cannot be told apart",
            "Mount the host's /sys/fs/cgroup in gmp-probe's container.",
        ),
    }
}

/// Watches the target for an instant, to see which hooks attach.
fn attachment(mut collector: Collector, target: Target) -> Check {
    const NAME: &str = "hooks";
    let pid = target.process().pid();
    let mut missing: Vec<_> = crate::capture::usual_hooks().collect();
    let mut sink = |_, event: Event| {
        if let What::Meter(meter) = event.what {
            missing.retain(|hook| meter.hits.iter().all(|(attached, _)| attached != hook));
        }
    };
    let watched = collector.watch(target, &mut sink);
    if let Err(error) = watched.and_then(|()| collector.release(pid, Ending::TimeUp, &mut sink)) {
        return Check::of(NAME, Err(error));
    }
    if missing.is_empty() {
        return Check::ok(NAME, "all attach to the target, the uprobes included");
    }
    let names: Vec<_> = missing.iter().map(|hook| hook.name()).collect();
    Check::warning(
        NAME,
        format!("{} cannot attach; verdicts stand, with fewer steps", names.join(", ")),
        UPROBE_NEEDS,
    )
}
