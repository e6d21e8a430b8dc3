//! The BPF objects. They are checked in, so that building gmp-probe needs only stable Rust.

use crate::{
    cache,
    host::{Arch, announce},
    rust, workspace,
};
use anyhow::{Result, ensure};
use std::{
    env,
    path::{Path, PathBuf},
};
use xshell::{Cmd, Shell, cmd};

const LINKER_VERSION: &str = "0.10.4";
const TARGET: &str = "bpfel-unknown-none";
const CRATES: [&str; 2] = ["gmp-probe-common", "gmp-probe-ebpf"];

fn checked_in_dir() -> PathBuf {
    workspace::root().join("gmp-probe/bpf")
}

fn hash_file() -> PathBuf {
    checked_in_dir().join("sources.sha256")
}

fn source_hash() -> Result<String> {
    let mut files = Vec::new();
    for home in CRATES.map(|name| workspace::root().join(name)) {
        files.push(home.join("Cargo.toml"));
        let sources = workspace::files_under(&home.join("src"))?;
        files.extend(sources.into_iter().filter(|file| file.extension() == Some("rs".as_ref())));
    }
    Ok(cache::hash_files(workspace::root(), &files)? + "\n")
}

fn is_current() -> Result<bool> {
    Ok(std::fs::read_to_string(hash_file()).ok() == Some(source_hash()?))
}

pub fn ensure_current() -> Result<()> {
    ensure!(
        is_current()?,
        "gmp-probe/bpf is older than its sources: run `cargo xtask build` and commit the result"
    );
    Ok(())
}

/// Regenerates the checked-in objects if their sources have changed.
pub fn refresh() -> Result<()> {
    if is_current()? {
        return Ok(());
    }
    let hash = source_hash()?;
    build_into(&checked_in_dir())?;
    Ok(Shell::new()?.write_file(hash_file(), hash)?)
}

/// Compiles `x86_64.o` and `aarch64.o` into `dir`.
pub fn build_into(dir: &Path) -> Result<()> {
    let sh = workspace::shell()?;
    let linker = format!("target.{TARGET}.linker={:?}", linker()?);
    sh.create_dir(dir)?;
    for arch in Arch::ALL {
        announce(format_args!("building the BPF programs for {arch}"));
        cargo(&sh, "build", arch)?.args(["--config", &linker]).run()?;
        let object = build_dir(arch).join(TARGET).join("bpf/gmp-probe-ebpf");
        sh.write_file(dir.join(format!("{}.o", arch.machine())), sh.read_binary_file(object)?)?;
    }
    Ok(())
}

/// A cargo command on the BPF crate, as it is compiled for `arch`.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str, arch: Arch) -> Result<Cmd<'a>> {
    let library = rust::library_source()?;
    let cargo_home = match env::var_os("CARGO_HOME") {
        Some(home) => PathBuf::from(home),
        None => env::home_dir().unwrap_or_default().join(".cargo"),
    };
    let mut flags = vec![
        format!("--cfg=bpf_target_arch=\"{}\"", arch.machine()),
        // The newest instruction set that Linux 5.15 runs.
        "-Ctarget-cpu=v3".into(),
        "-Clink-arg=--btf".into(),
        remap(workspace::root(), "."),
        remap(&library, "library"),
    ];
    for registry in sh.read_dir(cargo_home.join("registry/src")).unwrap_or_default() {
        flags.push(remap(&registry, "crates"));
    }
    Ok(cmd!(sh, "cargo {subcommand} --package gmp-probe-ebpf --profile bpf --target {TARGET}")
        .args(["-Zbuild-std=core", "--target-dir"])
        .arg(build_dir(arch))
        // Rust ships no `core` for BPF, and building it is an unstable feature.
        .env("RUSTC_BOOTSTRAP", "1")
        // Cargo's only way to find the library's source outside the user's toolchain.
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .quiet())
}

/// One for each architecture: they differ in flags, so they would overwrite each other's work.
fn build_dir(arch: Arch) -> PathBuf {
    workspace::target_dir().join(format!("bpf-{arch}"))
}

fn remap(from: &Path, to: &str) -> String {
    format!("--remap-path-prefix={}={to}", from.display())
}

fn linker() -> Result<PathBuf> {
    let home = cache::tool(&format!("bpf-linker-{LINKER_VERSION}"), |dir| {
        let sh = Shell::new()?;
        Ok(cmd!(sh, "cargo install bpf-linker@{LINKER_VERSION} --locked --root {dir}").run()?)
    })?;
    Ok(home.join("bin/bpf-linker"))
}
