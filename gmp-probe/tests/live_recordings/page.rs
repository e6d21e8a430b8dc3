//! Runs the tests in `tests/page`, which use the page with a real mouse, keyboard and window.

use crate::{
    GMP_PROBE, Scratch,
    drawn::{Drawn, TIGHT_ROOM},
    script::{SYSMON, Script, TICK, running, with_runnext, worker},
    support::encode,
};
use anyhow::Result;
use gmp_probe::{
    event::{Ending, What},
    output::html,
    views::timeline::Timeline,
};
use gmp_probe_common::kinds::{Occasion, SleepReason};
use std::{fs, fs::File, process::Command};
use xtask::{
    harness::{readers::provide_chromium, run},
    node,
};

/// One stall, too short to be a problem.
fn note(script: &mut Script) {
    script.stall(500_000, 10_000, "main.hold");
}

/// The P seems busy while work waits, but no tick finds it so.
fn unexplained(script: &mut Script) {
    for at in (500_000..520_000).step_by(TICK as usize) {
        script.sample(at, SYSMON, Occasion::SwitchOut, &[with_runnext(running(0), 0)]);
    }
    script.sample(520_000, SYSMON, Occasion::SwitchOut, &[running(0)]);
}

fn stopped(script: &mut Script) {
    [worker(0), SYSMON].into_iter().for_each(|tid| script.sleep(10, tid, SleepReason::Stopped));
}

#[test]
fn the_page_works_in_a_browser() -> Result<()> {
    provide_chromium()?;
    node::provide_packages()?;
    let scratch = Scratch::new()?;
    let scenes: [(_, fn(&mut Script)); _] =
        [("note", note), ("unexplained", unexplained), ("stopped", stopped)];
    for (name, scene) in scenes {
        let mut script = Script::new(1);
        scene(&mut script);
        script.at(1_000_000, What::End(Ending::TimeUp));
        fs::write(scratch.join(name).with_extension("gmp"), encode(&script.events))?;
    }
    let merged = Drawn::real(Timeline::with_room(TIGHT_ROOM))?;
    let mut page = File::create(scratch.join("merged.html"))?;
    html::write(&merged.report(), merged.model(), merged.timeline(), &mut page)?;

    let mut node = Command::new("node");
    // Without isolation the files share one browser.
    node.args(["--test", "--test-isolation=none", "tests/page/*.test.js"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("GMP_PROBE", GMP_PROBE)
        .env("SCENES", &*scratch);
    let outcome = run(&mut node)?;
    assert!(outcome.status.success(), "{}{}", outcome.stdout, outcome.stderr);
    // A pattern that matches no file is a success too.
    assert!(outcome.stdout.contains('✔'), "{}", outcome.stdout);
    Ok(())
}
