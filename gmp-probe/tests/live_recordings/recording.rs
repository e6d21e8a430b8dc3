//! `--record` and `--until` on real programs.

use crate::{GMP_PROBE, Scratch, released};
use anyhow::Result;
use std::{fs, os::unix::fs::MetadataExt, process::Command, thread::sleep, time::Duration};
use xtask::harness::{Fixture, Outcome, Probe, Signal, exclusive, millis, run};

fn watch(scratch: &Scratch, target: &Fixture, options: &str) -> Result<Probe> {
    Probe::spawn(&mut scratch.command(&format!("--pid {} {options}", target.pid())))
}

#[test]
fn a_replay_equals_the_live_run_in_every_format() -> Result<()> {
    let _alone = exclusive()?;
    let (sick, scratch) = (Fixture::lasting("cgo_p_held", &[])?, Scratch::new()?);
    for (n, form) in ["text", "json --events", "html", "perfetto", "pprof"].iter().enumerate() {
        let options = format!("-d 1.1 -t 4ms --record {n}.gmp -o live -f {form}");
        watch(&scratch, &sick, &options)?.finish()?.succeeded()?;
        scratch.run(&format!("report {n}.gmp -o replayed -f {form}"))?.succeeded()?;
        let live = fs::read(scratch.join("live"))?;
        assert!(live.len() > 500 && live == fs::read(scratch.join("replayed"))?, "{form} differs");
    }
    Ok(())
}

#[test]
fn a_recording_is_the_callers_alone_and_survives_a_kill() -> Result<()> {
    let _alone = exclusive()?;
    let (sick, scratch) = (Fixture::lasting("cgo_p_held", &[])?, Scratch::new()?);
    let mut command = scratch.command(&format!("--pid {} --record a.gmp", sick.pid()));
    let mut probe = Probe::spawn(command.envs([("SUDO_UID", "1234"), ("SUDO_GID", "567")]))?;
    sleep(Duration::from_millis(2500));
    probe.process.signal(Signal::KILL)?;
    probe.finish()?;

    let file = fs::metadata(scratch.join("a.gmp"))?;
    assert_eq!((file.mode() & 0o777, file.uid(), file.gid()), (0o600, 1234, 567));
    let outcome = scratch.run("report a.gmp -f json")?.succeeded()?;
    assert!(outcome.stderr.contains("cut short"), "{}", outcome.stderr);
    assert!(millis(&outcome.json()?["capture"]["duration_ns"])? >= 1500.0);
    assert_eq!(outcome.json()?["findings"][0]["kind"], "p_held_in_cgo");
    Ok(())
}

#[test]
fn a_full_disk_costs_the_recording_but_not_the_report() -> Result<()> {
    let _alone = exclusive()?;
    let (sick, scratch) = (Fixture::lasting("cgo_p_held", &[])?, Scratch::new()?);
    let on_tiny_disk =
        r#"mount -t tmpfs -o size=4k none "$0" && exec "$1" -p "$2" -d 3 -r "$0/a.gmp""#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", on_tiny_disk]).arg(&*scratch).arg(GMP_PROBE);
    let Outcome { status, stdout, stderr } = run(command.arg(sick.pid().to_string()))?;
    assert!(stdout.contains("main.holdPInCgo"), "{stdout}{stderr}");
    assert!(stderr.contains("a.gmp is cut short") && stderr.contains("No space"), "{stderr}");
    assert_eq!(status.code(), Some(1));
    Ok(())
}

#[test]
fn a_closed_pipe_costs_neither_the_recording_nor_the_status() -> Result<()> {
    let _alone = exclusive()?;
    let (sick, scratch) = (Fixture::lasting("cgo_p_held", &[])?, Scratch::new()?);
    let pipeline =
        r#"set -o pipefail; "$0" -p "$1" -d 2 --check --events --record a.gmp | head -n 1"#;
    let mut command = Command::new("bash");
    command.args(["-c", pipeline, GMP_PROBE, &sick.pid().to_string()]).current_dir(&*scratch);
    assert_eq!(run(&mut command)?.status.code(), Some(3));
    let replay = scratch.run("report a.gmp -f json")?.succeeded()?;
    assert_eq!(replay.stderr, "");
    assert_eq!(replay.json()?["capture"]["ending"], "time_up");
    assert!(millis(&replay.json()?["capture"]["duration_ns"])? > 1900.0);
    Ok(())
}

#[test]
fn a_full_disk_leaves_the_old_report_as_it_was() -> Result<()> {
    let scratch = Scratch::new()?;
    let on_tiny_disk = r#"mount -t tmpfs -o size=8k none "$0" && echo old > "$0/a.html"
        "$1" report "$2" -o "$0/a.html"; echo "status $?"; ls -A "$0"; cat "$0/a.html""#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", on_tiny_disk]).arg(&*scratch).arg(GMP_PROBE);
    let Outcome { stdout, stderr, .. } = run(command.arg(released("v1-real")))?;
    assert!(stdout.contains("main.holdPInCgo") && stderr.contains("No space"), "{stdout}{stderr}");
    assert!(stdout.ends_with("status 1\na.html\nold\n"), "{stdout}");
    Ok(())
}

#[test]
fn until_keeps_the_seconds_around_the_stall() -> Result<()> {
    let _alone = exclusive()?;
    let mut sick = Fixture::lasting("held_in_syscall", &["-gate", "-raw", "-hold", "300ms"])?;
    let scratch = Scratch::new()?;
    let probe = watch(&scratch, &sick, "--until 200ms --record a.gmp -f json")?;
    sleep(Duration::from_secs(7));
    sick.release()?;
    let live = probe.finish()?.succeeded()?;

    let report = live.json()?;
    assert_eq!(report["capture"]["ending"], "triggered");
    assert_eq!(report["findings"][0]["culprit"]["function"], "main.blockInRawSyscall");
    let length = millis(&report["capture"]["duration_ns"])?;
    assert!((7000.0..8500.0).contains(&length), "5 s before and 2 s after took {length} ms");
    assert_eq!(scratch.run("report a.gmp -f json")?.succeeded()?.stdout, live.stdout);
    Ok(())
}

#[test]
fn a_stall_that_never_ends_triggers_it_too() -> Result<()> {
    let _alone = exclusive()?;
    let mut hung = Fixture::lasting("held_in_syscall", &["-gate", "-raw", "-hold", "1h"])?;
    let probe = watch(&Scratch::new()?, &hung, "--until 500ms -f json")?;
    hung.release()?;
    let report = probe.report()?;
    assert_eq!(report["capture"]["ending"], "triggered");
    assert_eq!(report["findings"][0]["kind"], "p_held_in_raw_syscall");
    assert_eq!(report["findings"][0]["worst"]["ongoing"], true);
    Ok(())
}

#[test]
fn shorter_stalls_do_not_trigger_it() -> Result<()> {
    let _alone = exclusive()?;
    let sick = Fixture::lasting("cgo_p_held", &[])?;
    let outcome =
        watch(&Scratch::new()?, &sick, "--until 1s -d 1.5 -f json")?.finish()?.succeeded()?;
    assert_eq!(outcome.json()?["capture"]["ending"], "time_up");
    assert!(outcome.stderr.contains("no stall was long enough"), "{}", outcome.stderr);
    Ok(())
}
