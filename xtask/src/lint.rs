//! Formatting, static checks and licences, for everything in the repository.

use crate::{
    bpf, cache, fixture,
    go::{Toolchain, Version},
    host::{Arch, announce, has},
    node, workspace,
};
use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

pub fn run() -> Result<()> {
    let sh = workspace::shell()?;
    let checks = [rust, bpf_programs, fuzzers, go, javascript, licences, workflows, image_context];
    // One failure does not hide the others.
    let failures: Vec<_> = checks.iter().filter_map(|check| check(&sh).err()).collect();
    for failure in &failures {
        announce(format_args!("{failure:#}"));
    }
    ensure!(failures.is_empty(), "{} of {} lints failed", failures.len(), checks.len());
    Ok(())
}

fn rust(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    let native = [
        "--workspace",
        "--exclude",
        "gmp-probe-ebpf",
        "--all-targets",
        "--features=gmp-probe/live",
    ];
    Ok(cmd!(sh, "cargo clippy --locked {native...} {DENY_WARNINGS...}").run()?)
}

fn bpf_programs(sh: &Shell) -> Result<()> {
    for arch in Arch::ALL {
        announce(format_args!("clippy on the BPF programs for {arch}"));
        // Checking makes no code, so the host's standard library serves.
        let clippy = cmd!(sh, "cargo clippy --locked --package gmp-probe-ebpf --profile bpf");
        clippy
            .env("RUSTFLAGS", bpf::architecture_flag(arch))
            .env("RUSTC_BOOTSTRAP", "1")
            .args(DENY_WARNINGS)
            .run()?;
    }
    Ok(())
}

/// They are a workspace of their own.
fn fuzzers(sh: &Shell) -> Result<()> {
    let _in_fuzz = sh.push_dir("fuzz");
    // With the same versions and target directory, most of the checking is done already.
    sh.copy_file("../Cargo.lock", ".")?;
    cmd!(sh, "cargo fmt --check").run()?;
    Ok(cmd!(sh, "cargo clippy --all-targets {DENY_WARNINGS...}")
        .env("CARGO_TARGET_DIR", workspace::target_dir())
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        // Nothing is linked, so libFuzzer need not be compiled.
        .env("CUSTOM_LIBFUZZER_PATH", "/dev/null")
        .run()?)
}

fn go(sh: &Shell) -> Result<()> {
    announce("gofmt and go vet on the fixtures");
    let toolchain = Toolchain::get(Version::NEWEST)?;
    let mut sources = workspace::files_under(&fixture::dir())?;
    sources.retain(|file| file.extension() == Some("go".as_ref()));

    let gofmt = toolchain.root.join("bin/gofmt");
    let unformatted = sh.cmd(&gofmt).arg("-l").args(&sources).read()?;
    ensure!(unformatted.is_empty(), "run `{} -w` on:\n{unformatted}", gofmt.display());

    // A folder holds many programs, so each is vetted with the files there that are not programs.
    let (programs, helpers): (Vec<_>, Vec<_>) = sources
        .iter()
        .partition(|file| sh.read_file(file).is_ok_and(|source| source.contains("\nfunc main()")));
    let gcc = Arch::HOST.gcc()?;
    for program in programs {
        // These are vetted when they are built, since the libraries take a minute to fetch.
        if fixture::imports_libraries(&sh.read_file(program)?) {
            continue;
        }
        let beside = helpers.iter().filter(|helper| helper.parent() == program.parent());
        let vet = toolchain.go(sh).arg("vet").arg(program).args(beside);
        vet.env("CGO_ENABLED", "1").env("CC", &gcc).run()?;
    }
    Ok(())
}

/// ESLint, and tsc on the types in the scripts' comments.
fn javascript(sh: &Shell) -> Result<()> {
    node::provide_packages()?;
    Ok(cmd!(sh, "npm run --silent lint").run()?)
}

fn licences(sh: &Shell) -> Result<()> {
    const VERSION: &str = "0.22.3";
    let home = cache::tool(&format!("cargo-deny-{VERSION}"), |dir| {
        Ok(cache::cargo_install(sh, "cargo-deny", VERSION, dir)?.run()?)
    })?;
    let deny = home.join("bin/cargo-deny");
    Ok(cmd!(sh, "{deny} --workspace check licenses sources").run()?)
}

fn workflows(sh: &Shell) -> Result<()> {
    const VERSION: &str = "1.7.12";
    let home = cache::tool(&format!("actionlint-{VERSION}"), |dir| {
        if has("micromamba") {
            return cache::install_from_conda_forge("actionlint", VERSION, dir);
        }
        let module = format!("github.com/rhysd/actionlint/cmd/actionlint@v{VERSION}");
        let go = Toolchain::get(Version::NEWEST)?.go(sh);
        Ok(go.args(["install", &module]).env("GOBIN", dir.join("bin")).run()?)
    })?;
    let actionlint = home.join("bin/actionlint");
    let workflows = sh.read_dir(".github/workflows")?;
    Ok(cmd!(sh, "{actionlint} {workflows...}").run()?)
}

/// A wildcard for Cargo's `target` would also keep the module `target` out of the image's build.
fn image_context(sh: &Shell) -> Result<()> {
    for line in sh.read_file(".dockerignore")?.lines() {
        let is_one_path = line.starts_with('/') && !line.contains(['*', '?', '[']);
        ensure!(is_one_path, ".dockerignore has the pattern {line}; name each path from the root");
    }
    Ok(())
}
