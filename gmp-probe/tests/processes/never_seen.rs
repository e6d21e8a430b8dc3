//! No all-clear, and no status 0, for what was not watched.

use crate::puppet::{GMP_PROBE, Puppet, json, run};
use anyhow::Result;
use std::{fs, process::Command, thread::sleep, time::Duration};
use xtask::{
    go::{Toolchain, Version},
    harness::{Process, Signal, exclusive, millis, stripped_incident},
    matrix::Build,
};

#[test]
fn go_run_is_refused_however_it_is_reached() -> Result<()> {
    let (go, scratch) =
        (Toolchain::get(Version::NEWEST)?.root.join("bin/go"), tempfile::tempdir()?);
    let direct = run(Command::new(GMP_PROBE).args(["--check", "--"]).arg(&go).args(["run", "."]))?;
    direct.assert_refusal(&["`go run`", "go build"]);

    // The go command waits for ever to read this source.
    let source = scratch.path().join("main.go");
    run(Command::new("mkfifo").arg(&source))?.succeeded()?;
    let running = Process::spawn(Command::new(&go).arg("run").arg(&source))?;
    run(Command::new(GMP_PROBE).args(["--pid", &running.pid().to_string()]))?
        .assert_refusal(&["`go run`"]);
    Ok(())
}

#[test]
fn a_target_that_dies_during_the_attach_is_never_ok() -> Result<()> {
    let _alone = exclusive()?;
    let mut statuses = Vec::new();
    for millis in [5, 20, 40, 60, 90, 120, 160, 200] {
        let mut target = Puppet::start("puppet", Version::NEWEST)?;
        let probe = Process::spawn(&mut target.probe(&[]))?;
        sleep(Duration::from_millis(millis));
        target.process.signal(Signal::KILL)?;
        let outcome = probe.finish()?;
        assert!(
            !outcome.stdout.contains("OK") && !outcome.stdout.contains("GOMAXPROCS 0"),
            "{}",
            outcome.stdout
        );
        statuses.push(outcome.status.code());
    }
    assert_eq!(statuses, [Some(1); 8]);
    Ok(())
}

#[test]
fn the_time_after_an_exec_of_another_kind_of_program_is_not_claimed() -> Result<()> {
    let mut target = Puppet::start("puppet", Version::NEWEST)?;
    let probe = target.watch(&["--check"])?;
    target.order("naps 100")?;
    target.process.send_line("exec /usr/bin/sleep 1")?;
    let outcome = probe.finish()?;
    let report = outcome.json()?;
    assert_eq!((outcome.status.code(), report["verdict"].as_str()), (Some(1), Some("unsure")));
    assert!(
        millis(&report["capture"]["coverage"]["unseen_ns"]["not_go"])? > 900.0,
        "{}",
        report["capture"]
    );
    Ok(())
}

#[test]
fn a_launched_program_that_fails_gives_status_1() -> Result<()> {
    // It is healthy, and fails when it cannot print its figures.
    let program = stripped_incident("ok_long_cgo", Version::NEWEST)?;
    let scratch = tempfile::tempdir()?;
    let mut command = Command::new(GMP_PROBE);
    command.args(["-f", "json", "-o", "report", "--", "sh", "-c", r#"exec "$0" 0.5 >/dev/full"#]);
    let outcome = run(command.arg(program).current_dir(&scratch))?;
    assert!(fs::read_to_string(scratch.path().join("report"))?.contains("verdict"));
    assert!(outcome.stderr.contains("the program failed"), "{}", outcome.stderr);
    assert_eq!(outcome.status.code(), Some(1));
    Ok(())
}

#[test]
fn a_second_go_runtime_is_named_and_a_plugin_is_none() -> Result<()> {
    let (program, scratch) = (Build::CShared.stripped(Version::NEWEST)?, tempfile::tempdir()?);
    let second = scratch.path().join("libsecond.so");
    fs::copy(program.go_file(), &second)?;
    let mut two = Process::spawn(program.command().env("LD_PRELOAD", &second))?;
    two.await_stderr("ready")?;
    for (target, is_named) in
        [(two, true), (Build::Plugin.stripped(Version::NEWEST)?.start()?, false)]
    {
        let report =
            json(Command::new(GMP_PROBE).args(["-d", "300ms", "-p", &target.pid().to_string()]))?;
        assert_eq!(report["remarks"].to_string().contains("Another Go runtime"), is_named);
        assert!(!is_named || report["verdict"] != "ok");
    }
    Ok(())
}
