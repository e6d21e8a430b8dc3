//! Each export, read by its makers' own reader and compared with the report.

use crate::{
    Scratch,
    drawn::{Drawn, TIGHT_ROOM},
    five_stalls, released,
    script::{SYSMON, Script, running, worker},
};
use anyhow::Result;
use gmp_probe::{
    event::{Coverage, Ending, What},
    output::perfetto,
    views::timeline::Timeline,
};
use gmp_probe_common::kinds::SleepReason;
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use xtask::{
    go::{Toolchain, Version},
    harness::{
        Process, items, number,
        readers::{perfetto_for_python, run_in_page},
    },
};

/// The real recording exported as `name`, and its report.
fn export(name: &str) -> Result<(Scratch, Value)> {
    let scratch = Scratch::new()?;
    fs::write(scratch.join("in.gmp"), fs::read(released("v1-real"))?)?;
    scratch.run(&format!("report in.gmp --output {name}"))?.succeeded()?;
    let report = scratch.run("report in.gmp --format json")?.json()?;
    Ok((scratch, report))
}

fn total(list: &Value, pointer: &str) -> Result<f64> {
    items(list)?.iter().map(|item| number(item.pointer(pointer).unwrap_or(&Value::Null))).sum()
}

#[test]
fn go_tool_pprof_finds_the_reports_delay_and_sleep() -> Result<()> {
    let (scratch, report) = export("out.pprof")?;
    // Newer releases would first have to compile their pprof.
    let go = Toolchain::get(Version::minor(22))?.root;
    let cumulative = |options: &[&str], function: &str| -> Result<(f64, f64)> {
        let mut pprof = Command::new(go.join("bin/go"));
        pprof.env("GOROOT", &go).args(["tool", "pprof", "-top", "-unit=ns", "-nodefraction=0"]);
        let top = Process::spawn(pprof.args(options).arg(scratch.join("out.pprof")))?.finish()?;
        assert_eq!(top.stderr, "");
        let word = |ending: &str, from_end: usize| {
            let line = top.stdout.lines().find(|line| line.ends_with(ending));
            let word = line.and_then(|line| line.split_whitespace().nth_back(from_end));
            word.unwrap_or_else(|| panic!("{}", top.stdout)).trim_end_matches("ns").parse()
        };
        Ok((word(function, 2)?, word(" total", 1)?))
    };
    let delay = number(&report["findings"][0]["delay_ns"]["total"])?;
    assert_eq!(cumulative(&[], " [p_held_in_cgo]")?.0, delay);
    assert!(cumulative(&[], " main.holdPInCgo")?.0 > delay * 0.9);
    let (in_culprit, slept) = cumulative(&["-sample_index=sleep"], " main.holdPInCgo")?;
    assert_eq!(slept, total(&report["threads"], "/sleeps/total_ns")?);
    assert!(in_culprit > delay, "the call outlasts the stalls that it causes");
    Ok(())
}

fn read_with_perfettos_classes(trace: &Path) -> Result<Value> {
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", perfetto_for_python()?);
    python.args(["-c", include_str!("read_perfetto.py")]).arg(trace);
    Process::spawn(&mut python)?.finish()?.succeeded()?.json()
}

#[test]
fn a_trace_with_merged_spans_is_smaller_and_has_the_same_times() -> Result<()> {
    let scratch = Scratch::new()?;
    let read = |timeline| -> Result<(usize, Value)> {
        let (drawn, mut trace) = (Drawn::real(timeline)?, Vec::new());
        perfetto::write(drawn.model(), drawn.timeline(), &mut trace)?;
        fs::write(scratch.join("out.pftrace"), &trace)?;
        Ok((trace.len(), read_with_perfettos_classes(&scratch.join("out.pftrace"))?))
    };
    let (full_size, full) = read(Timeline::default())?;
    let (merged_size, merged) = read(Timeline::with_room(TIGHT_ROOM))?;
    assert!(merged_size < full_size / 2, "{merged_size} of {full_size}");
    assert_eq!((&full["slices"], &full["peaks"]), (&merged["slices"], &merged["peaks"]));
    Ok(())
}

