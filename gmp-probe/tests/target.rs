//! Opening a live process: what is accepted, what is refused, and why.

use anyhow::{Context, Result};
use gmp_probe::{
    event::Origin,
    target::{Symboliser, Target, TargetError, process::Process},
};
use gmp_probe_common::{ids::Pid, time::Nanos};
use std::{
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};
use tempfile::TempDir;
use xtask::{
    go::Version,
    harness::{self, Server},
    matrix::{Build, Program},
};

fn open(pid: u32) -> Result<Target, TargetError> {
    Target::open(Process::open(Pid(pid))?)
}

/// A private copy of a program.
fn copy(go: Version, build: Build, dir: &TempDir) -> Result<Program> {
    let Program { executable, library, .. } = build.stripped(go)?;
    let copy = |from: &Path| -> Result<_> {
        harness::copy_program(from, dir)?;
        Ok(dir.path().join(from.file_name().context("a program has a name")?))
    };
    Ok(Program {
        executable: copy(&executable)?,
        library: library.as_deref().map(copy).transpose()?,
        plugin: None,
    })
}

/// Runs a program that claims to come from the release `claimed`.
fn start_claiming(go: Version, claimed: &str, dir: &TempDir) -> Result<harness::Process> {
    let program = copy(go, Build::Cgo, dir)?;
    let mut sed = Command::new("sed");
    sed.env("LC_ALL", "C").arg("-i").arg(format!("s/go{go}/{claimed}/g")).arg(&program.executable);
    harness::run(&mut sed)?.succeeded()?;
    program.start()
}

#[test]
fn another_language_is_refused_as_such() {
    let refusal = open(std::process::id()).unwrap_err();
    assert!(matches!(refusal, TargetError::NotGo { .. }), "{refusal}");
    assert!(refusal.to_string().contains(&format!("pid {}", std::process::id())));
}

#[test]
fn a_runtime_that_has_not_started_is_waited_for() -> Result<()> {
    let mut command = Build::Cgo.stripped(Version::NEWEST)?.command();
    // SAFETY: ptrace is a system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(_ = libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0))) };
    let mut program = harness::Process::spawn(&mut command)?;
    let pid = program.pid().cast_signed();
    // SAFETY: there is no status to write. It returns when our child stops at its exec.
    assert_eq!(unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) }, pid);

    let Err(TargetError::NotStarted(starting)) = open(program.pid()) else { panic!("it has run") };
    let Err(TargetError::NotStarted(starting)) = starting.retry() else { panic!("it has run") };
    // SAFETY: detaching takes no pointer.
    assert_eq!(unsafe { libc::ptrace(libc::PTRACE_DETACH, pid, 0, 0) }, 0);
    program.await_stderr("ready")?;
    assert_eq!(starting.retry()?.gomaxprocs()?, 1);
    Ok(())
}

