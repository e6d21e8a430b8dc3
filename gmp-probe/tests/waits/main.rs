//! Wait chains in live programs and real servers, and in the commands other than a watch.

mod outlooks;

use std::{
    path::Path,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use xtask::{
    go::Version,
    harness::{Probe, exclusive, problems, run},
    host::Arch,
    real::{HEALTHY, STARVED, WAITING},
    waits::{AMPLE_BUDGET, BRIEF, PROGRAMS, Program},
};

const LASTING: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let programs = PROGRAMS.iter().map(|program| {
        trial(program.name, || {
            let observations =
                program.observe(gmp_probe(), program.versions(), BRIEF, &[AMPLE_BUDGET])?;
            let mut runs = observations.iter().zip(program.versions());
            runs.try_for_each(|(seen, version)| {
                program.judge(seen).with_context(|| format!("Go {version}"))
            })
        })
    });
    let healthy = HEALTHY.iter().filter(|scene| scene.name.ends_with("light_load"));
    let scenes = WAITING.iter().chain(STARVED).chain(healthy).map(|scene| {
        trial(scene.name, || {
            let staged = scene.stage()?;
            scene.judge(&staged.cause, &staged.observe(gmp_probe(), &[])?)
        })
    });
    let builds = [Version::OLDEST, Version::NEWEST].into_iter().flat_map(|go| {
        Arch::ALL.map(|arch| {
            trial(&format!("outlooks ({go}, {arch})"), move || outlooks::check(go, arch))
        })
    });
    let commands = [
        trial("a_dump_leads_with_a_deadlock_and_fails_its_check", dump_finds_a_deadlock),
        trial("a_dump_of_idle_goroutines_passes_its_check", dump_passes_idle_goroutines),
        trial("until_catches_a_long_wait_for_a_lock", until_catches_a_lock),
    ];
    libtest_mimic::run(
        &Arguments::from_args(),
        programs.chain(scenes).chain(builds).chain(commands).collect(),
    )
    .exit_code()
}

fn trial(name: &str, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || {
        exclusive().and_then(|_alone| test()).map_err(|fault| format!("{fault:#}").into())
    })
}

fn gmp_probe() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_gmp-probe"))
}

fn checked_dump(name: &str) -> Result<xtask::harness::Outcome> {
    let program = Program::named(name)?.start(Version::NEWEST, LASTING)?;
    run(Command::new(gmp_probe()).args([
        "dump",
        "--check",
        "--format=json",
        "--pid",
        &program.pid().to_string(),
    ]))
}

fn dump_finds_a_deadlock() -> Result<()> {
    let outcome = checked_dump("deadlock_two_locks")?;
    let finding = &outcome.json()?["findings"][0];
    ensure!(finding["kind"] == "deadlock" && outcome.status.code() == Some(3), "{finding:#}");
    let chain = finding["chain"].to_string();
    ensure!(chain.contains("main.transfer") && chain.contains("main.audit"), "{chain}");
    Ok(())
}

fn dump_passes_idle_goroutines() -> Result<()> {
    let dump = checked_dump("ok_parked")?.succeeded()?.json()?;
    ensure!(problems(&dump)?.is_empty(), "{:#}", dump["findings"]);
    Ok(())
}

fn until_catches_a_lock() -> Result<()> {
    let program = Program::named("deadlock_missing_unlock")?.start(Version::NEWEST, LASTING)?;
    let report = Probe::attach(
        gmp_probe(),
        program.pid(),
        &["--until=1500ms", "--duration=30s", "--format=json"],
    )?
    .report()?;
    ensure!(report["capture"]["ending"] == "triggered", "{:#}", report["capture"]);
    ensure!(report["findings"][0]["kind"] == "deadlock", "{:#}", report["findings"]);
    Ok(())
}
