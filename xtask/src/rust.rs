//! Parts of the Rust toolchain that a default installation lacks.

use crate::{
    cache,
    host::{announce, has},
};
use anyhow::{Context, Result};
use std::path::PathBuf;
use xshell::{Cmd, Shell, cmd};

/// Makes a cargo command compile the standard library's `crates` too, for a target that has none
/// installed. The feature is unstable, but works with the stable compiler.
pub fn building_std<'a>(cargo: Cmd<'a>, crates: &str) -> Result<Cmd<'a>> {
    Ok(cargo
        .arg(format!("-Zbuild-std={crates}"))
        .env("RUSTC_BOOTSTRAP", "1")
        // Cargo's only way to find the library's source outside the user's toolchain.
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library_source()?)
        .quiet())
}

pub fn library_source() -> Result<PathBuf> {
    let library = "lib/rustlib/src/rust/library";
    Ok(sysroot_with("rust-src", library)?.join(library).canonicalize()?)
}

/// LLVM's objcopy, which comes with rustc. That of binutils does not know BPF.
pub fn objcopy(sh: &Shell) -> Result<Cmd<'_>> {
    let program = ask_rustc("target-libdir")?.with_file_name("bin").join("rust-objcopy");
    Ok(sh.cmd(program).env("LD_LIBRARY_PATH", ask_rustc("sysroot")?.join("lib")).quiet())
}

fn ask_rustc(path: &str) -> Result<PathBuf> {
    let sh = Shell::new()?;
    Ok(cmd!(sh, "rustc --print {path}").read()?.into())
}

/// A sysroot in which `component` has put `path`. conda-forge's copy is preferred to rustup's,
/// because it leaves the user's toolchain as it is.
fn sysroot_with(component: &str, path: &str) -> Result<PathBuf> {
    let sh = Shell::new()?;
    let sysroot = ask_rustc("sysroot")?;
    if sysroot.join(path).exists() {
        return Ok(sysroot);
    }
    if has("micromamba") {
        let banner = cmd!(sh, "rustc --version").read()?;
        let version = banner.split(' ').nth(1).context("rustc printed no version")?;
        return cache::tool(&format!("{component}-{version}"), |dir| {
            cache::install_from_conda_forge(component, version, dir)
        });
    }
    announce(format_args!("adding {component} to the Rust toolchain"));
    cmd!(sh, "rustup component add {component}").run()?;
    Ok(sysroot)
}
