//! Go toolchains, one for each supported minor version.

use crate::{
    cache, checksum, debian,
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

/// A release of Go 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub minor: u8,
    pub patch: u8,
}

impl Version {
    pub const ALL: [Self; 10] = [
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
        Ok(Self { root: home.join("go"), version })
    }

    /// Any supported toolchain: the one on PATH, or whichever is the easiest to get.
    pub fn any() -> Result<Self> {
        if !has("micromamba") && has("apt-get") {
            debian::provide("go", &["golang-go"])?;
        }
        let usable = Self::on_path("local").filter(|go| go.version >= Version::OLDEST);
        usable.map_or_else(|| Self::get(Version::NEWEST), Ok)
    }

    /// What the `go` on PATH becomes under a value of GOTOOLCHAIN. From 1.21, it fetches other
    /// releases itself, through the user's module proxy.
    fn on_path(gotoolchain: &str) -> Option<Self> {
        let sh = Shell::new().ok()?;
        let go_env = cmd!(sh, "go env GOVERSION GOROOT").env("GOTOOLCHAIN", gotoolchain);
        let answer = go_env.env_remove("GOROOT").read().ok()?;
        let (release, root) = answer.split_once('\n')?;
        let (minor, patch) = release.strip_prefix("go1.")?.split_once('.')?;
        let version = Version { minor: minor.parse().ok()?, patch: patch.parse().ok()? };
        Some(Self { root: root.into(), version })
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
    if has("micromamba") {
        return cache::install_from_conda_forge("go", &version.to_string(), dir);
    }
    let sh = Shell::new()?;
    sh.change_dir(sh.create_dir(dir)?);
    match Toolchain::on_path(&format!("go{version}")) {
        Some(found) if found.version == version => Ok(symlink(found.root, dir.join("go"))?),
        _ => download(&sh, version),
    }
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
