//! Everything that must pass before a change lands, on this machine's kernel.

use crate::{
    bpf, cache, debian, fixture,
    go::{Toolchain, Version},
    harness::readers,
    host::{Arch, announce, as_root, is_root},
    lint, workspace,
};
use anyhow::{Context, Result, ensure};
use std::{
    ffi::OsString,
    io::{BufRead, BufReader},
    panic::resume_unwind,
    process::{Command, Stdio},
    thread,
};
use xshell::{Cmd, Shell, cmd};

/// The product is tested optimised, because tests measure its cost, but with its assertions on.
const PROFILE: [&str; 6] = [
    "--release",
    "--config=profile.release.package.gmp-probe.debug-assertions=true",
    "--config=profile.release.package.gmp-probe.overflow-checks=true",
    "--features=gmp-probe/live",
    "--locked",
    "--no-fail-fast",
];

/// Lints everything and runs every test, or only runs the tests that `selection` picks, which then
/// fetch what they need themselves.
pub fn run(selection: &[OsString]) -> Result<()> {
    bpf::ensure_current()?;
    let mut objects = None;
    if selection.is_empty() {
        // One mostly waits for downloads while the other computes.
        thread::scope(|scope| {
            let downloads = scope.spawn(download_toolchains);
            lint::run()?;
            get_prerequisites()?;
            downloads.join().unwrap_or_else(|panic| resume_unwind(panic))
        })?;
        let from_source = workspace::target_dir().join("bpf-from-source");
        bpf::build(Arch::HOST, &from_source)?;
        objects = Some(("GMP_PROBE_BPF_DIR", from_source));
    }

    // Cargo compiles all the tests before it runs any, and runs their binaries in turn.
    let sh = workspace::shell()?;
    let tests = cmd!(sh, "cargo test {PROFILE...}")
        .envs(objects)
        // Tests on the real kernel measure time, so they would disturb each other.
        .env("RUST_TEST_THREADS", "1")
        .env("INSTA_WORKSPACE_ROOT", workspace::root());
    if is_root() {
        return run_and_repeat_failures(tests.args(selection));
    }
    announce("the test binaries load BPF programs, so they run under sudo");
    let outcome = run_and_repeat_failures(with_sudo_runner(&sh, tests)?.args(selection));
    reclaim_files(&sh)?;
    outcome
}

/// A failure would otherwise lie a thousand lines above the end, where logs are often cut off.
fn run_and_repeat_failures(tests: Cmd) -> Result<()> {
    let mut cargo = Command::from(tests).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(cargo.stdout.take().context("cargo has no output")?);
    let (mut failures, mut is_in_failures) = (String::new(), false);
    for line in output.split(b'\n') {
        let line = String::from_utf8_lossy_owned(line?);
        println!("{line}");
        is_in_failures = line == "failures:" || is_in_failures && !line.starts_with("test result:");
        if is_in_failures {
            failures.extend(["\n", &line]);
        }
    }
    ensure!(cargo.wait()?.success(), "the tests did not pass{failures}");
    Ok(())
}

fn download_toolchains() -> Result<()> {
    Version::ALL.into_iter().rev().try_for_each(|version| Toolchain::get(version).map(drop))
}

/// Tests would get these themselves, but as root, and without showing what they wait for.
fn get_prerequisites() -> Result<()> {
    for server in ["caddy", "etcd-server", "prometheus"] {
        debian::unpack(server, Arch::HOST)?;
    }
    readers::provide_chromium()?;
    readers::perfetto_for_python()?;
    for (program, package) in
        [("ld.lld", "lld"), ("patchelf", "patchelf"), ("tmux", "tmux"), ("wrk", "wrk")]
    {
        debian::provide(program, &[package])?;
    }
    Ok(())
}

fn with_sudo_runner<'a>(sh: &Shell, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
    let runner = [
        "sudo",
        "--preserve-env=CARGO_MANIFEST_DIR,CARGO_TARGET_DIR,INSTA_WORKSPACE_ROOT,RUST_TEST_THREADS",
        "env",
        &format!("PATH={}", sh.var("PATH")?),
        &format!("XDG_CACHE_HOME={}", cache::base()?.display()),
    ];
    Ok(cargo.arg(format!("--config=target.'cfg(unix)'.runner={runner:?}")))
}

/// Gives the user what the tests built as root, so that `cargo clean` still works.
fn reclaim_files(sh: &Shell) -> Result<()> {
    let dirs = [fixture::build_dir(), cache::dir()?].into_iter().filter(|dir| dir.exists());
    let chown = as_root(sh, "chown")?.args(["--recursive", "--from=root", "--reference"]);
    Ok(chown.arg(workspace::target_dir()).args(dirs).quiet().run()?)
}
