//! The ways to start, end and read a capture.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Command,
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;
use xtask::{
    go::Version,
    harness::{
        Fixture, Outcome, Probe, Process, Signal, exclusive, items, millis, stripped_incident,
    },
};

const GMP_PROBE: &str = env!("CARGO_BIN_EXE_gmp-probe");

fn watch(fixture: &Fixture, options: &[&str]) -> Result<Probe> {
    Probe::attach(Path::new(GMP_PROBE), fixture.pid(), options)
}

fn run(arguments: &[&str]) -> Result<Outcome> {
    xtask::harness::run(Command::new(GMP_PROBE).args(arguments))
}

#[test]
fn check_fails_on_a_problem_and_the_verdict_comes_first() -> Result<()> {
    let _alone = exclusive()?;
    let sick = Fixture::lasting("cgo_p_held", &[])?;
    let Outcome { status, stdout, stderr } =
        watch(&sick, &["--check", "--duration", "1.5"])?.finish()?;
    assert_eq!(status.code(), Some(3), "{stdout}{stderr}");
    let first_screen: String = stdout.split_inclusive('\n').take(24).collect();
    for wanted in [&format!("pid {}", sick.pid()), "PROBLEM", "main.holdPInCgo", "cgo_p_held.go:"] {
        assert!(first_screen.contains(wanted), "no {wanted} in:\n{first_screen}");
    }
    // When two timers fire together, the second goroutine waits a little longer than the victim.
    let waiters = ["main.victimHandler", "main.lightTraffic"];
    assert!(waiters.iter().any(|waiter| first_screen.contains(waiter)), "{first_screen}");
    assert!(!stdout.contains('\x1b') && !stderr.contains('\x1b'), "escape codes in a pipe");
    assert_eq!(stderr.lines().filter(|line| line.starts_with("Watching")).count(), 1, "{stderr}");
    Ok(())
}

#[test]
fn check_passes_a_healthy_program_and_says_what_was_ruled_out() -> Result<()> {
    let _alone = exclusive()?;
    let healthy = Fixture::lasting("ok_long_cgo", &[])?;
    let text = watch(&healthy, &["--check", "--duration", "1s"])?
        .finish()?
        .succeeded()?
        .stdout
        .to_lowercase();
    assert!(text.contains("no scheduler problem") && text.contains("ruled out"), "{text}");
    Ok(())
}

#[test]
fn a_higher_threshold_hides_shorter_stalls() -> Result<()> {
    let _alone = exclusive()?;
    let sick = Fixture::lasting("cgo_p_held", &[])?;
    let report =
        watch(&sick, &["--threshold", "100ms", "--duration", "1000ms", "--format", "json"])?
            .report()?;
    assert!(items(&report["findings"])?.is_empty(), "{}", report["findings"]);
    let length = millis(&report["capture"]["duration_ns"])?;
    assert!((990.0..1500.0).contains(&length), "watched for {length} ms");
    Ok(())
}

#[test]
fn events_stream_as_they_happen_and_ctrl_c_leaves_the_target_running() -> Result<()> {
    let _alone = exclusive()?;
    let mut fixture = Fixture::lasting("cgo_p_held", &[])?;
    let mut probe = Probe::attach_open_ended(Path::new(GMP_PROBE), fixture.pid(), &["--events"])?;
    for _ in 0..200 {
        probe.process.await_stdout("{")?;
    }
    let stream = probe.interrupt()?.succeeded()?.stdout;
    for line in stream.lines() {
        assert!(serde_json::from_str::<Value>(line)?.is_object(), "{line}");
    }
    assert!(stream.contains("sleep") && stream.contains("wake"), "{stream}");
    assert!(fixture.process.is_running());
    Ok(())
}

#[test]
fn a_closed_pipe_ends_the_stream_quietly() -> Result<()> {
    let _alone = exclusive()?;
    let mut fixture = Fixture::lasting("cgo_p_held", &[])?;
    let (reader, writer) = std::io::pipe()?;
    let arguments = ["--events", "--duration", "1h", "--pid", &fixture.pid().to_string()];
    let probe = Process::spawn_writing_to(Command::new(GMP_PROBE).args(arguments), writer.into())?;
    assert!(BufReader::new(reader).read_line(&mut String::new())? > 0);
    let stderr = probe.finish()?.succeeded()?.stderr.to_lowercase();
    assert!(!stderr.contains("pipe") && !stderr.contains("panic"), "{stderr}");
    assert!(fixture.process.is_running(), "it was the target's exit that ended the stream");
    Ok(())
}

