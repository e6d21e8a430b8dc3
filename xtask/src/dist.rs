//! Release packages: a tarball and a .deb for each architecture, around one static binary.

pub mod check;

use crate::{
    checksum, debian,
    host::{Arch, announce},
    rust::Foreign,
    workspace,
};
use anyhow::Result;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Relative to the prefix, which is `/usr` in the .deb and usually `/usr/local` for the tarball.
const UNIT_DIR: &str = "lib/systemd/system";

pub struct Packages {
    arch: Arch,
    tarball: PathBuf,
    pub(crate) deb: PathBuf,
}

fn dir() -> PathBuf {
    workspace::target_dir().join("dist")
}

/// Builds the packages for `arch` in `target/dist`.
pub fn build(arch: Arch) -> Result<Packages> {
    debian::provide("dpkg-deb", &["dpkg"])?;
    let sh = workspace::shell()?;
    let stage = tempfile::tempdir()?;
    let root = stage.path().join("root");
    let prefix = root.join("usr");
    install_into(&sh, &prefix, arch)?;
    sh.write_file(root.join("DEBIAN/control"), control_file(arch))?;
    sh.copy_file("packaging/debian-postinst", root.join("DEBIAN/postinst"))?;
    // Whatever the builder's umask is.
    cmd!(sh, "chmod --recursive u=rwX,go=rX {root}").quiet().run()?;

    let name = format!("gmp-probe-{VERSION}-linux-{arch}");
    let tarball = sh.create_dir(dir())?.join(format!("{name}.tar.gz"));
    let deb = dir().join(format!("gmp-probe_{VERSION}_{arch}.deb"));
    cmd!(sh, "tar --create --gzip --file {tarball} --owner=root --group=root --sort=name")
        .args([&format!("--transform=s/^usr/{name}/"), "--directory"])
        .args([&root, Path::new("usr")])
        .quiet()
        .run()?;
    cmd!(sh, "dpkg-deb --root-owner-group -Zxz --build {root} {deb}").quiet().read()?;
    for package in [&tarball, &deb] {
        let checksum = checksum::sha256(sh.read_binary_file(package)?);
        let name = package.file_name().unwrap_or_default().display();
        sh.write_file(package.with_added_extension("sha256"), format!("{checksum}  {name}\n"))?;
        announce(format_args!("built {}", package.display()));
    }
    Ok(Packages { arch, tarball, deb })
}

/// Builds a gmp-probe that needs no library at run time, and returns its path.
pub fn build_static(arch: Arch) -> Result<PathBuf> {
    crate::bpf::ensure_current()?;
    let sh = workspace::shell()?;
    let mut cargo = cmd!(sh, "cargo rustc --release --locked --package gmp-probe --bin gmp-probe");
    let mut output = workspace::target_dir();
    if arch != Arch::HOST {
        let triple = Foreign::Linux(arch).triple();
        let linker = format!("--config=target.{triple}.linker={:?}", arch.gcc()?);
        cargo = Foreign::Linux(arch).compile(cargo.arg(linker))?;
        output.push(triple);
    }
    // Only the last link differs from an ordinary build, so all the rest is shared with one.
    cargo.args(["--", "-Ctarget-feature=+crt-static"]).run()?;
    Ok(output.join("release/gmp-probe"))
}

fn install_into(sh: &Shell, prefix: &Path, arch: Arch) -> Result<()> {
    sh.copy_file(build_static(arch)?, sh.create_dir(prefix.join("bin"))?)?;
    sh.copy_file("packaging/gmp-probe.service", sh.create_dir(prefix.join(UNIT_DIR))?)?;
    let sysusers = sh.create_dir(prefix.join("lib/sysusers.d"))?;
    sh.copy_file("packaging/sysusers.conf", sysusers.join("gmp-probe.conf"))?;

    let share = prefix.join("share");
    cmd!(sh, "cargo run --release --locked --package gmp-probe-manual -- {share}").quiet().run()?;
    let man = share.join("man");
    cmd!(sh, "gzip --recursive --best --no-name {man}").quiet().run()?;

    let doc = sh.create_dir(share.join("doc/gmp-probe"))?;
    let documents = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];
    Ok(cmd!(sh, "cp --recursive {documents...} {doc}").quiet().run()?)
}

fn control_file(arch: Arch) -> String {
    let rest = include_str!("../../packaging/debian-control");
    format!("Package: gmp-probe\nVersion: {VERSION}\nArchitecture: {arch}\n{rest}")
}
