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

const BACKPORTS: &str = "trixie-backports";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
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
    let install = |dir: &Path| Index::fetch(Suite::Own, arch)?.unpack(&[package], dir);
    cache::tool(&format!("{package}_{arch}"), install)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    /// What this machine's sources offer.
    Own,
    /// Debian 13 with its backports, from the same mirror, for what is too new for Debian 12.
    Backports,
}

/// The packages of a suite for an architecture. It is kept apart from the system's own index, so it
/// needs neither root nor `dpkg --add-architecture`.
pub struct Index {
    sh: Shell,
    options: Vec<String>,
    _lock: File,
}

impl Index {
    pub fn fetch(suite: Suite, arch: Arch) -> Result<Self> {
        ensure!(has("apt-get"), "this needs a Debian package, and there is no apt-get here");
        let home = cache::dir()?.join(format!("apt-{suite:?}-{arch}").to_lowercase());
        let lock = cache::lock(&home.join("index.lock"))?;
        let sh = Shell::new()?;
        sh.create_dir(home.join("lists/partial"))?;
        let mut options = vec![
            format!("-oAPT::Architecture={arch}"),
            format!("-oAPT::Architectures={arch}"),
            "-oAPT::Sandbox::User=root".into(),
            format!("-oDir::Cache={}", home.display()),
            format!("-oDir::State::Lists={}/lists", home.display()),
            "-oDir::State::Status=/dev/null".into(),
        ];
        if suite == Suite::Backports {
            let (mirror, sources) = (mirror(arch)?, home.join("sources.list"));
            let line = |suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
            sh.write_file(&sources, line("trixie") + &line(BACKPORTS))?;
            options.extend([
                format!("-oDir::Etc::SourceList={}", sources.display()),
                "-oDir::Etc::SourceParts=/dev/null".into(),
                format!("-oAPT::Default-Release={BACKPORTS}"),
            ]);
        }
        sh.cmd("apt-get").args(&options).args(["update", "-qq"]).quiet().run()?;
        Ok(Self { sh, options, _lock: lock })
    }

    /// The names of the packages that start with `prefix`.
    pub fn names(&self, prefix: &str) -> Result<Vec<String>> {
        let Self { sh, options, .. } = self;
        let names = cmd!(sh, "apt-cache {options...} pkgnames {prefix}").read()?;
        Ok(names.lines().map(String::from).collect())
    }

    pub fn unpack(&self, packages: &[&str], dir: &Path) -> Result<()> {
        let Self { sh, options, .. } = self;
        let downloads = tempfile::tempdir()?;
        let _in_downloads = sh.push_dir(downloads.path());
        cmd!(sh, "apt-get {options...} download -qq {packages...}").quiet().run()?;
        sh.create_dir(dir)?;
        for archive in sh.read_dir(".")? {
            cmd!(sh, "dpkg-deb --extract {archive} {dir}").quiet().run()?;
        }
        Ok(())
    }

    pub fn unpack_with_dependencies(&self, packages: &[&str], dir: &Path) -> Result<()> {
        let Self { sh, options, .. } = self;
        let install = cmd!(sh, "apt-get {options...} install --simulate --no-install-recommends");
        let plan = install.args(packages).read()?;
        let needed = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        self.unpack(&needed.collect::<Vec<_>>(), dir)
    }
}

/// Where this machine gets Debian's own packages.
fn mirror(arch: Arch) -> Result<String> {
    let Index { sh, options, .. } = &Index::fetch(Suite::Own, arch)?;
    let (format, label) = ("$(REPO_URI)", "Label: Debian");
    let mirrors = cmd!(sh, "apt-get {options...} indextargets --format {format} {label}").read()?;
    Ok(mirrors.lines().next().context("apt's sources name no mirror of Debian")?.into())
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
