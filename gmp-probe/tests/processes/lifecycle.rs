//! A target that changes while it is watched.

use crate::puppet::{GMP_PROBE, Puppet, assert_saw_naps, build, run, sleeps, wrapped};
use anyhow::Result;
use serde_json::Value;
use std::{
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};
use xtask::{
    fixture::{Fixture, Mode},
    go::Version,
    harness::{Cgroup, Probe, Signal, exclusive, items, millis, problems},
};

const PAUSE: Duration = Duration::from_millis(500);
/// Above the host's noise, and far below `PAUSE`.
const THRESHOLD: [&str; 2] = ["--threshold", "40ms"];

/// The report of a capture that lasts from before `story` until the program's exit.
fn watch(story: impl FnOnce(&mut Puppet) -> Result<()>) -> Result<Value> {
    let _alone = exclusive()?;
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let probe = target.watch(&THRESHOLD)?;
    story(&mut target)?;
    target.leave()?;
    probe.report()
}

#[test]
fn an_exec_is_followed_through_a_shell_into_another_go_version() -> Result<()> {
    let next = Fixture::program("processes", "puppet").stripped().mode(Mode::Pie);
    let next = next.build(Version::minor(22))?;
    let report = watch(|target| {
        target.process.send_line(&format!("exec /usr/bin/env {}", next.display()))?;
        target.process.await_stdout("ready")?;
        target.order("naps 300")
    })?;
    assert_eq!(report["target"]["go_version"], format!("go{}", Version::minor(22)));
    assert_saw_naps(&report, 300);
    assert_eq!(problems(&report)?, [] as [&Value; 0]);
    Ok(())
}

#[test]
fn a_forked_child_runs_unharmed_and_is_not_counted() -> Result<()> {
    let report = watch(|target| {
        std::thread::sleep(PAUSE);
        (0..5).try_for_each(|_| target.order("fork"))
    })?;
    let threads = items(&report["threads"])?;
    assert_eq!(threads.iter().filter(|thread| thread["m_id"] == 0).count(), 1, "{threads:?}");
    // The children napped 100 times.
    assert!(sleeps(&report, "netpoll") < 50, "{threads:?}");
    Ok(())
}

#[test]
fn a_new_gomaxprocs_is_reported() -> Result<()> {
    let report = watch(|target| {
        let story = [
            "naps 20",
            "gomaxprocs 40",
            "naps 20",
            "gomaxprocs 1",
            "naps 20",
            "gomaxprocs 5",
            "naps 60",
        ];
        story.into_iter().try_for_each(|command| target.order(command))
    })?;
    assert_eq!(report["target"]["gomaxprocs"], 5);
    assert_saw_naps(&report, 120);
    assert_eq!(problems(&report)?, [] as [&Value; 0]);
    Ok(())
}

fn assert_pause_is_not_blamed_on_go(
    set_paused: impl Fn(&mut Puppet, bool) -> Result<()>,
) -> Result<()> {
    let report = watch(|target| {
        target.order("burn")?;
        target.process.send_line("naps 100")?;
        sleep(Duration::from_millis(100));
        set_paused(target, true)?;
        sleep(PAUSE);
        set_paused(target, false)?;
        target.process.await_stdout("done").map(drop)
    })?;
    assert!(sleeps(&report, "stopped") > 0, "{}", report["threads"]);
    assert_eq!(report["target"]["stopped"], false);
    let blames_go = |finding: &&Value| finding["culprit"]["function"].is_string();
    assert_eq!(problems(&report)?.into_iter().find(blames_go), None);
    Ok(())
}

#[test]
fn sigstop_is_not_blamed_on_go() -> Result<()> {
    assert_pause_is_not_blamed_on_go(|target, paused| {
        target.process.signal(if paused { Signal::STOP } else { Signal::CONT })
    })
}

#[test]
fn a_process_that_stays_stopped_is_not_called_healthy() -> Result<()> {
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    target.process.signal(Signal::STOP)?;
    sleep(PAUSE);
    let outcome = run(&mut target.probe(&["--duration", "300ms"]));
    target.process.signal(Signal::CONT)?;
    let text = outcome?.succeeded()?.stdout;
    assert!(text.contains("\nSTOPPED") && text.contains("SIGCONT"), "{text}");
    assert!(!text.contains("\nOK") && !text.contains("PROBLEM"), "{text}");
    Ok(())
}

#[test]
fn the_freezer_is_not_blamed_on_go() -> Result<()> {
    let freezer = Cgroup::new("freezer")?;
    assert_pause_is_not_blamed_on_go(|target, paused| {
        freezer.admit(target.pid)?;
        freezer.freeze(paused)
    })
}

