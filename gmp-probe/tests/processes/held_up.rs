//! Whatever holds gmp-probe up, the probes are governed or off.

use crate::{no_harm::patched_bytes, puppet::Puppet};
use anyhow::{Result, ensure};
use procfs::process::ProcState;
use serde_json::Value;
use std::{
    fs,
    io::{self, PipeReader, Read, Write},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};
use xtask::{
    go::Version,
    harness::{Process, Signal, exclusive, items, millis},
};

fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(15);
    while !holds()? {
        ensure!(Instant::now() < deadline, "it never came about that {what}");
        sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn links(pid: u32) -> Result<usize> {
    let infos = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
    let infos = infos.map(|it| fs::read_to_string(it.path()).unwrap_or_default());
    Ok(infos.filter(|info| info.contains("link_id:")).count())
}

/// Runs gmp-probe into a pipe that is full from the start.
fn with_paused_reader(target: &Puppet, arguments: &[&str]) -> Result<(Process, PipeReader)> {
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(&vec![b'\n'; rustix::pipe::fcntl_getpipe_size(&writer)?])?;
    let mut probe = Process::spawn_writing_to(&mut target.probe(arguments), Stdio::from(writer))?;
    probe.await_stderr("Watching")?;
    assert!(links(probe.pid())? > 0);
    Ok((probe, reader))
}

#[test]
fn a_paused_reader_neither_prolongs_the_capture_nor_loses_any_of_it() -> Result<()> {
    let _alone = exclusive()?;
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let (probe, mut reader) = with_paused_reader(&target, &["--events", "-f", "json", "-d", "2"])?;
    target.order("naps 500")?;
    wait_until("the probes came off", || Ok(links(probe.pid())? + patched_bytes(&target)? == 0))?;

    let mut stream = String::new();
    reader.read_to_string(&mut stream)?;
    probe.finish()?.succeeded()?;
    let capture = &serde_json::from_str::<Value>(stream.lines().last().unwrap())?["capture"];
    assert_eq!(capture["coverage"]["seen_ns"], capture["duration_ns"]);
    assert!(millis(&capture["duration_ns"])? < 2500.0, "{capture}");
    assert!(stream.matches(r#""event":"wake""#).count() >= 500);
    Ok(())
}

#[test]
fn sigterm_ends_it_although_nobody_reads() -> Result<()> {
    let target = Puppet::start("puppet", Version::NEWEST)?;
    let (mut probe, _reader) = with_paused_reader(&target, &["--events", "-d", "1h"])?;
    probe.signal(Signal::TERM)?;
    assert_eq!(probe.finish()?.status.signal(), Some(libc::SIGTERM));
    Ok(())
}

#[test]
fn a_blocked_collector_loses_its_probes_until_it_runs_again() -> Result<()> {
    let target = Puppet::start("puppet", Version::NEWEST)?;
    let (probe, mut reader) = with_paused_reader(&target, &["top", "--probes", "all"])?;
    wait_until("the probes came off", || Ok(links(probe.pid())? + patched_bytes(&target)? == 0))?;
    reader.read_exact(&mut [0; 1 << 14])?;
    wait_until("they came back", || Ok(patched_bytes(&target)? > 0))
}

#[test]
fn ctrl_z_takes_the_probes_off_and_that_time_gets_no_all_clear() -> Result<()> {
    let _alone = exclusive()?;
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let mut probe = target.watch(&["--probes", "all"])?;
    let pid = probe.process.pid();
    probe.process.signal(Signal::TSTP)?;
    let state = || procfs::process::Process::new(pid as i32)?.stat()?.state();
    wait_until("it stopped", || Ok(state()? == ProcState::Stopped))?;
    assert_eq!((links(pid)?, patched_bytes(&target)?), (0, 0));
    sleep(Duration::from_secs(1));

    probe.process.signal(Signal::CONT)?;
    wait_until("the probes came back", || Ok(patched_bytes(&target)? > 0))?;
    target.order("naps 300")?;
    let report = probe.interrupt()?.succeeded()?.json()?;
    crate::puppet::assert_saw_naps(&report, 250);
    assert_eq!(report["verdict"], "unsure", "{}", report["findings"]);
    assert!(millis(&report["capture"]["coverage"]["unseen_ns"]["detached"])? >= 1000.0);
    assert!(items(&report["ruled_out"])?.is_empty());
    Ok(())
}
