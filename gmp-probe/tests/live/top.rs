//! `top` in a real terminal, and in a pipe.

use crate::puppet::{GMP_PROBE, Puppet, build, json, run};
use anyhow::{Context, Result};
use std::{fs, process::Command};
use xtask::{
    go::Version,
    harness::{Fixture, Terminal, exclusive},
};

fn top(pid: u32, options: &[&str]) -> Result<Terminal> {
    Terminal::run(&[&[GMP_PROBE, "top", "--pid", &pid.to_string()], options].concat())
}

/// Returns what the terminal shows after a clean exit.
fn assert_restored(terminal: &Terminal) -> Result<String> {
    let screen = terminal.await_screen(&["status ", "over"])?;
    assert!(screen.contains("status 0") && screen.contains(" icanon iexten echo "), "{screen}");
    let modes = terminal.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"])?;
    assert_eq!(modes.trim(), "0 1", "the normal screen is back, with its cursor");
    Ok(screen)
}

#[test]
fn it_shows_the_problem_opens_it_and_saves_it() -> Result<()> {
    let _alone = exclusive()?;
    let sick = Fixture::lasting("cgo_p_held", &[])?;
    let terminal = top(sick.pid(), &[])?;
    terminal.await_screen(&["PROBLEM p_held_in_cgo", "main.holdPInCgo", "CC", "sysmon"])?;
    terminal.press(&["Z", "Enter"])?;
    terminal.await_screen(&["PAUSED", "enters C holding P0", "Waiting  main."])?;
    terminal.press(&["s"])?;
    terminal.await_screen(&["saved top-"])?;
    terminal.press(&["q", "q"])?;
    let screen = assert_restored(&terminal)?;

    let name = screen.lines().find_map(|line| line.strip_prefix("gmp-probe: saved "));
    let saved = terminal.directory().join(name.context("the name outlasts the screen")?);
    let report = json(Command::new(GMP_PROBE).arg("report").arg(saved))?;
    assert_eq!(report["findings"][0]["culprit"]["function"], "main.holdPInCgo");
    Ok(())
}

#[test]
fn a_leak_and_a_hang_show_while_they_go_on() -> Result<()> {
    let mut parked = Puppet::start("parked", Version::NEWEST)?;
    parked.order("leak")?;
    let terminal = top(parked.pid, &[])?;
    terminal.await_screen(&["PROBLEM goroutine_growth", "main.leak"])?;
    parked.order("raw")?;
    parked.process.send_line("gc")?;
    terminal
        .await_screen(&["PROBLEM slow_stop_the_world", "(parked.go:45)  for ", "===="])
        .map(drop)
}

#[test]
fn a_filter_finds_a_few_among_thousands_of_threads() -> Result<()> {
    let mut parked = Puppet::start("parked", Version::NEWEST)?;
    parked.order("threads 3000")?;
    parked.order("various")?;
    let terminal = top(parked.pid, &[])?;
    terminal.await_screen(&[" of 30"])?;
    terminal.press(&["/", "blockinsys", "Enter"])?;
    let screen = terminal.await_screen(&["Filter: blockinsys", "Esc clear"])?;
    assert_eq!(screen.matches(" read ").count(), 3, "{screen}");
    terminal.press(&["Enter"])?;
    terminal.await_screen(&["syscall.Read", "main.blockInSyscall (parked.go:"]).map(drop)
}

#[test]
fn the_terminal_is_restored_however_it_ends() -> Result<()> {
    let puppet = Puppet::start("puppet", Version::NEWEST)?;
    let drawn = |options: &[&str]| {
        let terminal = top(puppet.pid, options)?;
        terminal.await_screen(&["No scheduler problem"])?;
        anyhow::Ok(terminal)
    };
    for signal in ["-TERM", "-HUP"] {
        let terminal = drawn(&[])?;
        run(Command::new("kill").args([signal, &terminal.pid()?.to_string()]))?.succeeded()?;
        assert_restored(&terminal)?;
    }
    let terminal = drawn(&[])?;
    terminal.press(&["C-c"])?;
    assert_restored(&terminal)?;

    let terminal = drawn(&["--verbose"])?;
    drop(puppet);
    assert!(assert_restored(&terminal)?.contains("has exited"));
    Ok(())
}

#[test]
fn without_a_target_it_offers_the_go_processes_and_no_color_means_none() -> Result<()> {
    let program = build("parked", Version::NEWEST)?;
    let script = r#"sleep 600 | "$1" | { read -r; : >ready; cat; } & until [ -e ready ]; do sleep 0.1; done; exec "$0" top"#;
    let alone = ["env", "NO_COLOR=1", "unshare", "--pid", "--fork", "--mount-proc", "bash", "-c"];
    let terminal =
        Terminal::run(&[&alone[..], &[script, GMP_PROBE, &program.to_string_lossy()]].concat())?;
    terminal.await_screen(&["Choose a Go process", "parked"])?;
    terminal.press(&["Enter"])?;
    terminal.await_screen(&["GOMAXPROCS", "sysmon"])?;
    let styled = terminal.tmux(&["capture-pane", "-p", "-e"])?;
    let codes = styled.split("\x1b[").skip(1).filter_map(|rest| Some(rest.split_once('m')?.0));
    let codes: Vec<_> = codes.flat_map(|it| it.split(';')).collect();
    let is_colour = |code: &&str| matches!(code.parse(), Ok(30..=38 | 40..=48 | 90..=107));
    assert!(codes.contains(&"1") && !codes.iter().any(is_colour), "{styled:?}");
    terminal.press(&["q"])?;
    assert_restored(&terminal).map(drop)
}

#[test]
fn a_pipe_gets_a_line_a_second() -> Result<()> {
    let _alone = exclusive()?;
    let sick = Fixture::lasting("cgo_p_held", &[])?;
    let mut command = Command::new(GMP_PROBE);
    command.args(["top", "--duration", "3", "--pid", &sick.pid().to_string()]);
    let stdout = run(&mut command)?.succeeded()?.stdout;
    let [_, _, last] = stdout.lines().collect::<Vec<_>>()[..] else { panic!("{stdout}") };
    let threads = fs::read_dir(format!("/proc/{}/task", sick.pid()))?.count();
    let threads = format!(" threads={threads} ");
    for wanted in ["SCHED 3", "gomaxprocs=1 ", &threads, "goroutines=3 ", "problem=p_held_in_cgo"] {
        assert!(last.contains(wanted), "no {wanted} in {last}");
    }
    Ok(())
}

#[test]
fn it_follows_an_exec() -> Result<()> {
    let mut puppet = Puppet::start("puppet", Version::OLDEST)?;
    let terminal = top(puppet.pid, &[])?;
    terminal.await_screen(&["go1.17", "goroutines 1 "])?;
    puppet.process.send_line(&format!("exec {}", build("parked", Version::NEWEST)?.display()))?;
    puppet.process.await_stdout("ready")?;
    puppet.order("goroutines 500")?;
    terminal.await_screen(&["go1.27", "goroutines 501 "]).map(drop)
}
