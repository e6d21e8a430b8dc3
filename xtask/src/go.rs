//! Go toolchains, one for each supported minor version.

use crate::{
    cache, checksum,
    debian::{self, Index, Suite},
    host::{Arch, has},
};
use anyhow::{Context, Result, ensure};
use std::{
    fmt,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    str::FromStr,
};
use xshell::{Cmd, Shell, cmd};

const NEWEST_IN_CONDA_FORGE: Version = Version::minor(26);

/// A release of Go 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub minor: u8,
    pub patch: u8,
}

impl Version {
    pub const ALL: [Self; 11] = [
        Self { minor: 17, patch: 8 },
        Self { minor: 18, patch: 5 },
        Self { minor: 19, patch: 9 },
        Self { minor: 20, patch: 14 },
        Self { minor: 21, patch: 13 },
        Self { minor: 22, patch: 12 },
        Self { minor: 23, patch: 12 },
        Self { minor: 24, patch: 13 },
        Self { minor: 25, patch: 10 },
        Self { minor: 26, patch: 3 },
        Self { minor: 27, patch: 5 },
    ];
    pub const OLDEST: Self = Self::ALL[0];
    pub const NEWEST: Self = Self::ALL[Self::ALL.len() - 1];

    /// The pinned release of Go 1.`minor`.
    ///
    /// # Panics
    /// If there is none. Parse the version instead when a user typed it.
    pub const fn minor(minor: u8) -> Self {
        Self::ALL[(minor - Self::OLDEST.minor) as usize]
    }

    fn of_release(release: &str) -> Option<Self> {
        let (minor, patch) = release.strip_prefix("go1.")?.split_once('.')?;
        Some(Self { minor: minor.parse().ok()?, patch: patch.parse().ok()? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("1.{}.{}", self.minor, self.patch))
    }
}

impl FromStr for Version {
    type Err = anyhow::Error;

    /// Takes `1.22`, `go1.22` or the pinned release in full.
    fn from_str(text: &str) -> Result<Self> {
        let wanted = text.trim_start_matches("go");
        let matches = |v: &Self| wanted == format!("1.{}", v.minor) || wanted == v.to_string();
        Self::ALL.into_iter().find(matches).with_context(|| {
            format!("choose a Go version from 1.{} to 1.{}", Self::OLDEST.minor, Self::NEWEST.minor)
        })
    }
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    /// GOROOT, with the runtime's source.
    pub root: PathBuf,
    pub version: Version,
}

impl Toolchain {
    /// The toolchain of `version`, installed in the cache if it is missing.
    pub fn get(version: Version) -> Result<Self> {
        let home = cache::tool(&format!("go-{version}"), |dir| install(version, dir))?;
        let root = home.join("go");
        // Debian offers only its latest patch release.
        let release = Shell::new()?.read_file(root.join("VERSION"))?;
        let version = release.lines().next().and_then(Version::of_release).unwrap_or(version);
        Ok(Self { root, version })
    }

    /// The newest toolchain if it can be had, and otherwise any supported one on PATH.
    pub fn any() -> Result<Self> {
        Self::get(Version::NEWEST).or_else(|error| {
            Self::on_path("local").filter(|go| go.version >= Version::OLDEST).ok_or(error)
        })
    }

    /// What the `go` on PATH becomes under a value of GOTOOLCHAIN. From 1.21, it fetches other
    /// releases itself, through the user's module proxy.
    fn on_path(gotoolchain: &str) -> Option<Self> {
        let sh = Shell::new().ok()?;
        let go_env = cmd!(sh, "go env GOVERSION GOROOT").env("GOTOOLCHAIN", gotoolchain);
        let answer = go_env.env_remove("GOROOT").read().ok()?;
        let (release, root) = answer.split_once('\n')?;
        Some(Self { root: root.into(), version: Version::of_release(release)? })
    }

    /// The `go` command, unaffected by the user's own Go settings.
    pub fn go<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        sh.cmd(self.root.join("bin/go"))
            .env("GOROOT", &self.root)
            .envs([("GOTOOLCHAIN", "local"), ("GOENV", "off"), ("GOWORK", "off"), ("GOFLAGS", "")])
            // conda-forge's Go defaults to a compiler from conda-forge.
            .env("CC", "gcc")
            .quiet()
    }
}

/// Leaves a GOROOT at `dir/go`.
fn install(version: Version, dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    if has("micromamba") && version <= NEWEST_IN_CONDA_FORGE {
        return cache::install_from_conda_forge("go", &version.to_string(), dir);
    }
    sh.change_dir(sh.create_dir(dir)?);
    match Toolchain::on_path(&format!("go{version}")) {
        Some(found) if found.version == version => Ok(symlink(found.root, dir.join("go"))?),
        _ if version > NEWEST_IN_CONDA_FORGE && unpack_from_debian(version, dir).is_ok() => Ok(()),
        _ => download(&sh, version),
    }
}

fn unpack_from_debian(Version { minor, .. }: Version, dir: &Path) -> Result<()> {
    let index = Index::fetch(Suite::Backports, Arch::HOST)?;
    index.unpack_with_dependencies(&[&format!("golang-1.{minor}-go")], dir)?;
    Ok(symlink(format!("usr/lib/go-1.{minor}"), dir.join("go"))?)
}

fn download(sh: &Shell, version: Version) -> Result<()> {
    debian::provide("curl", &["curl", "ca-certificates"])?;
    let url = format!("https://dl.google.com/go/go{version}.linux-{}.tar.gz", Arch::HOST);
    let archive = "go.tar.gz";
    let published = cmd!(sh, "curl -fsSL {url}.sha256").read()?;
    cmd!(sh, "curl -fsSL -o {archive} {url}").run()?;
    let checksum = checksum::sha256(sh.read_binary_file(archive)?);
    ensure!(checksum == published.trim(), "{url} does not match its published checksum");
    cmd!(sh, "tar -xzf {archive}").run()?;
    Ok(sh.remove_path(archive)?)
}
