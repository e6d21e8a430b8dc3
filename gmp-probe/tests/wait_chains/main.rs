//! Wait chains in checked-in recordings and in made-up samples, through every kind of output.

mod samples;

use anyhow::Result;
use gmp_probe::{
    diagnose::Trigger,
    event::Criteria,
    model::{Kind, Observer},
    output::{
        metrics::{Exporter, Page},
        top::line,
    },
    pipeline::Pipeline,
    recording::{Reader, Window},
    views::{live::History, metrics::Counters},
};
use gmp_probe_common::time::Nanos;
use std::{
    fs::{self, File},
    io::Read,
    process::Command,
};
use xtask::{
    harness::run,
    waits::recorded::{NAMES, judge, recording},
};

const CRITERIA: Criteria = Criteria { threshold: Nanos::from_millis(5), trigger: None };

fn report(name: &str, format: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gmp-probe"));
    command.args(["report", "--format", format]).arg(recording(name));
    command
}

fn exported(name: &str, format: &str) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("export");
    run(report(name, format).arg("--output").arg(&file))?.succeeded()?;
    Ok(fs::read(file)?)
}

fn replay<O: Observer>(name: &str, observer: O) -> Result<Pipeline<O>> {
    let mut pipeline = Pipeline::new(CRITERIA.threshold, observer);
    Reader::open(File::open(recording(name))?)?
        .replay(Window::default(), |event| pipeline.apply(event))?;
    Ok(pipeline)
}

#[test]
fn each_recording_gets_its_kind_culprit_victim_and_harm() -> Result<()> {
    for name in NAMES {
        let report = run(&mut report(name, "json"))?.succeeded()?.json()?;
        judge(name, report).map_err(|fault| fault.context(name))?;
    }
    Ok(())
}

#[test]
fn the_text_says_what_is_wrong_and_what_to_do_next() -> Result<()> {
    for (name, phrases) in [
        (
            "lock_behind_lock",
            &["whose holder was waiting for 127.0.0.1:", "Held by  main.refreshToken"][..],
        ),
        ("deadlock_two_locks", &["as above", "in the same order"]),
        ("deadlock_missing_unlock", &["nobody is going to unlock", "defer Unlock()"]),
        ("sql_leak", &["leaked", "rows that are not closed"]),
        ("slow_peer", &["its requests wait for a peer", "start with the wait for 127.0.0.1:"]),
        ("ok_batch", &["OK", "If the service is slow", "Where the time goes"]),
    ] {
        let text = run(&mut report(name, "text"))?.succeeded()?.stdout;
        let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(phrases.iter().all(|it| squeezed(&text).contains(&squeezed(it))), "{text}");
    }
    Ok(())
}

#[test]
fn the_live_view_names_the_holder() -> Result<()> {
    let mut pipeline = replay("sql_pool", History::new(CRITERIA))?;
    let (model, history) = pipeline.parts().unwrap();
    let mut text = Vec::new();
    line::write(&history.scene(model, None).unwrap(), &mut text)?;
    let text = String::from_utf8(text)?;
    assert!(text.contains("problem=pool_exhausted culprit=\"main.monthlyReport"), "{text}");
    Ok(())
}

#[test]
fn a_long_wait_triggers_unless_it_is_for_a_peer() -> Result<()> {
    for (name, kind) in [("worker_queue", Some(Kind::ChannelBacklog)), ("slow_peer", None)] {
        let mut pipeline = replay(name, Trigger::new(Nanos::from_millis(40)))?;
        let (model, trigger) = pipeline.parts().unwrap();
        assert_eq!(trigger.poll(model).map(|alarm| alarm.kind), kind, "{name}");
    }
    Ok(())
}

#[test]
fn metrics_name_the_kind_and_the_culprit_but_no_peer() -> Result<()> {
    let mut pipeline = replay("lock_behind_lock", Counters::default())?;
    let (model, counters) = pipeline.parts().unwrap();
    let page =
        Page { processes: vec![counters.read(model)], exporter: Exporter::default() }.render()?;
    let value = |name: &str, label: &str| -> f64 {
        let line = page
            .lines()
            .find(|line| line.starts_with(name) && line.contains(&format!("\"{label}\"")));
        line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap_or(0.0)
    };
    let held_up = value("gmp_probe_stall_seconds_total", "lock_contention");
    assert!(held_up > 0.5, "{page}");
    assert!(value("gmp_probe_goroutine_wait_seconds_total", "lock_contention") > held_up * 5.0);
    assert!(value("gmp_probe_culprit_stall_seconds_total", "main.refreshToken") > held_up * 0.7);
    assert!(!page.contains("127.0.0.1"));
    Ok(())
}

#[test]
fn the_exports_have_the_victim_and_the_holder() -> Result<()> {
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(&exported("rwlock_slow_reader", "pprof")?[..])
        .read_to_end(&mut profile)?;
    for (bytes, words) in [
        (profile, ["wall", "[lock]", "main.readSetting"]),
        (
            exported("rwlock_slow_reader", "perfetto")?,
            ["Goroutines: lock_contention", "main.readSetting", "main.exportAll"],
        ),
        (
            exported("rwlock_slow_reader", "html")?,
            ["lock_contention", "main.readSetting", "main.exportAll"],
        ),
    ] {
        let text = String::from_utf8_lossy(&bytes);
        assert!(words.iter().all(|word| text.contains(word)), "not all of {words:?}");
    }
    Ok(())
}
