//! System packages.

use crate::{
    cache,
    host::{announce, as_root, has},
};
use anyhow::{Context, Result, ensure};
use std::sync::OnceLock;
use xshell::{Shell, cmd};

const WAIT_FOR_LOCK: [&str; 2] = ["-o", "DPkg::Lock::Timeout=300"];

/// Installs `packages` unless `program` is on PATH, which satisfies other distributions too.
pub fn provide(program: &str, packages: &[&str]) -> Result<()> {
    if has(program) { Ok(()) } else { install(packages) }
}

/// Installs those of `packages` that are missing, without starting or enabling their services.
pub fn install(packages: &[&str]) -> Result<()> {
    require_apt(packages)?;
    let sh = Shell::new()?;
    let _lock = cache::lock(&cache::dir()?.join("apt.lock"))?;
    let missing: Vec<_> = packages.iter().copied().filter(|p| !is_installed(&sh, p)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    announce(format_args!("installing with apt-get, as root: {names}"));
    update_index(&sh)?;
    as_root(&sh, "env")?
        // Maintainer scripts start nothing when systemd is "offline" and the runlevel is "halt".
        .args(["SYSTEMD_OFFLINE=1", "RUNLEVEL=0", "DEBIAN_FRONTEND=noninteractive"])
        .args(["apt-get", "install", "-qq", "--no-install-recommends"])
        .args(WAIT_FOR_LOCK)
        .args(missing)
        .quiet()
        .ignore_stdout()
        .run()
        .with_context(|| format!("cannot install {names}"))
}

fn require_apt(packages: &[&str]) -> Result<()> {
    ensure!(
        has("apt-get"),
        "this needs the Debian packages {}, and there is no apt-get here: \
         install your distribution's equivalents",
        packages.join(", ")
    );
    Ok(())
}

fn is_installed(sh: &Shell, package: &str) -> bool {
    let format = "${db:Status-Status}";
    let status = cmd!(sh, "dpkg-query --show --showformat {format} {package}").ignore_stderr();
    status.read().is_ok_and(|status| status == "installed")
}

/// Once a run: a new machine has no index, and an old index names files that mirrors have dropped.
fn update_index(sh: &Shell) -> Result<()> {
    static UPDATED: OnceLock<()> = OnceLock::new();
    if UPDATED.get().is_none() {
        as_root(sh, "apt-get")?.args(["update", "-qq"]).quiet().run()?;
        UPDATED.get_or_init(|| ());
    }
    Ok(())
}
