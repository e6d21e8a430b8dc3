//! Deploys the .deb in a Debian guest as `docs/install.md` says: under systemd, and in containers.

use super::{Machine, WITH_CGO, printed};
use crate::{
    cache, debian, dist,
    fixture::Fixture,
    go::Version,
    host::{Arch, as_root},
    verdict::HEADLINE,
    workspace,
};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};
use tempfile::TempDir;
use xshell::Shell;

const SUITE: &str = "bookworm";
const PACKAGES: &str = "systemd,curl,jq,runc";

#[derive(clap::Args)]
pub struct Options {
    /// Those of this machine's architecture by default
    machines: Vec<Machine>,
    /// Deploy this package instead of a new one
    #[arg(long, value_name = "PATH")]
    deb: Option<PathBuf>,
}

pub fn run(Options { mut machines, deb }: Options) -> Result<()> {
    let is_native = |machine: &Machine| machine.arch() == Arch::HOST;
    ensure!(machines.iter().all(is_native), "only a guest for {} can be built here", Arch::HOST);
    if machines.is_empty() {
        machines.extend(Machine::value_variants().iter().copied().filter(is_native));
    }
    let deb = deb.map_or_else(|| dist::build(Arch::HOST).map(|packages| packages.deb), Ok)?;
    let root = guest_files(&deb.canonicalize()?)?;
    for machine in machines {
        let console = machine.boot(root.path())?;
        for step in printed(&console, "ok") {
            writeln!(io::stdout(), "ok: {step}")?;
        }
        let passed = printed(&console, "passed").next().is_some();
        ensure!(passed, "the next step failed; the console is in {}", machine.log().display());
    }
    Ok(())
}

fn guest_files(deb: &Path) -> Result<TempDir> {
    let sh = Shell::new()?;
    let root = tempfile::tempdir()?;
    sh.change_dir(root.path());
    sh.write_file("init", include_str!("deploy/init.sh"))?;
    sh.copy_file(debian_system()?, "debian.tar")?;
    sh.write_file("check/steps.sh", include_str!("deploy/steps.sh"))?;
    sh.copy_file(deb, "check/gmp-probe.deb")?;
    let program = Fixture::incident(HEADLINE.incident).modes(WITH_CGO.iter().copied());
    sh.copy_file(program.build(Version::NEWEST)?, "check/patient")?;
    for manifest in ["daemonset.yaml", "debug-profile.yaml"] {
        sh.copy_file(workspace::root().join("packaging").join(manifest), "check")?;
    }
    Ok(root)
}

/// A tarball of a minimal installation.
fn debian_system() -> Result<PathBuf> {
    let name = format!("debian-{SUITE}-{}_{}", PACKAGES.replace(',', "-"), Arch::HOST);
    let home = cache::tool(&name, |dir| {
        debian::provide("mmdebstrap", &["mmdebstrap"])?;
        let sh = Shell::new()?;
        let options = ["--quiet", "--variant=apt", "--include", PACKAGES, SUITE];
        let tarball = sh.create_dir(dir)?.join("root.tar");
        Ok(as_root(&sh, "mmdebstrap")?.args(options).arg(tarball).quiet().run()?)
    })?;
    Ok(home.join("root.tar"))
}