#[test]
fn two_probes_at_once_see_the_same_and_the_first_to_leave_takes_only_its_own() -> Result<()> {
    let _alone = exclusive()?;
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let [brief, first, second] = [(); 3].map(|()| target.watch(&["--probes", "all"]));
    brief?.interrupt()?.succeeded()?;
    target.order("naps 200")?;
    target.leave()?;
    let reports = [first?.report()?, second?.report()?];
    for report in &reports {
        assert_saw_naps(report, 200);
        let probes = items(&report["capture"]["probes"])?;
        let stopm = probes.iter().find(|probe| probe["name"] == "runtime.stopm");
        assert!(stopm.is_some_and(|probe| probe["hits"].as_u64() > Some(0)), "{probes:?}");
    }
    assert_eq!(sleeps(&reports[0], "netpoll"), sleeps(&reports[1], "netpoll"));
    Ok(())
}

/// gmp-probe is stopped while its target dies and a busy one takes the pid.
#[test]
fn a_reused_pid_is_not_taken_for_the_target() -> Result<()> {
    let _alone = exclusive()?;
    let binary = build("puppet", Version::NEWEST)?;
    let init =
        Puppet::spawn(&mut wrapped("unshare --pid --fork --kill-child --mount-proc", &binary))?;
    let enter = format!("nsenter --pid --mount --target {}", init.pid);
    let start_as_pid_500 = || {
        let choose = ["-c", "echo 499 > /proc/sys/kernel/ns_last_pid"];
        run(wrapped(&enter, "sh").args(choose))?.succeeded()?;
        Puppet::spawn(&mut wrapped(&enter, &binary))
    };
    let first = start_as_pid_500()?;
    let options = ["--pid", "500", "--duration", "1h", "--format", "json"];
    let probe = Probe::spawn(wrapped(&enter, GMP_PROBE).args(options))?;
    let probe_pid = crate::puppet::innermost(probe.process.pid());
    let signal = |pid: u32, signal| {
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
    };

    signal(probe_pid, Signal::STOP)?;
    first.leave()?;
    let mut second = start_as_pid_500()?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", second.pid))?;
    second.order("naps 300")?;
    // nsenter stops itself when its child stops.
    signal(probe_pid, Signal::CONT)?;
    signal(probe.process.pid(), Signal::CONT)?;

    assert!(status.contains(&format!("NSpid:\t{}\t500\n", second.pid)), "{status}");
    let report = probe.finish()?.json()?;
    assert!(sleeps(&report, "netpoll") < 50, "{}", report["threads"]);
    assert!(millis(&report["capture"]["duration_ns"])? < 600.0, "{}", report["capture"]);
    Ok(())
}

/// The report, once each thread that it takes for alive has been found to exist.
fn report_on_living_threads(target: &Puppet, probe: Probe) -> Result<Value> {
    sleep(PAUSE);
    let report = probe.interrupt()?.succeeded()?.json()?;
    let alive = items(&report["threads"])?.iter().filter(|thread| thread["exited"] == false);
    let exists = |tid: &&Value| Path::new(&format!("/proc/{}/task/{tid}", target.pid)).exists();
    let (living, ghosts): (Vec<_>, Vec<_>) = alive.map(|thread| &thread["tid"]).partition(exists);
    assert!(living.len() >= 3 && ghosts.is_empty(), "living: {living:?}; gone: {ghosts:?}");
    Ok(report)
}

#[test]
fn no_thread_outlives_its_exit_at_the_lowest_levels() -> Result<()> {
    let _alone = exclusive()?;
    for level in ["summed", "sampled"] {
        let mut target = Puppet::start("puppet", Version::NEWEST)?;
        let probe = target.watch(&["--probes", level])?;
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(3) {
            target.order("mayflies 1000")?;
        }
        report_on_living_threads(&target, probe)?;
    }
    Ok(())
}

#[test]
fn no_thread_outlives_an_exit_that_was_lost() -> Result<()> {
    let _alone = exclusive()?;
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let mut probe = target.watch(&["--probes", "all"])?;
    probe.process.signal(Signal::STOP)?;
    target.order("mayflies 20000")?;
    probe.process.signal(Signal::CONT)?;
    sleep(PAUSE);
    // A loss is reported with the next record.
    target.order("naps 1")?;
    let report = report_on_living_threads(&target, probe)?;
    assert!(report["capture"]["lost_events"].as_u64() > Some(0), "{}", report["capture"]);
    Ok(())
}
