//! A test for each case of the accuracy table. `--include-ignored` adds the further variations and
//! Go releases, which otherwise are only replayed.

use std::{collections::HashSet, path::Path, process::ExitCode};

use libtest_mimic::{Arguments, Trial};
use xtask::{
    accuracy::{CORE, Case, Setup, VARIATIONS},
    go::Version,
    harness::exclusive,
};

fn main() -> ExitCode {
    // An old Go and the newest for each, with the two sets of probes in turn.
    let pairs = CORE.iter().zip(Setup::ALL.chunks(2).cycle());
    let core = pairs.flat_map(|(case, setups)| {
        setups.iter().map(move |&it| trial(case, it).with_ignored_flag(it.go != Version::NEWEST))
    });
    let setups = Setup::ALL.into_iter().cycle();
    let program = |case: &'static Case| case.command.split(' ').next();
    let mut programs: HashSet<_> = CORE.iter().map(program).collect();
    let variations = (VARIATIONS.iter().zip(setups))
        .map(|(case, setup)| trial(case, setup).with_ignored_flag(!programs.insert(program(case))));
    libtest_mimic::run(&Arguments::from_args(), core.chain(variations).collect()).exit_code()
}

fn trial(case: &'static Case, setup: Setup) -> Trial {
    let examine = move || {
        let _alone = exclusive()?;
        let observations = case.observe(Path::new(env!("CARGO_BIN_EXE_gmp-probe")), &[setup])?;
        case.judge(&observations[0])
    };
    Trial::test(format!("{} ({setup})", case.command), move || {
        examine().map_err(|fault| format!("{fault:#}").into())
    })
}
