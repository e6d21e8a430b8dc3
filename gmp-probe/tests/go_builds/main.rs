//! Tests of each Go release and way of building. `--include-ignored` runs every combination.

mod dwarf;
mod layout;
mod stacks;

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};
use std::{path::Path, process::ExitCode};
use xtask::{
    go::Version,
    host::Arch,
    matrix::{self, Build, REPRESENTATIVE},
};

/// The other architecture's binaries are only read here; `cargo xtask vm` runs them.
const FOREIGN: Arch = if matches!(Arch::HOST, Arch::Amd64) { Arch::Arm64 } else { Arch::Amd64 };
const FOREIGN_BUILDS: [Build; 5] =
    [Build::Plain, Build::Unoptimised, Build::Cgo, Build::CgoPie, Build::CShared];
const FOREIGN_REPRESENTATIVE: [(Version, Build); 3] = [
    (Version::OLDEST, Build::Plain),
    (Version::NEWEST, Build::Cgo),
    (Version::NEWEST, Build::CShared),
];

fn main() -> ExitCode {
    let gmp_probe = Path::new(env!("CARGO_BIN_EXE_gmp-probe"));
    let mut trials = Vec::new();
    for go in Version::ALL {
        for &build in Build::all().iter().filter(|build| build.exists_in(go)) {
            let (name, usual) = (format!("{go} {build}"), REPRESENTATIVE.contains(&(go, build)));
            trials.extend([
                trial(format!("layout {name}"), usual, move || {
                    layout::check(go, build, Arch::HOST)
                }),
                trial(format!("stacks {name}"), usual, move || stacks::check(go, build)),
                trial(format!("diagnosis {name}"), usual, move || {
                    matrix::diagnose(gmp_probe, go, build)
                }),
            ]);
        }
        trials.extend(FOREIGN_BUILDS.map(|build| {
            let usual = FOREIGN_REPRESENTATIVE.contains(&(go, build));
            trial(format!("layout {go} {build} {FOREIGN}"), usual, move || {
                layout::check(go, build, FOREIGN)
            })
        }));
    }
    let arguments = Arguments::from_args();
    // Listing hundreds of ignored tests would bury the rest.
    trials.retain(|it| arguments.ignored || arguments.include_ignored || !it.has_ignored_flag());
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn trial(name: String, usual: bool, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|fault| format!("{fault:#}").into()))
        .with_ignored_flag(!usual)
}
