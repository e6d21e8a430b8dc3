//! The BPF objects. They are checked in, so that building gmp-probe needs only stable Rust.

use crate::{
    cache, checksum,
    host::{Arch, announce},
    rust::{self, Foreign, Llvm},
    workspace,
};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const LINKER_VERSION: &str = "0.13.0";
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
    Ok(checksum::of_files(workspace::root(), &files)? + "\n")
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
    for arch in Arch::ALL {
        build(arch, &checked_in_dir())?;
    }
    Ok(Shell::new()?.write_file(hash_file(), hash)?)
}

/// Compiles `x86_64.o` or `aarch64.o` into `dir`.
pub fn build(arch: Arch, dir: &Path) -> Result<()> {
    let sh = workspace::shell()?;
    let target = Foreign::Bpf.triple();
    let linker = format!("target.{target}.linker={:?}", linker(&sh)?);
    announce(format_args!("building the BPF programs for {arch}"));
    // v3 is the newest instruction set that Linux 5.15 runs.
    let flags = format!("{} -Ctarget-cpu=v3 -Clink-arg=--btf", architecture_flag(arch));
    // In RUSTFLAGS, remapping would make the two architectures overwrite each other's work.
    let remapping = format!("profile.bpf.rustflags={:?}", remapping_flags(&sh)?);
    let cargo = cmd!(sh, "cargo build --package gmp-probe-ebpf --profile bpf -Zprofile-rustflags")
        .args(["--config", &remapping, "--config", &linker])
        .env("RUSTFLAGS", flags);
    Foreign::Bpf.compile(cargo)?.run()?;

    // DWARF is only the linker's source for BTF, and most of the object's size.
    let linked = workspace::target_dir().join(target).join("bpf/gmp-probe-ebpf");
    let object = sh.create_dir(dir)?.join(format!("{}.o", arch.machine()));
    Ok(rust::objcopy(&sh)?.arg("--strip-debug").args([linked, object]).run()?)
}

/// Tells the BPF crate whose registers it reads.
pub fn architecture_flag(arch: Arch) -> String {
    format!("--cfg=bpf_target_arch=\"{}\"", arch.machine())
}

/// Keeps this machine's paths out of the objects' line information.
fn remapping_flags(sh: &Shell) -> Result<Vec<String>> {
    let remap = |from: &Path, to| format!("--remap-path-prefix={}={to}", from.display());
    let mut flags = vec![remap(workspace::root(), ".")];
    flags.extend(rust::library_source()?.map(|library| remap(&library, "library")));
    let registries = home::cargo_home()?.join("registry/src");
    flags.extend(sh.read_dir(registries)?.iter().map(|registry| remap(registry, "crates")));
    Ok(flags)
}

fn linker(sh: &Shell) -> Result<PathBuf> {
    let llvm = Llvm::of_rustc()?;
    let home = cache::tool(&format!("bpf-linker-{LINKER_VERSION}-{}", llvm.name), |dir| {
        let install = cache::cargo_install(sh, "bpf-linker", LINKER_VERSION, dir)?;
        Ok(install.arg("--features=no-llvm-linking").env("RUSTFLAGS", llvm.link_flags()).run()?)
    })?;
    Ok(home.join("bin/bpf-linker"))
}
