//! Compiling for BPF and for other architectures, whose standard libraries Rust does not come with.

use crate::{
    cache,
    debian::{Index, Suite},
    host::{Arch, announce},
};
use anyhow::{Context, Result};
use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};
use xshell::{Cmd, Shell, cmd};

const LIBRARY_SOURCE: &str = "lib/rustlib/src/rust/library";

#[derive(Clone, Copy)]
pub enum Foreign {
    Bpf,
    Linux(Arch),
}

impl Foreign {
    pub fn triple(self) -> String {
        match self {
            Self::Bpf => "bpfel-unknown-none".into(),
            Self::Linux(arch) => format!("{}-unknown-linux-gnu", arch.machine()),
        }
    }

    /// Makes a cargo command compile for this target: with the user's compiler where rustup has the
    /// library's source, and otherwise with Debian's, which has the libraries built.
    pub fn compile<'a>(self, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
        let cargo = cargo.args(["--target", &self.triple()]).env("RUSTC_BOOTSTRAP", "1").quiet();
        Ok(match (library_source()?, self) {
            (Some(_), Self::Bpf) => cargo.arg("-Zbuild-std=core"),
            (Some(_), Self::Linux(_)) => cargo.arg("-Zbuild-std=std"),
            // It may be a release behind.
            (None, _) => cargo.arg("--ignore-rust-version").env("RUSTC", self.debian_rustc()?),
        })
    }

    fn debian_rustc(self) -> Result<PathBuf> {
        let home = cache::tool(&format!("rustc-{}", self.triple()), |dir| {
            let index = Index::fetch(Suite::Backports, Arch::HOST)?;
            // Its own dependencies include a C toolchain, which the machine has.
            index.unpack(&["rustc"], dir)?;
            index.unpack_with_dependencies(&["libstd-rust-dev"], dir)?;
            match self {
                Self::Bpf => index.unpack(&["libstd-rust-dev-bpf"], dir)?,
                Self::Linux(arch) => {
                    Index::fetch(Suite::Backports, arch)?.unpack(&["libstd-rust-dev"], dir)?;
                }
            }
            fs::write(dir.join("rustc"), include_str!("rust/debian-rustc.sh"))?;
            Ok(fs::set_permissions(dir.join("rustc"), Permissions::from_mode(0o755))?)
        })?;
        Ok(home.join("rustc"))
    }
}

/// None if the toolchain lacks it, and rustup cannot add it.
pub fn library_source() -> Result<Option<PathBuf>> {
    static ASKED_RUSTUP: OnceLock<()> = OnceLock::new();
    let (sh, library) = (Shell::new()?, sysroot()?.join(LIBRARY_SOURCE));
    if !library.exists() {
        ASKED_RUSTUP.get_or_init(|| {
            announce("adding rust-src to the Rust toolchain");
            if cmd!(sh, "rustup component add rust-src").quiet().ignore_stderr().run().is_err() {
                announce("rustup cannot add it, so Debian's Rust compiles for other targets");
            }
        });
    }
    Ok(library.canonicalize().ok())
}

/// LLVM's objcopy, which comes with rustc. That of binutils does not know BPF.
pub fn objcopy(sh: &Shell) -> Result<Cmd<'_>> {
    let program = ask_rustc("target-libdir")?.with_file_name("bin").join("rust-objcopy");
    Ok(sh.cmd(program).env("LD_LIBRARY_PATH", sysroot()?.join("lib")).quiet())
}

/// The shared LLVM that comes with rustc, which reads the bitcode of this and of older compilers.
pub struct Llvm {
    directory: PathBuf,
    /// As `-l` takes it. It includes the Rust release.
    pub name: String,
}

impl Llvm {
    pub fn of_rustc() -> Result<Self> {
        let directory = sysroot()?.join("lib");
        let name_of = |file: &Path| {
            let name = file.file_name()?.to_str()?.strip_prefix("lib")?.strip_suffix(".so")?;
            name.starts_with("LLVM-").then(|| name.to_owned())
        };
        let name = Shell::new()?.read_dir(&directory)?.iter().find_map(|file| name_of(file));
        let name = name.context("this Rust has no LLVM of its own; install Rust with rustup")?;
        Ok(Self { directory, name })
    }

    /// The RUSTFLAGS that link a program against it.
    pub fn link_flags(&self) -> String {
        let (directory, name) = (self.directory.display(), &self.name);
        format!("-Clink-arg=-L{directory} -Clink-arg=-l{name} -Clink-arg=-Wl,-rpath,{directory}")
    }
}

fn sysroot() -> Result<PathBuf> {
    ask_rustc("sysroot")
}

fn ask_rustc(path: &str) -> Result<PathBuf> {
    let sh = Shell::new()?;
    Ok(cmd!(sh, "rustc --print {path}").read()?.into())
}
