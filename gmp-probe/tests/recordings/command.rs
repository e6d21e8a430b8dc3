//! `gmp-probe report`, and the care that is taken with files.

use crate::{GMP_PROBE, Scratch, five_stalls};
use anyhow::Result;
use std::{
    fs,
    os::unix::{fs::symlink, process::CommandExt},
    process::Command,
};
use xtask::harness::{Outcome, run};

fn scratch() -> Result<Scratch> {
    Scratch::with(&five_stalls("main.f"))
}

#[test]
fn options_narrow_the_report() -> Result<()> {
    let scratch = scratch()?;
    let episodes = |options: &str| -> Result<_> {
        let report =
            scratch.run(&format!("report in.gmp -f json {options}"))?.succeeded()?.json()?;
        Ok(report["findings"][0]["episodes"].as_u64())
    };
    assert_eq!(episodes("--from 0 --to 1h")?, Some(5));
    assert_eq!(episodes("--threshold 35ms")?, Some(2));
    assert_eq!(episodes("--from 08:00:01 --to 4s")?, Some(3));
    assert_eq!(scratch.run("report in.gmp --check")?.status.code(), Some(3));
    assert_eq!(scratch.run("report in.gmp --check --to 1s")?.status.code(), Some(0));
    scratch.assert_refuses("report in.gmp --from 6s", "it is 5.0 s long");
    scratch.assert_refuses("report in.gmp --to 09:00:03", "from 08:00:00 UTC");
    Ok(())
}

#[test]
fn a_recording_can_come_through_a_pipe() -> Result<()> {
    let scratch = scratch()?;
    let mut pipeline = Command::new("sh");
    pipeline.args(["-c", r#"cat in.gmp | "$0" report -"#, GMP_PROBE]).current_dir(&*scratch);
    assert_eq!(run(&mut pipeline)?.succeeded()?.stdout, scratch.run("report in.gmp")?.stdout);
    Ok(())
}

#[test]
fn wrong_usage_is_told_what_was_probably_meant() -> Result<()> {
    let scratch = scratch()?;
    fs::write(scratch.join("server"), "")?;
    for (arguments, advice) in [
        ("1234", "--pid 1234"),
        ("in.gmp", "gmp-probe report in.gmp"),
        ("server", "gmp-probe -- server"),
        ("report in.gmp --json", "--format json"),
        ("--pid 1 dump", "gmp-probe dump --pid"),
        ("report in.gmp --from 2s --to 1s", "--to must be later"),
        ("--pid 1 --record a --output ./a", "same file"),
        ("--pid 1 --record -", "a file's name"),
        ("--pid 1 --output a.gmp", "--record makes a recording"),
        ("--pid 1 --events --output a.html", "--events"),
    ] {
        scratch.assert_wrong_usage(arguments, advice);
    }
    assert_eq!(fs::read_dir(&*scratch)?.count(), 2, "a failed run left a file behind");
    Ok(())
}

#[test]
fn it_needs_no_root() -> Result<()> {
    const NOBODY: u32 = 65534;
    let scratch = scratch()?;
    // The build directory may be closed to others.
    xtask::harness::copy_program(GMP_PROBE, scratch.join("gmp-probe"))?;
    let mut command = Command::new(scratch.join("gmp-probe"));
    command.arg("report").arg(scratch.join("in.gmp"));
    if xtask::host::is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    assert!(run(&mut command)?.succeeded()?.stdout.contains("main.f"));
    Ok(())
}

#[test]
fn each_kind_of_bad_file_is_named() -> Result<()> {
    let scratch = scratch()?;
    let whole = fs::read(scratch.join("in.gmp"))?;
    let changed = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    for (bytes, reason) in [
        (b"{\"schema\": 1}".to_vec(), "not a gmp-probe recording"),
        (Vec::new(), "empty"),
        (changed(13), "format version 514"),
        (changed(16), "damaged at its start"),
        (changed(whole.len() - 1), "read the whole part with --to"),
    ] {
        fs::write(scratch.join("bad.gmp"), bytes)?;
        scratch.assert_refuses("report bad.gmp", reason);
    }
    let advice = scratch.run("report bad.gmp")?.stderr;
    let limit = advice.split_whitespace().last().unwrap();
    scratch.run(&format!("report bad.gmp --to {limit}"))?.succeeded()?;
    scratch.assert_refuses("report missing.gmp", "cannot read missing.gmp");

    fs::write(scratch.join("cut.gmp"), &whole[..whole.len() - 1])?;
    let Outcome { stdout, stderr, .. } = scratch.run("report cut.gmp")?.succeeded()?;
    assert!(stdout.contains("main.f") && stdout.contains("cut short"), "{stdout}");
    assert!(stderr.contains("cut short"), "{stderr}");
    Ok(())
}

#[test]
fn output_replaces_a_report_and_nothing_more_precious() -> Result<()> {
    let scratch = scratch()?;
    let (old, out) = ("old ".repeat(100_000), scratch.join("out"));
    fs::write(&out, &old)?;
    scratch.assert_refuses("report in.gmp --from 1h -o out", "--from");
    assert!(fs::read_to_string(&out)? == old);
    scratch.run("report in.gmp -o out")?.succeeded()?;
    assert_eq!(fs::read_to_string(&out)?, scratch.run("report in.gmp -o /dev/stdout")?.stdout);

    symlink(&out, scratch.join("link"))?;
    scratch.assert_refuses("report in.gmp -o link", "symlink");
    scratch.assert_refuses("report in.gmp -f text -o in.gmp", "it is a recording");
    Ok(())
}

#[test]
fn a_report_that_cannot_be_written_goes_to_stdout() -> Result<()> {
    let Outcome { status, stdout, stderr } =
        scratch()?.run("report in.gmp -f html -o /dev/full")?;
    assert!(stdout.contains("main.f") && stderr.contains("cannot write to /dev/full"), "{stderr}");
    assert_eq!(status.code(), Some(1));
    Ok(())
}

#[test]
fn a_mistake_in_a_file_name_is_told_before_the_capture() -> Result<()> {
    let scratch = scratch()?;
    symlink("victim", scratch.join("link"))?;
    let own = format!("--pid {}", std::process::id());
    for (options, reason) in [
        ("--record in.gmp", "exists already"),
        ("--record link", "exists already"),
        ("--record .", "directory"),
        ("--record none/a.gmp", "directory does not exist"),
        ("--output none/a.html", "directory does not exist"),
        ("--record a.gmp --output a.html", "not a Go program"),
    ] {
        scratch.assert_refuses(&format!("{own} {options}"), reason);
    }
    assert_eq!(fs::read_dir(&*scratch)?.count(), 2, "a failed run left a file behind");
    Ok(())
}

#[test]
fn only_text_goes_to_a_terminal() -> Result<()> {
    let scratch = scratch()?;
    for (format, status, told) in
        [("text", 0, "PROBLEM"), ("perfetto", 1, "--output"), ("pprof", 1, "--output")]
    {
        let line = format!("'{GMP_PROBE}' report in.gmp --format {format}");
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &line, "/dev/null"]).current_dir(&*scratch);
        let outcome = run(&mut terminal)?;
        assert!(
            outcome.status.code() == Some(status) && outcome.stdout.contains(told),
            "{outcome:?}"
        );
    }
    Ok(())
}
