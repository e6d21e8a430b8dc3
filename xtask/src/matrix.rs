//! `cargo xtask matrix`: whether gmp-probe diagnoses a stripped program from every Go release,
//! built in every way.

mod build;

pub use build::{Build, Program};

use crate::{
    go::{Toolchain, Version},
    harness::{self, Probe, Table},
    host::announce,
};
use anyhow::{Result, ensure};
use std::path::Path;

/// The part that the tests run. It has each release's tables and each way of building, with few
/// of the combinations that make Go compile its runtime again.
pub const REPRESENTATIVE: [(Version, Build); 18] = [
    (Version::minor(17), Build::Plain),
    (Version::minor(17), Build::CgoPie),
    (Version::minor(18), Build::Cgo),
    (Version::minor(19), Build::Race),
    (Version::minor(19), Build::CArchive),
    (Version::minor(20), Build::Trimpath),
    (Version::minor(21), Build::Plain),
    (Version::minor(22), Build::Static),
    (Version::minor(22), Build::Patchelf),
    (Version::minor(23), Build::Plain),
    (Version::minor(24), Build::Unoptimised),
    (Version::minor(25), Build::Pie),
    (Version::minor(26), Build::Cgo),
    (Version::minor(26), Build::Lld),
    (Version::minor(27), Build::Cgo),
    (Version::minor(27), Build::CShared),
    (Version::minor(27), Build::Pgo),
    (Version::minor(20), Build::Plugin),
];

#[derive(clap::Args)]
pub struct Options {
    /// Only these Go releases, such as 1.22
    #[arg(long, value_delimiter = ',', value_name = "VERSION")]
    go: Vec<Version>,
    /// Only these ways of building
    #[arg(long, value_delimiter = ',')]
    build: Vec<Build>,
    #[command(flatten)]
    product: harness::Product,
}

/// Prints the table, and fails if any cell did.
pub fn run(options: &Options) -> Result<()> {
    let gmp_probe = options.product.binary()?;
    let versions = if options.go.is_empty() { &Version::ALL[..] } else { &options.go };
    let builds = if options.build.is_empty() { Build::all() } else { &options.build };
    let names: Vec<_> = builds.iter().map(Build::to_string).collect();
    let headings: Vec<_> = ["Go"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let table = Table::begin(&headings)?;
    let mut failures = 0;
    for &version in versions {
        let mut row = vec![version.to_string()];
        for &build in builds {
            if !build.exists_in(version) {
                row.push("-".into());
                continue;
            }
            let result = diagnose(&gmp_probe, version, build);
            if let Err(error) = &result {
                announce(format_args!("Go {version}, {build}: {error:#}"));
                failures += 1;
            }
            row.push(if result.is_ok() { "ok" } else { "FAILED" }.into());
        }
        table.row(&row)?;
    }
    ensure!(failures == 0, "{failures} of {} cells failed", versions.len() * builds.len());
    Ok(())
}

/// Fails unless the top finding names the held P and the function that holds it.
pub fn diagnose(gmp_probe: &Path, version: Version, build: Build) -> Result<()> {
    let program = build.stripped(version)?;
    let _alone = harness::exclusive()?;
    let target = program.start()?;
    let options = ["--format", "json", "--duration", "1.5s"];
    let report = Probe::attach(gmp_probe, target.pid(), &options)?.report()?;
    let (shown, top) = (&report["target"]["go_version"], &report["findings"][0]);
    let release = Toolchain::get(version)?.version;
    ensure!(shown == &format!("go{release}"), "the report says {shown}");
    let kind = if build.calls_c() { "p_held_in_cgo" } else { "p_held_in_syscall" };
    ensure!(
        top["kind"] == kind && top["culprit"]["function"] == build.culprit(),
        "expected {kind} in {}, found {} in {}",
        build.culprit(),
        top["kind"],
        top["culprit"]
    );
    Ok(())
}
