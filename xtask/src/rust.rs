//! Parts of the Rust toolchain that a default installation lacks.

use crate::{
    cache,
    host::{announce, has},
};
use anyhow::{Context, Result};
use std::path::PathBuf;
use xshell::{Shell, cmd};

/// The source of the standard library.
pub fn library_source() -> Result<PathBuf> {
    let path = "lib/rustlib/src/rust/library";
    Ok(sysroot_with("rust-src", path)?.join(path))
}

/// A sysroot in which `component` has put `path`. conda-forge's copy is preferred to rustup's,
/// because it leaves the user's toolchain as it is.
fn sysroot_with(component: &str, path: &str) -> Result<PathBuf> {
    let sh = Shell::new()?;
    let sysroot = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
    if sysroot.join(path).exists() {
        return Ok(sysroot);
    }
    if has("micromamba") {
        let banner = cmd!(sh, "rustc --version").read()?;
        let version = banner.split(' ').nth(1).context("rustc printed no version")?;
        return cache::tool(&format!("{component}-{version}"), |dir| {
            cache::install_from_conda_forge(&format!("{component}={version}"), dir)
        });
    }
    announce(format_args!("adding {component} to the Rust toolchain"));
    cmd!(sh, "rustup component add {component}").run()?;
    Ok(sysroot)
}
