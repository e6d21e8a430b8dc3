//! Builds the Go programs under `fixtures/`.
//!
//! ```no_run
//! use xtask::{fixture::{Fixture, Mode}, go::Version};
//!
//! let binary = Fixture::incident("cgo_p_held").stripped().mode(Mode::Pie).build(Version::minor(22))?;
//! # anyhow::Ok(())
//! ```

use crate::{
    cache, checksum,
    debian::{Index, Suite},
    go::{Toolchain, Version},
    host::Arch,
    workspace,
};
use anyhow::{Context, Result};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};
use xshell::Shell;

/// A way to build a program. Modes combine as far as Go allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// No symbol table and no DWARF.
    Stripped,
    Pie,
    /// Linked externally, with the C library inside.
    Static,
    /// Linked by lld, which leaves relocated words zero in the file.
    Lld,
    Trimpath,
    /// `-N -l`, as debuggers want it.
    Unoptimised,
    Race,
    /// Gives `libNAME.so`, with `libNAME.h` beside it if anything is exported.
    CShared,
    /// Gives `libNAME.a`, with `libNAME.h` beside it if anything is exported.
    CArchive,
    /// Gives `libNAME.so`, for Go's `plugin` package.
    Plugin,
    /// With a profile that inlines small functions of the scheduler out of existence.
    Pgo,
}

impl Mode {
    fn needs_cgo(self) -> bool {
        !matches!(self, Self::Stripped | Self::Pie | Self::Trimpath | Self::Unoptimised | Self::Pgo)
    }

    fn build_flag(self) -> Option<&'static str> {
        match self {
            Self::Pie => Some("-buildmode=pie"),
            Self::Trimpath => Some("-trimpath"),
            Self::Unoptimised => Some("-gcflags=all=-N -l"),
            Self::Race => Some("-race"),
            Self::CShared => Some("-buildmode=c-shared"),
            Self::CArchive => Some("-buildmode=c-archive"),
            Self::Plugin => Some("-buildmode=plugin"),
            Self::Pgo | Self::Stripped | Self::Static | Self::Lld => None,
        }
    }

    fn linker_flags(self) -> Option<&'static str> {
        match self {
            Self::Stripped => Some("-s -w"),
            Self::Static => Some("-linkmode=external -extldflags=-static"),
            Self::Lld => Some("-linkmode=external -extldflags=-fuse-ld=lld"),
            _ => None,
        }
    }
}

/// A Go program and the way to build it. Its sources form one package, so they may include C and
/// assembly, and their build constraints apply.
#[derive(Clone, Debug)]
pub struct Fixture {
    name: String,
    sources: Vec<PathBuf>,
    modes: BTreeSet<Mode>,
    arch: Arch,
}

impl Fixture {
    /// The program `name`, from files or directories given relative to `fixtures/`.
    pub fn new(name: &str, sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let sources = sources.into_iter().map(|source| dir().join(source)).collect();
        Self { name: name.into(), sources, modes: BTreeSet::new(), arch: Arch::HOST }
    }

    /// `fixtures/FOLDER/NAME.go`, with the files that the programs in that folder share.
    pub fn program(folder: &str, name: &str) -> Self {
        let folder = dir().join(folder);
        // A missing folder is reported by the build, which cannot find the program.
        let mut sources = workspace::files_under(&folder).unwrap_or_default();
        sources.retain(|file| is_shared(file));
        sources.push(folder.join(format!("{name}.go")));
        Self::new(name, sources)
    }

    pub fn incident(name: &str) -> Self {
        Self::program("incidents", name)
    }

    pub fn stripped(self) -> Self {
        self.mode(Mode::Stripped)
    }

    pub fn mode(self, mode: Mode) -> Self {
        self.modes([mode])
    }

    pub fn modes(mut self, modes: impl IntoIterator<Item = Mode>) -> Self {
        self.modes.extend(modes);
        self
    }

    pub fn arch(self, arch: Arch) -> Self {
        Self { arch, ..self }
    }

    /// The path of the built program. Builds are shared, so copy one before changing it.
    pub fn build(&self, version: Version) -> Result<PathBuf> {
        self.build_with(&Toolchain::get(version)?)
    }