#[test]
fn a_program_in_the_middle_of_its_exec_is_known_to_be_go() -> Result<()> {
    let mut command = Build::Pie.stripped(Version::NEWEST)?.command();
    for _ in 0..50 {
        let mut child = command.stderr(Stdio::null()).spawn()?;
        let outcome = open(child.id());
        child.kill()?;
        child.wait()?;
        assert!(matches!(outcome, Ok(_) | Err(TargetError::NotStarted(_))), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn a_process_that_keeps_changing_is_never_refused() -> Result<()> {
    let _alone = harness::exclusive()?;
    for go in [Version::OLDEST, Version::NEWEST] {
        let mut program =
            harness::Process::spawn(Build::Cgo.stripped(go)?.command().env("CHURN", "1"))?;
        program.await_stderr("ready")?;
        for _ in 0..100 {
            open(program.pid())?;
        }
    }
    Ok(())
}

#[test]
fn a_replaced_binary_is_read_as_it_was_started() -> Result<()> {
    for build in [Build::Cgo, Build::CShared] {
        let dir = TempDir::new()?;
        let program = copy(Version::NEWEST, build, &dir)?;
        let (running, original) = (program.start()?, fs::read(program.go_file())?);
        fs::remove_file(program.go_file())?;
        fs::write(program.go_file(), "the next release")?;
        let target = open(running.pid())?;
        assert_eq!(target.go_version().minor(), u16::from(Version::NEWEST.minor));
        assert!(fs::read(target.probe_path())? == original);
    }
    Ok(())
}

#[test]
fn a_library_that_is_truncated_under_us_yields_fewer_frames() -> Result<()> {
    let dir = TempDir::new()?;
    let program = copy(Version::NEWEST, Build::CShared, &dir)?;
    let running = program.start()?;
    let target = open(running.pid())?;
    let (text, mut intact) = (target.layout().text, open(running.pid())?.symboliser());
    let named = |symboliser: &mut Symboliser| {
        let pcs = (0..text.len).step_by(1000).map(|at| text.start.plus(at));
        pcs.filter(|pc| !symboliser.frames_at(*pc).is_empty()).count()
    };
    let before = named(&mut intact);
    drop(running);
    fs::write(program.go_file(), "")?;
    // What was read at attach is still known.
    let after = named(&mut target.symboliser());
    assert!(before as u64 > text.len / 1000 * 9 / 10 && after < before, "{after} of {before}");
    Ok(())
}

#[test]
fn frames_resolve_after_the_target_has_exited() -> Result<()> {
    let target = open(Build::Cgo.stripped(Version::NEWEST)?.start()?.pid())?;
    assert!(!target.process().is_alive());
    let frame = target.symboliser().function(target.layout().code.send_time.start).unwrap();
    assert_eq!(frame.function, "time.sendTime");
    Ok(())
}

#[test]
fn a_newer_release_that_passes_validation_is_marked_untested() -> Result<()> {
    let dir = TempDir::new()?;
    let program = start_claiming(Version::NEWEST, "go1.99.0", &dir)?;
    let target = open(program.pid())?;
    assert_eq!(target.go_version().to_string(), "go1.99.0");
    assert!(!target.go_version().is_tested());
    Ok(())
}

#[test]
fn a_newer_release_that_differs_is_refused_by_what_failed() -> Result<()> {
    let dir = TempDir::new()?;
    let program = start_claiming(Version::minor(22), "go1.99.00", &dir)?;
    let refusal = open(program.pid()).unwrap_err().to_string();
    assert!(
        refusal.contains("go1.99.00, and the tables of inlined calls cannot be found"),
        "{refusal}"
    );
    Ok(())
}

#[test]
fn the_latency_histogram_holds_the_waits_behind_a_held_p() -> Result<()> {
    let _alone = harness::exclusive()?;
    for go in [Version::OLDEST, Version::NEWEST] {
        let program = Build::Cgo.stripped(go)?.start()?;
        let target = open(program.pid())?;
        // The runtime samples one wait in eight, and the program makes six long ones a second.
        let (long, deadline) = (
            Nanos::from_millis(4)..Nanos::from_millis(60),
            Instant::now() + Duration::from_secs(30),
        );
        loop {
            let buckets = target.time_to_run().context("no histogram")?;
            assert!(buckets.is_sorted_by(|a, b| a.lower < a.upper && a.upper <= b.lower));
            if buckets.iter().any(|bucket| long.contains(&bucket.lower)) {
                break;
            }
            assert!(Instant::now() < deadline, "{buckets:?}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    Ok(())
}

/// Debian builds in GOPATH mode, with `-trimpath`.
#[test]
fn debians_servers_are_read_and_their_own_code_is_told_from_the_library() -> Result<()> {
    for server in [Server::prometheus()?, Server::caddy()?] {
        let target = open(server.pid())?;
        let (text, mut symboliser) = (target.layout().text, target.symboliser());
        let pcs = (0..text.len).step_by(4096).map(|at| text.start.plus(at));
        let frames: Vec<_> = pcs.flat_map(|pc| symboliser.frames_at(pc)).collect();
        for (package, origin) in [("net/http.", Origin::Library), ("github.com/", Origin::Program)]
        {
            let of_package = frames.iter().filter(|it| it.function.starts_with(package));
            let written: Vec<_> = of_package.filter(|it| it.origin != Origin::Generated).collect();
            assert!(written.len() > 50, "{package} has {} frames", written.len());
            assert_eq!(written.iter().find(|it| it.origin != origin), None);
        }
    }
    Ok(())
}
