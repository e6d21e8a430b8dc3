//! The ways in which a Go program reaches production.

use crate::{
    cache, checksum, debian,
    fixture::{self, Fixture, Mode},
    go::Version,
    harness::Process,
    host::Arch,
    pgo,
};
use anyhow::Result;
use clap::ValueEnum;
use std::{
    fmt,
    path::{Path, PathBuf},
    process::Command,
};
use xshell::{Shell, cmd};

/// Every build with cgo is linked externally and has C thread-locals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Build {
    Plain,
    Pie,
    Trimpath,
    /// `-N -l`
    Unoptimised,
    Cgo,
    CgoPie,
    /// cgo and PIE, linked by lld
    Lld,
    Static,
    Race,
    CShared,
    CArchive,
    /// cgo, rewritten as conda and Nix do
    Patchelf,
    /// With parts of the scheduler inlined
    Pgo,
    /// The culprit is in a Go plugin
    Plugin,
}

impl Build {
    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    pub fn calls_c(self) -> bool {
        !matches!(
            self,
            Self::Plain | Self::Pie | Self::Trimpath | Self::Unoptimised | Self::Pgo | Self::Plugin
        )
    }

    pub fn exists_in(self, version: Version) -> bool {
        self != Self::Pgo || version.minor >= pgo::OLDEST_MINOR
    }

    /// The function that holds the P. A plugin's package is named for its module.
    pub fn culprit(self) -> &'static str {
        if self == Self::Plugin { "fixture.hold" } else { "main.hold" }
    }

    fn fixture(self) -> Fixture {
        let modes: &[Mode] = match self {
            Self::Plain | Self::Cgo | Self::Patchelf | Self::Plugin => &[],
            Self::Pgo => &[Mode::Pgo],
            Self::Pie | Self::CgoPie => &[Mode::Pie],
            Self::Trimpath => &[Mode::Trimpath],
            Self::Unoptimised => &[Mode::Unoptimised],
            Self::Lld => &[Mode::Pie, Mode::Lld],
            Self::Static => &[Mode::Static],
            Self::Race => &[Mode::Race],
            Self::CShared => &[Mode::CShared],
            Self::CArchive => &[Mode::CArchive],
        };
        let name = match self {
            Self::Plugin => "holds_in_plugin",
            _ if self.calls_c() => "holds_in_c",
            _ => "holds_in_syscall",
        };
        Fixture::program("binaries", name).modes(modes.iter().copied())
    }

    /// Keeps the symbol table and DWARF, for tests to compare with.
    pub fn unstripped(self, version: Version, arch: Arch) -> Result<Program> {
        self.make(self.fixture().arch(arch), version, arch)
    }

    pub fn stripped(self, version: Version) -> Result<Program> {
        self.make(self.fixture().stripped(), version, Arch::HOST)
    }

    fn make(self, fixture: Fixture, version: Version, arch: Arch) -> Result<Program> {
        if self == Self::Lld {
            debian::provide("ld.lld", &["lld"])?;
        }
        let built = fixture.build(version)?;
        let (sh, host) = (Shell::new()?, fixture::dir().join("binaries/host.c"));
        let executable = match self {
            Self::CShared => derive(&built, &host, |out| {
                Ok(sh.cmd(arch.gcc()?).arg(&host).args(["-ldl", "-o"]).arg(out).quiet().run()?)
            })?,
            Self::CArchive => derive(&built, &host, |out| {
                let gcc = arch.gcc()?;
                Ok(cmd!(sh, "{gcc} -DARCHIVE {host} {built} -pthread -o {out}").quiet().run()?)
            })?,
            Self::Patchelf => derive(&built, &built, |out| {
                debian::provide("patchelf", &["patchelf"])?;
                // Too long to fit in place, so that sections and segments must move.
                let rpath = "/nonexistent".repeat(400);
                Ok(cmd!(sh, "patchelf --set-rpath {rpath} --output {out} {built}").quiet().run()?)
            })?,
            _ => built.clone(),
        };
        let rule =
            Fixture::new("rule", ["binaries/plugin"]).mode(Mode::Plugin).stripped().arch(arch);
        let plugin = (self == Self::Plugin).then(|| rule.build(version)).transpose()?;
        Ok(Program { library: (self == Self::CShared).then_some(built), plugin, executable })
    }
}

/// An executable that `make` writes beside `built`, again only when `source` changes.
fn derive(built: &Path, source: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let home = built.with_file_name(&checksum::sha256(std::fs::read(source)?)[..12]);
    cache::make_once(&home, |partial| {
        std::fs::create_dir_all(partial)?;
        make(&partial.join("program"))
    })?;
    Ok(home.join("program"))
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// A built program from `fixtures/binaries`.
#[derive(Clone, Debug)]
pub struct Program {
    pub executable: PathBuf,
    /// What the executable loads, if the Go code is there.
    pub library: Option<PathBuf>,
    pub plugin: Option<PathBuf>,
}

impl Program {
    pub fn go_file(&self) -> &Path {
        self.library.as_ref().unwrap_or(&self.executable)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.library).args(&self.plugin);
        command
    }

    pub fn start(&self) -> Result<Process> {
        let mut process = Process::spawn(&mut self.command())?;
        process.await_stderr("ready")?;
        Ok(process)
    }
}
