//! A target in namespaces of every kind, seen from the host, from a sidecar and from inside.

use crate::puppet::{GMP_PROBE, Puppet, assert_saw_naps, build, json, run, wrapped};
use anyhow::Result;
use gmp_probe::target::process::{CpuQuota, Process};
use gmp_probe_common::ids::Pid;
use serde_json::Value;
use std::{path::Path, process::Command, thread::sleep, time::Duration};
use xtask::{
    go::Version,
    harness::{Cgroup, Probe, exclusive, items, problems, stripped_incident},
};

const NAMESPACES: &str =
    "unshare --pid --fork --kill-child --mount-proc --cgroup --time --monotonic 86400";

/// Runs `binary` as pid 1, from a path that only its mount namespace has, and deleted at that.
fn containerised(cgroup: &Cgroup, binary: &Path, arguments: &str) -> Result<Puppet> {
    let (binary, remount) = (binary.display(), Cgroup::remount());
    let inside = format!(
        "{remount} && mount -t tmpfs none /mnt && cp {binary} /mnt/app && \
         exec unshare --user --map-root-user /mnt/app {arguments}"
    );
    let outside = format!("{} && exec {NAMESPACES} sh -c \"$0\"", cgroup.entry());
    let puppet = Puppet::spawn(Command::new("sh").args(["-c", &outside, &inside]))?;
    std::fs::remove_file(format!("/proc/{}/root/mnt/app", puppet.pid))?;
    Ok(puppet)
}

#[derive(Clone, Copy, Debug)]
enum Viewpoint {
    Host,
    /// The host's pids and cgroup mount, from a cgroup namespace of its own.
    DaemonSet,
    /// The target's pids, and only its own cgroup.
    Sidecar,
    /// All but the user namespace, from which no BPF can be loaded.
    Inside,
}

impl Viewpoint {
    const ALL: [Self; 4] = [Self::Host, Self::DaemonSet, Self::Sidecar, Self::Inside];

    fn probe(self, target: &Puppet, own: &Cgroup, arguments: &[&str]) -> Command {
        let host_pid = target.pid;
        let (wrapper, set_up, pid) = match self {
            Self::Host => (String::new(), "true".into(), host_pid),
            Self::DaemonSet => ("unshare --cgroup".into(), "true".into(), host_pid),
            Self::Sidecar => {
                let wrapper =
                    format!("nsenter --pid --target {host_pid} unshare --mount-proc --cgroup");
                (wrapper, Cgroup::remount(), 1)
            }
            Self::Inside => (
                format!("nsenter --pid --mount --cgroup --time --target {host_pid}"),
                "true".into(),
                1,
            ),
        };
        let outside = format!("{} && exec {wrapper} sh -c \"$0\" sh \"$@\"", own.entry());
        let mut command = Command::new("sh");
        command.args(["-c", &outside, &format!("{set_up} && exec \"$@\""), GMP_PROBE]);
        command.args(arguments).args(["--pid", &pid.to_string()]);
        command
    }

    fn tid_of_m0(self, target: &Puppet) -> u32 {
        if matches!(self, Self::Host | Self::DaemonSet) { target.pid } else { 1 }
    }
}

fn m0(report: &Value) -> &Value {
    items(&report["threads"]).unwrap().iter().find(|thread| thread["m_id"] == 0).unwrap()
}

#[test]
fn a_dump_has_the_viewers_tids_the_limit_and_true_waits() -> Result<()> {
    let pod = Cgroup::new("cpu")?;
    let (app, debugger) = (pod.child("app")?, pod.child("debugger")?);
    app.limit(150)?;
    let mut target = containerised(&app, &build("parked", Version::NEWEST)?, "")?;
    ["gc", "goroutines 9", "gc", "gc"].into_iter().try_for_each(|command| target.order(command))?;
    for viewpoint in Viewpoint::ALL {
        let dump = json(&mut viewpoint.probe(&target, &debugger, &["dump"]))?;
        assert_eq!(m0(&dump)["tid"], viewpoint.tid_of_m0(&target), "{viewpoint:?}");
        assert_eq!(dump["target"]["cpu_limit"]["quota_ns"], 150_000_000, "{viewpoint:?}");
        let waited = dump["goroutines"]["groups"][0]["longest_wait_ns"].as_u64();
        assert!((1..60_000_000_000).contains(&waited.unwrap_or(0)), "{viewpoint:?}: {waited:?}");
    }
    Ok(())
}

