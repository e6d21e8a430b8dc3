//! What holds when the governor sheds all that it can, and when events are lost.

use std::{path::Path, thread, time::Duration};
use xtask::accuracy::{CORE, VARIATIONS};

use anyhow::Result;
use xtask::{
    go::Version,
    harness::{Fixture, Probe, Signal, exclusive, items, millis, number, stripped_incident},
};

/// No capture is this cheap.
const STARVED: [&str; 2] = ["--budget", "0.001%"];

fn gmp_probe() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_gmp-probe"))
}

#[test]
fn the_lowest_level_gives_the_same_verdict_and_says_what_it_shed() -> Result<()> {
    let _alone = exclusive()?;
    for name in
        ["cgo_spin", "rawsyscall_block", "cfs_throttle", "leaked_threads", "lockosthread_handoff"]
    {
        let case = CORE.iter().chain(VARIATIONS).find(|case| case.command == name).unwrap();
        let seen = case.observe_briefly(gmp_probe(), Version::NEWEST, &STARVED)?;
        let cost = &seen.report["capture"]["cost"];
        assert!(cost["level"] == "sampled" && cost["over_budget"] == true, "{name}: {cost}");
        assert_eq!(items(&cost["shed"])?.len(), 4, "{name}: {cost}");
        case.judge(&seen)?;
    }
    Ok(())
}

#[test]
fn a_collector_that_falls_behind_counts_its_losses_and_invents_no_stall() -> Result<()> {
    let _alone = exclusive()?;
    let binary = stripped_incident("held_in_syscall", Version::NEWEST)?;
    let storm =
        Fixture::start(&binary, &["-noisy", "-ps", "2", "-hold", "0"], Duration::from_secs(60))?;
    let mut probe = Probe::attach_open_ended(gmp_probe(), storm.pid(), &["--probes", "all"])?;
    probe.process.signal(Signal::STOP)?;
    thread::sleep(Duration::from_secs(3));
    probe.process.signal(Signal::CONT)?;
    thread::sleep(Duration::from_millis(500));
    let report = probe.interrupt()?.succeeded()?.json()?;

    assert!(number(&report["capture"]["lost_events"])? > 0.0, "{}", report["capture"]);
    assert!(report["remarks"].to_string().contains("The capture lost"), "{}", report["remarks"]);
    let sysmon =
        items(&report["threads"])?.iter().find(|thread| thread["role"] == "sysmon").unwrap();
    assert!(
        millis(&sysmon["unknown_ns"])? > 500.0 && millis(&sysmon["sleeps"]["max_ns"])? < 500.0,
        "{sysmon}"
    );
    for finding in items(&report["findings"])? {
        assert!(millis(&finding["delay_ns"]["max"])? < 500.0, "{finding}");
    }
    Ok(())
}
