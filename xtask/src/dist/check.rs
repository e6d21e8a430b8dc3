//! Installs gmp-probe as users do, outside the checkout, and has it diagnose the headline incident.

use super::{Packages, UNIT_DIR};
use crate::{
    debian,
    go::Version,
    harness,
    host::{Arch, announce, as_root},
    verdict::HEADLINE,
    workspace,
};
use anyhow::{Context, Result, ensure};
use std::{path::Path, time::Duration};
use xshell::{Shell, cmd};

const CONTENTS: [&str; 7] = [
    "bin/gmp-probe",
    "lib/sysusers.d/gmp-probe.conf",
    "share/man/man1/gmp-probe.1.gz",
    "share/bash-completion/completions/gmp-probe",
    "share/fish/vendor_completions.d/gmp-probe.fish",
    "share/zsh/vendor-completions/_gmp-probe",
    "share/doc/gmp-probe/LICENSE-MIT",
];

/// A binary for another architecture cannot run here; `cargo xtask vm` runs it.
pub fn packages(Packages { arch, tarball, deb }: &Packages) -> Result<()> {
    let sh = Shell::new()?;
    let scratch = tempfile::tempdir()?;
    sh.change_dir(scratch.path());
    let local = sh.create_dir("local")?;
    cmd!(sh, "tar --extract --file {tarball} --strip-components=1 -C {local}").quiet().run()?;
    cmd!(sh, "dpkg-deb --extract {deb} .").quiet().run()?;

    for (package, prefix) in [("the tarball", local), ("the .deb", scratch.path().join("usr"))] {
        for file in CONTENTS {
            ensure!(prefix.join(file).is_file(), "{package} for {arch} lacks {file}");
        }
        let binary = prefix.join("bin/gmp-probe");
        let segments = cmd!(sh, "readelf --program-headers {binary}").read()?;
        ensure!(!segments.contains("INTERP"), "{package} for {arch} needs a dynamic loader");
        if *arch == Arch::HOST {
            verify_unit(&sh, &prefix)?;
            diagnose(&prefix, package)?;
        }
    }
    Ok(())
}

/// Installs the last commit. Without `--locked`, which users forget, cargo chooses every version anew.
pub fn cargo_install() -> Result<()> {
    let sh = Shell::new()?;
    let scratch = tempfile::tempdir()?;
    let prefix = scratch.path();
    sh.change_dir(prefix);
    let url = format!("file://{}", workspace::root().display());
    cmd!(sh, "cargo install --git {url} gmp-probe --root {prefix}").run()?;
    diagnose(prefix, "cargo install")
}

fn verify_unit(sh: &Shell, prefix: &Path) -> Result<()> {
    debian::provide("systemd-analyze", &["systemd"])?;
    // systemd looks for the program in fixed directories, where it is not installed.
    let unit = sh.read_file(prefix.join(UNIT_DIR).join("gmp-probe.service"))?;
    let start = format!("ExecStart={}/bin/", prefix.display());
    sh.write_file("gmp-probe.service", unit.replace("ExecStart=", &start))?;
    // Unless this option is given, a misspelt setting is only a warning.
    let verify = cmd!(sh, "systemd-analyze verify --man=no --recursive-errors=no");
    Ok(verify.arg("./gmp-probe.service").quiet().run()?)
}

fn diagnose(prefix: &Path, source: &str) -> Result<()> {
    let program = harness::stripped_incident(HEADLINE.incident, Version::NEWEST)?;
    let patient = harness::Fixture::start(&program, &[], Duration::from_mins(10))?;
    let sh = Shell::new()?;
    sh.change_dir(prefix);
    let report = as_root(&sh, prefix.join("bin/gmp-probe"))?
        .args(["--pid", &patient.pid().to_string(), "--duration", "3s", "--format", "json"])
        .read()?;
    HEADLINE.check(&serde_json::from_str(&report)?).with_context(|| format!("from {source}"))?;
    announce(format_args!("gmp-probe from {source} finds {HEADLINE}"));
    Ok(())
}