    pub fn build_with(&self, toolchain: &Toolchain) -> Result<PathBuf> {
        let Self { name, modes, arch, .. } = self;
        let files = self.files()?;
        let sources = checksum::of_files(&dir(), &files)?;
        let key = checksum::sha256(format!("{sources} {modes:?} {arch} {toolchain:?}"));
        let version = toolchain.version;
        let home = build_dir().join(format!("{name}-{version}-{}", &key[..12]));
        cache::make_once(&home, |partial| self.compile(toolchain, &files, partial))
            .with_context(|| format!("cannot build {name} {modes:?} with Go {version}"))?;
        Ok(home.join(self.file_name()))
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let listings = self.sources.iter().map(|source| workspace::files_under(source));
        Ok(listings.collect::<Result<Vec<_>>>()?.concat())
    }

    fn file_name(&self) -> String {
        if self.modes.contains(&Mode::CShared) || self.modes.contains(&Mode::Plugin) {
            format!("lib{}.so", self.name)
        } else if self.modes.contains(&Mode::CArchive) {
            format!("lib{}.a", self.name)
        } else {
            self.name.clone()
        }
    }

    fn compile(&self, toolchain: &Toolchain, files: &[PathBuf], out: &Path) -> Result<()> {
        let sh = Shell::new()?;
        sh.change_dir(sh.create_dir(out.join("src"))?);
        let (mut calls_c, mut has_libraries) = (false, false);
        for file in files {
            sh.copy_file(file, ".")?;
            let source = sh.read_file(file)?;
            calls_c |= source.contains("\nimport \"C\"") || source.contains("\t\"plugin\"\n");
            has_libraries |= imports_libraries(&source);
        }
        let minor = toolchain.version.minor;
        sh.write_file("go.mod", format!("module fixture\n\ngo 1.{minor}\n"))?;
        let cgo = calls_c || self.modes.iter().any(|mode| mode.needs_cgo());

        let mut linker_flags: Vec<_> = self.modes.iter().filter_map(|m| m.linker_flags()).collect();
        // Some programs reach into the runtime, as libraries that call C without cgo do.
        linker_flags.extend((minor >= 23).then_some("-checklinkname=0"));
        let mut build = toolchain
            .go(&sh)
            .args(["build", "-ldflags", &linker_flags.join(" "), "-o"])
            .arg(out.join(self.file_name()))
            .args(self.modes.iter().filter_map(|mode| mode.build_flag()))
            // Git refuses a checkout that belongs to another user, as it does under sudo.
            .args((minor >= 18).then_some("-buildvcs=false"))
            .env("GOARCH", self.arch.to_string())
            .env("CGO_ENABLED", if cgo { "1" } else { "0" });
        if self.modes.contains(&Mode::Pgo) {
            let profile = sh.current_dir().join("hot.profile");
            sh.write_file(&profile, crate::pgo::profile(toolchain)?)?;
            build = build.arg(format!("-gcflags=all=-pgoprofile={}", profile.display()));
        }
        if cgo {
            build = build.env("CC", self.arch.gcc()?);
        }
        if has_libraries {
            let gopath = [("GO111MODULE", "off".into()), ("GOPATH", libraries()?)];
            toolchain.go(&sh).arg("vet").envs(gopath.clone()).env("CGO_ENABLED", "0").run()?;
            build = build.envs(gopath);
        }
        Ok(build.run()?)
    }
}

/// Whether a Go file imports more than the standard library.
pub fn imports_libraries(source: &str) -> bool {
    ["\"github.com/", "\"golang.org/", "\"google.golang.org/"].iter().any(|it| source.contains(it))
}

/// A GOPATH with Debian's sources of x/sync, pgx and gRPC.
fn libraries() -> Result<PathBuf> {
    const PACKAGES: [&str; 3] =
        ["golang-golang-x-sync-dev", "golang-github-jackc-pgx-v4-dev", "golang-google-grpc-dev"];
    let unpack = |dir: &Path| {
        Index::fetch(Suite::Backports, Arch::HOST)?.unpack_with_dependencies(&PACKAGES, dir)
    };
    Ok(cache::tool("go-libraries", unpack)?.join("usr/share/gocode"))
}

/// Whether `file` is part of every program in its folder: `harness*.go` and C headers are.
fn is_shared(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("harness") || name.ends_with(".h")
}

pub fn dir() -> PathBuf {
    workspace::root().join("fixtures")
}

/// Where built programs are kept.
pub fn build_dir() -> PathBuf {
    workspace::target_dir().join("fixtures")
}
