//! The machine that xtask runs on, and the ones that it builds for.

use anyhow::{Result, ensure};
use std::{ffi::OsStr, fmt};
use xshell::{Cmd, Shell};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Arch {
    #[value(alias = "x86_64")]
    Amd64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// The name that Rust, GCC and QEMU use. `Display` gives that of Go and Debian.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// The C compiler for this architecture, installed if it is missing.
    pub fn gcc(self) -> Result<String> {
        if self == Self::HOST {
            crate::debian::provide("gcc", &["gcc", "libc6-dev"])?;
            return Ok("gcc".into());
        }
        let gcc = format!("{}-linux-gnu-gcc", self.machine());
        let compiler = format!("gcc-{}-linux-gnu", self.machine().replace('_', "-"));
        crate::debian::provide(&gcc, &[&compiler, &format!("libc6-dev-{self}-cross")])?;
        Ok(gcc)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

/// Tells the user what is about to happen.
pub fn announce(message: impl fmt::Display) {
    eprintln!("xtask: {message}");
}

pub fn has(program: &str) -> bool {
    which::which(program).is_ok()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A command that runs as root: through sudo, unless we are root already.
pub fn as_root<'a>(sh: &'a Shell, program: impl AsRef<OsStr>) -> Result<Cmd<'a>> {
    let program = program.as_ref();
    if is_root() {
        return Ok(sh.cmd(program));
    }
    ensure!(has("sudo"), "{} needs root: install sudo, or run this as root", program.display());
    Ok(sh.cmd("sudo").arg(program))
}
