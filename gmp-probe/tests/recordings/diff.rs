//! `gmp-probe diff`, as a user and a CI job run it.

use crate::{Scratch, encode, script::Script};
use anyhow::Result;
use gmp_probe::event::{Ending, Event, What};
use std::fs;

/// Ten stalls a second in `culprit`, each of so many microseconds.
fn stalling(culprit: &str, length: u64, seconds: u64) -> Vec<Event> {
    let mut script = Script::new(1);
    for tenth in 0..seconds * 10 {
        script.stall(tenth * 100_000 + 10_000, length, culprit);
        script.at((tenth + 1) * 100_000, What::Clock);
    }
    script.at(seconds * 1_000_000, What::End(Ending::TimeUp));
    script.events
}

fn recordings() -> Result<Scratch> {
    let scratch = Scratch::new()?;
    for (name, events) in [
        ("sick", stalling("main.f", 40_000, 5)),
        ("longer", stalling("main.f", 40_000, 12)),
        ("milder", stalling("main.f", 10_000, 5)),
        ("well", stalling("main.f", 1_000, 5)),
        ("other", stalling("main.<b>g", 40_000, 5)),
    ] {
        fs::write(scratch.join(name), encode(&events))?;
    }
    Ok(scratch)
}

#[test]
fn only_a_new_or_worse_problem_fails_the_check() -> Result<()> {
    let scratch = recordings()?;
    for (pair, change, status) in [
        ("sick longer", "same", 0),
        ("sick milder", "better", 0),
        ("sick well", "gone", 0),
        ("milder sick", "worse", 3),
        ("well sick", "new", 3),
        ("sick other", "new", 3),
    ] {
        let outcome = scratch.run(&format!("diff {pair} --check --format json"))?;
        assert_eq!(outcome.json()?["findings"][0]["change"], change, "{pair}");
        assert_eq!(outcome.status.code(), Some(status), "{pair}");
        scratch.run(&format!("diff {pair}"))?.succeeded()?;
    }
    Ok(())
}

#[test]
fn the_page_keeps_the_targets_names_as_text() -> Result<()> {
    let scratch = recordings()?;
    scratch.run("diff sick other -o page.html")?.succeeded()?;
    let page = fs::read_to_string(scratch.join("page.html"))?;
    assert!(page.contains("main.&lt;b&gt;g") && !page.contains("main.<b>"), "{page}");
    Ok(())
}

#[test]
fn a_bad_recording_is_named_and_no_output_is_lost() -> Result<()> {
    let scratch = recordings()?;
    fs::write(scratch.join("old.txt"), "an earlier comparison")?;
    scratch.assert_refuses("diff sick absent.gmp -o old.txt", "absent.gmp");
    scratch.assert_refuses("diff old.txt sick", "old.txt");
    scratch.assert_wrong_usage("diff - -", "only one");
    scratch.assert_refuses("diff sick well -o ./sick", "would be lost");
    assert_eq!(fs::read_to_string(scratch.join("old.txt"))?, "an earlier comparison");
    Ok(())
}
