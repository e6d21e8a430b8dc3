//! System packages.

use crate::{
    cache,
    host::{Arch, announce, as_root, has},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::OnceLock,
};
use xshell::{Shell, cmd};

const WAIT_FOR_LOCK: [&str; 2] = ["-o", "DPkg::Lock::Timeout=300"];

/// Installs `packages` unless `program` is on PATH, which satisfies other distributions too.
pub fn provide(program: &str, packages: &[&str]) -> Result<()> {
    if has(program) { Ok(()) } else { install(packages) }
}

/// Installs those of `packages` that are missing, without starting their services.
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
        // systemctl ignores the maintainer scripts' requests to start a service when "offline".
        .args(["SYSTEMD_OFFLINE=1", "DEBIAN_FRONTEND=noninteractive"])
        .args(["apt-get", "install", "-qq", "--no-install-recommends"])
        .args(WAIT_FOR_LOCK)
        .args(missing)
        .quiet()
        .ignore_stdout()
        .run()
        .with_context(|| format!("cannot install {names}"))
}

/// The directory that holds the files of `package`, which is unpacked into the cache without its
/// dependencies. Servers are got this way: it needs no root, and adds no service to the machine.
pub fn unpack(package: &str, arch: Arch) -> Result<PathBuf> {
    cache::tool(&format!("{package}_{arch}"), |dir| Index::fetch(arch)?.unpack(package, dir))
}

/// The packages that this machine's sources offer for an architecture. It is kept apart from the
/// system's own index, so it needs neither root nor `dpkg --add-architecture`.
pub struct Index {
    sh: Shell,
    options: Vec<String>,
    _lock: File,
}

impl Index {
    pub fn fetch(arch: Arch) -> Result<Self> {
        ensure!(has("apt-get"), "this needs a Debian package, and there is no apt-get here");
        let home = cache::dir()?.join(format!("apt-{arch}"));
        let lock = cache::lock(&home.join("index.lock"))?;
        let sh = Shell::new()?;
        sh.create_dir(home.join("partial"))?;
        let options = vec![
            format!("-oAPT::Architecture={arch}"),
            format!("-oAPT::Architectures={arch}"),
            "-oAPT::Sandbox::User=root".into(),
            format!("-oDir::Cache={}", home.display()),
            format!("-oDir::State::Lists={}", home.display()),
            "-oDir::State::Status=/dev/null".into(),
        ];
        sh.cmd("apt-get").args(&options).args(["update", "-qq"]).quiet().run()?;
        Ok(Self { sh, options, _lock: lock })
    }

    /// The names of the packages that start with `prefix`.
    pub fn names(&self, prefix: &str) -> Result<Vec<String>> {
        let Self { sh, options, .. } = self;
        let names = cmd!(sh, "apt-cache {options...} pkgnames {prefix}").read()?;
        Ok(names.lines().map(String::from).collect())
    }

    pub fn unpack(&self, package: &str, dir: &Path) -> Result<()> {
        let Self { sh, options, .. } = self;
        let downloads = tempfile::tempdir()?;
        let _in_downloads = sh.push_dir(downloads.path());
        cmd!(sh, "apt-get {options...} download -qq {package}").quiet().run()?;
        let archives = sh.read_dir(".")?;
        Ok(cmd!(sh, "dpkg-deb --extract {archives...} {dir}").quiet().run()?)
    }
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
