//! gmp-probe and `runtime/trace` watch the same run, and must agree.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::go::{Toolchain, Version};
use xtask::harness::{exclusive, items, millis, observe, stripped_incident};

/// Well under the fixture's long pauses and calls, and well over what noise makes of its short ones.
const THRESHOLD_MS: f64 = 12.0;

#[test]
fn both_see_the_same_long_pauses_and_syscalls() -> Result<()> {
    let _alone = exclusive()?;
    let trace = tempfile::NamedTempFile::new()?;
    let path = trace.path().to_str().context("a UTF-8 path")?;
    let binary = stripped_incident("self_traced", Version::NEWEST)?;
    let gmp_probe = Path::new(env!("CARGO_BIN_EXE_gmp-probe"));
    let options = ["--probes=light", "--threshold", &format!("{THRESHOLD_MS}ms")];
    let report =
        observe(gmp_probe, &options, &binary, &["-trace", path], Duration::from_secs(2))?.report;

    let sh = xtask::workspace::shell()?;
    let events = Toolchain::get(Version::NEWEST)?
        .go(&sh)
        .args(["tool", "trace", "-d=parsed", path])
        .read()?;
    let pauses = long_intervals(&events, "RangeBegin", "RangeEnd", "stop-the-world")?;
    let syscalls = long_intervals(&events, "Running->Syscall", "Syscall->", "GoID=")?;

    let scheduler = &report["scheduler"];
    assert_agree("pauses", items(&scheduler["stop_the_world"]["long_pauses"])?.iter(), &pauses)?;
    // Go's tracer sees neither raw syscalls nor the read of the gate, which precedes its start.
    let traced = |call: &&Value| call["reason"] == "syscall" && call["syscall"] != "read";
    assert_agree("syscalls", items(&scheduler["long_calls"])?.iter().filter(traced), &syscalls)
}

fn assert_agree<'a>(
    what: &str,
    reported: impl Iterator<Item = &'a Value>,
    traced: &[f64],
) -> Result<()> {
    let mut reported: Vec<_> = reported.collect();
    reported.sort_by_key(|interval| interval["at_ns"].as_u64());
    let reported: Vec<_> =
        reported.iter().map(|it| millis(&it["duration_ns"])).collect::<Result<_>>()?;
    let both = format!("{what}: gmp-probe has {reported:.1?}, runtime/trace has {traced:.1?}");
    assert!(traced.len() >= 5 && reported.len() == traced.len(), "{both}");
    assert!(
        reported.iter().zip(traced).all(|(&ours, &theirs)| xtask::accuracy::agree(ours, theirs)),
        "{both}"
    );
    Ok(())
}

/// The lengths, in milliseconds, from each line with `begin` to the same goroutine's next with `end`,
/// among the lines that contain `subject`.
fn long_intervals(events: &str, begin: &str, end: &str, subject: &str) -> Result<Vec<f64>> {
    let (mut open, mut lengths) = (HashMap::new(), Vec::new());
    for line in events.lines().filter(|line| line.starts_with("M=") && line.contains(subject)) {
        let field = |name| line.split(' ').find_map(|word| word.strip_prefix(name));
        let goroutine = field("GoID=").or(field("G="));
        let time: u64 = field("Time=").with_context(|| format!("no time in {line}"))?.parse()?;
        if line.contains(begin) {
            open.insert(goroutine, time);
        } else if line.contains(end) {
            lengths.extend(open.remove(&goroutine).map(|began| (time - began) as f64 / 1e6));
        }
    }
    lengths.retain(|&ms| ms >= THRESHOLD_MS);
    Ok(lengths)
}