#[test]
fn the_headline_incident_is_diagnosed_from_every_viewpoint() -> Result<()> {
    let _alone = exclusive()?;
    let pod = Cgroup::new("cpu")?;
    let (app, debugger) = (pod.child("app")?, pod.child("debugger")?);
    let target = containerised(&app, &stripped_incident("cgo_p_held", Version::NEWEST)?, "100")?;
    for viewpoint in Viewpoint::ALL {
        let report = json(&mut viewpoint.probe(&target, &debugger, &["--duration", "1.5"]))?;
        let finding = &report["findings"][0];
        assert_eq!(finding["kind"], "p_held_in_cgo", "{viewpoint:?}: {finding}");
        assert_eq!(finding["culprit"]["function"], "main.holdPInCgo", "{viewpoint:?}");
        assert_eq!(m0(&report)["tid"], viewpoint.tid_of_m0(&target), "{viewpoint:?}");
    }
    Ok(())
}

/// A deadline that was not converted would be a day late, or never due.
#[test]
fn timers_in_a_time_namespace_are_not_overdue() -> Result<()> {
    let _alone = exclusive()?;
    let behind = "unshare --time --fork --kill-child --monotonic=-5";
    let mut target = Puppet::spawn(&mut wrapped(behind, build("puppet", Version::NEWEST)?))?;
    let options = ["--threshold", "50ms", "--format", "json"];
    let ahead = "unshare --time --monotonic 86400 --fork --kill-child";
    let probe = Probe::spawn(
        wrapped(ahead, GMP_PROBE).args(options).args(["--pid", &target.pid.to_string()]),
    )?;
    target.order("naps 300")?;
    target.leave()?;
    let report = probe.report()?;
    assert_saw_naps(&report, 300);
    assert_eq!(problems(&report)?, [] as [&Value; 0]);
    assert!(
        report["capture"]["duration_ns"].as_u64() < Some(5_000_000_000),
        "{}",
        report["capture"]
    );
    Ok(())
}

#[test]
fn a_proc_of_another_pid_namespace_is_refused() -> Result<()> {
    let outcome = run(wrapped("unshare --pid --fork", GMP_PROBE).args(["dump", "--pid", "1"]))?;
    outcome.assert_refusal(&["pid 1", "mount -t proc"]);
    Ok(())
}

#[test]
fn the_quota_follows_a_move_and_a_new_limit() -> Result<()> {
    let _alone = exclusive()?;
    let pod = Cgroup::new("cpu")?;
    let app = pod.child("app")?;
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let process = Process::open(Pid(target.pid))?;
    let mut quota = CpuQuota::open(&process);

    pod.limit(20)?;
    app.admit(target.pid)?;
    assert!(quota.refresh(&process) && !quota.refresh(&process));
    assert_eq!(quota.limit().map(ToString::to_string).as_deref(), Some("0.2 CPUs"));
    target.order("burn")?;
    sleep(Duration::from_millis(600));
    let under_parent = quota.read();
    assert!(
        (2..=under_parent.periods).contains(&under_parent.throttled_periods),
        "{under_parent:?}"
    );

    app.limit(10)?;
    assert!(quota.refresh(&process));
    assert!(quota.limit().is_some_and(|limit| limit.cgroup.ends_with("/app")), "{quota:?}");
    sleep(Duration::from_millis(400));
    let under_both = quota.read();
    assert!(under_both.throttled_time > under_parent.throttled_time, "{under_both:?}");
    Ok(())
}