#[test]
fn a_hangup_ends_the_capture_unless_it_runs_under_nohup() -> Result<()> {
    let fixture = Fixture::lasting("ok_idle_server", &[])?;
    // The tests themselves may run under nohup.
    for (wrapper, ending) in [("--default-signal=HUP", "interrupted"), ("nohup", "time_up")] {
        let options = ["--duration", "2", "--format", "json", "--pid", &fixture.pid().to_string()];
        let mut probe = Probe::spawn(Command::new("env").args([wrapper, GMP_PROBE]).args(options))?;
        probe.process.signal(Signal::HUP)?;
        assert_eq!(probe.report()?["capture"]["ending"], ending);
    }
    Ok(())
}

#[test]
fn a_killed_target_still_gets_its_report() -> Result<()> {
    let _alone = exclusive()?;
    let mut fixture = Fixture::lasting("rawsyscall_block", &[])?;
    let probe = Probe::attach_open_ended(Path::new(GMP_PROBE), fixture.pid(), &[])?;
    std::thread::sleep(Duration::from_secs(1));
    fixture.process.signal(Signal::KILL)?;
    let finding = &probe.report()?["findings"][0];
    assert_eq!(finding["culprit"]["function"], "main.blockInRawSyscall", "{finding}");
    Ok(())
}

#[test]
fn a_program_is_watched_from_its_start_to_its_exit() -> Result<()> {
    let _alone = exclusive()?;
    let binary = stripped_incident("cgo_p_held", Version::NEWEST)?;
    // The program's own output must not end up in the JSON.
    let report =
        run(&["--format", "json", "--budget", "3%", "--", &binary.to_string_lossy(), "1.5"])?
            .succeeded()?
            .json()?;
    assert_eq!(
        report["findings"][0]["culprit"]["function"], "main.holdPInCgo",
        "{}",
        report["findings"]
    );
    assert!(millis(&report["capture"]["duration_ns"])? > 1500.0);
    // Only the sleeps before the runtime could be read lack a reason.
    let (mut slept, mut explained) = (0.0, 0.0);
    for sleeps in items(&report["threads"])?.iter().map(|thread| &thread["sleeps"]) {
        slept += millis(&sleeps["total_ns"])?;
        for (reason, spans) in sleeps["by_reason"].as_object().unwrap() {
            explained += if reason == "unknown" { 0.0 } else { millis(&spans["total_ns"])? };
        }
    }
    assert!(slept > 1500.0 && explained > slept * 0.95, "{explained} ms of {slept}");
    Ok(())
}

#[test]
fn a_program_that_is_not_go_is_named_with_the_remedy() -> Result<()> {
    run(&["--", "sleep", "0.3"])?.assert_refusal(&["sleep (pid", "not a Go program", "`exec`"]);
    run(&["--", "GOMAXPROCS=1", "server"])?.assert_refusal(&["put `env` before it"]);
    Ok(())
}

#[test]
fn a_thread_id_resolves_to_its_process() -> Result<()> {
    let _alone = exclusive()?;
    let fixture = Fixture::lasting("ok_idle_server", &[])?;
    let tasks = procfs::process::Process::new(fixture.pid().try_into()?)?.tasks()?;
    let tid =
        tasks.flatten().find(|task| task.tid != task.pid).expect("Go has several threads").tid;
    let report = run(&["--pid", &tid.to_string(), "--duration", "100ms", "--format", "json"])?
        .succeeded()?
        .json()?;
    assert_eq!(report["target"]["pid"], fixture.pid());
    Ok(())
}

#[test]
fn a_wrong_pid_is_named_in_one_error() -> Result<()> {
    let not_go = Process::spawn(Command::new("sleep").arg("60"))?;
    let beyond_any_pid = 1 << 22;
    for pid in [not_go.pid(), beyond_any_pid].map(|pid| pid.to_string()) {
        run(&["--pid", &pid])?.assert_refusal(&[&pid]);
    }
    Ok(())
}

#[test]
fn wrong_usage_has_status_2() -> Result<()> {
    for arguments in [&[][..], &["--pid", "one"], &["--pid", "1", "--duration", "soon"]] {
        assert_eq!(run(arguments)?.status.code(), Some(2), "{arguments:?}");
    }
    Ok(())
}