#[test]
fn perfettos_classes_find_the_reports_threads_and_stalls() -> Result<()> {
    let (scratch, report) = export("out.pftrace")?;
    let trace = read_with_perfettos_classes(&scratch.join("out.pftrace"))?;

    let tracks = trace["slices"].as_object().unwrap();
    for thread in items(&report["threads"])? {
        let ending = format!("(tid {})", thread["tid"]);
        let (_, times) = tracks.iter().find(|(name, _)| name.ends_with(&ending)).unwrap();
        let drawn: u64 = times.as_object().unwrap().values().flat_map(Value::as_u64).sum();
        assert_eq!(drawn, thread["observed_ns"], "{ending}");
    }
    assert_eq!(tracks["Stalls"]["p_held_in_cgo"], report["findings"][0]["delay_ns"]["total"]);
    assert!(number(&tracks["P0"]["cgo"])? > 0.0);
    assert!(
        number(&trace["flows"]["wake: handoff"])?
            >= number(&report["findings"][0]["episodes"])? / 2.0
    );
    assert!(number(&trace["peaks"]["P0 queue"])? >= 1.0);
    assert_eq!(trace["peaks"]["Thread count"], report["target"]["threads"]);
    assert!(trace["stacks"].to_string().contains("main.holdPInCgo"));
    Ok(())
}

#[test]
fn the_page_leads_from_a_finding_to_its_episode_and_stack() -> Result<()> {
    let (scratch, report) = export("out.html")?;
    let seen = run_in_page(&scratch.join("out.html"), include_str!("use_page.js"))?;
    let worst = &report["findings"][0]["worst"];
    let (at, delay) = (number(&worst["at_ns"])?, number(&worst["delay_ns"])?);
    let (from, to) = (number(&seen["episode"]["from"])?, number(&seen["episode"]["to"])?);
    assert!(from <= at && at + delay <= to && to - from < delay * 10.0, "{seen}");
    assert_eq!(seen["whole"], json!({"from": 0, "to": report["capture"]["duration_ns"]}));
    assert!(number(&seen["wheeled"])? < to - from, "{seen}");
    assert_eq!(seen["lanes"], items(&report["threads"])?.len() + 1);
    assert_eq!(seen["slept"].as_f64(), Some(total(&report["threads"], "/sleeps/total_ns")?));
    assert_eq!(seen["pixel"], "#d55e00", "P0 is not drawn as in C");
    for text in ["verdict", "stallStack", "spanStack"] {
        assert!(seen[text].to_string().contains("main.holdPInCgo"), "{text}: {}", seen[text]);
    }
    assert!(number(&seen["arrows"])? > 0.0 && number(&seen["bars"])? > 0.0, "{seen}");
    Ok(())
}

#[test]
fn the_page_gives_a_verdict_without_a_finding_too() -> Result<()> {
    let mut stopped = Script::new(1);
    [worker(0), SYSMON].into_iter().for_each(|tid| stopped.sleep(10, tid, SleepReason::Stopped));
    let mut blind = Script::new(1);
    blind.at(10, What::Coverage(Coverage::NOTHING));
    for (mut script, verdict) in [(Script::new(1), "OK"), (stopped, "Stopped"), (blind, "Unsure")] {
        script.at(1_000_000, What::End(Ending::TimeUp));
        let scratch = Scratch::with(&script.events)?;
        scratch.run("report in.gmp --output out.html")?.succeeded()?;
        let badge = r#"return document.querySelector(".badge").textContent;"#;
        assert_eq!(run_in_page(&scratch.join("out.html"), badge)?, verdict);
    }
    Ok(())
}

#[test]
fn names_from_the_target_stay_text_in_the_page() -> Result<()> {
    const HOSTILE: &str = "</pre></script><img src=x onerror=oops()><!--<script>&lt;@@data@@";
    let mut events = five_stalls(HOSTILE);
    // A tick puts the name in the flame graph too.
    let mut ticking = Script::new(1);
    ticking.tick(4_999_000, HOSTILE, &[running(0)]);
    events.insert(events.len() - 1, ticking.events.pop().unwrap());
    if let What::Program(program) = &mut events[1].what {
        (program.name, program.go_version) = (HOSTILE.into(), HOSTILE.into());
    }
    let scratch = Scratch::with(&events)?;
    scratch.run("report in.gmp --output out.html")?.succeeded()?;
    let script = r##"
        const places = ["title", "h1", "#facts", "#verdict", "#selection", "#flame", "#report"];
        const texts = places.map((place) => document.querySelector(place).textContent);
        return { texts, images: document.images.length, fetched: performance.getEntriesByType("resource").length };
    "##;
    let seen = run_in_page(&scratch.join("out.html"), script)?;
    for text in items(&seen["texts"])? {
        assert!(text.as_str().unwrap().contains(HOSTILE), "{text}");
    }
    assert_eq!((&seen["images"], &seen["fetched"]), (&json!(0), &json!(0)));
    Ok(())
}
