//! `gmp-probe dump`.

use crate::puppet::{OLDEST_AND_NEWEST, Puppet, build, json, run, wrapped};
use anyhow::Result;
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::Path, process::Command, thread::sleep, time::Duration};
use xtask::{
    fixture::{Fixture, Mode},
    go::Version,
    harness::{Cgroup, Process, Signal, exclusive, items},
};

/// For goroutines that have been started to reach their waits.
const SETTLING: Duration = Duration::from_millis(300);

fn parked(version: Version, commands: &[&str]) -> Result<Puppet> {
    let mut puppet = Puppet::start("parked", version)?;
    commands.iter().try_for_each(|command| puppet.order(command))?;
    sleep(SETTLING);
    Ok(puppet)
}

fn groups(dump: &Value) -> &[Value] {
    items(&dump["goroutines"]["groups"]).unwrap()
}

#[track_caller]
fn group<'a>(dump: &'a Value, function: &str) -> &'a Value {
    let found = groups(dump).iter().find(|group| group["function"] == function);
    found.unwrap_or_else(|| panic!("no group in {function}: {}", dump["goroutines"]))
}

/// Each frame as the fixture prints it.
fn stack(group: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let frames = items(&group["stack"]).unwrap().iter();
    frames
        .map(|it| format!("{} {}:{}", text(&it["function"]), text(&it["file"]), it["line"]))
        .collect()
}

/// Counts each stack but the main goroutine's, which moves on after it has taken the profile.
fn tally(stacks: impl IntoIterator<Item = (Vec<String>, u64)>) -> BTreeMap<Vec<String>, u64> {
    let mut counts = BTreeMap::new();
    for (stack, count) in stacks {
        if !stack.iter().any(|frame| frame.starts_with("main.main ")) {
            *counts.entry(stack).or_default() += count;
        }
    }
    counts
}

#[test]
fn the_groups_equal_gos_own_goroutine_profile() -> Result<()> {
    let _alone = exclusive()?;
    let sources = ["parked.go", "harness.go", "callbacks"].map(|it| format!("processes/{it}"));
    let with_c = Fixture::new("parked", sources).stripped().mode(Mode::Pie);
    for version in OLDEST_AND_NEWEST {
        assert_equals_profile(&build("parked", version)?)?;
        assert_equals_profile(&with_c.build(version)?)?;
    }
    Ok(())
}

fn assert_equals_profile(binary: &Path) -> Result<()> {
    let mut puppet = Puppet::spawn(&mut Command::new(binary))?;
    puppet.order("various")?;
    sleep(SETTLING);
    let dump = puppet.dump()?;
    puppet.process.send_line("profile")?;
    let profile: Vec<Vec<String>> = serde_json::from_str(&puppet.process.await_stdout("[")?)?;

    assert_eq!(dump["goroutines"]["total"], profile.len(), "{binary:?}");
    let ours = tally(groups(&dump).iter().map(|it| (stack(it), it["count"].as_u64().unwrap())));
    assert_eq!(ours, tally(profile.into_iter().map(|stack| (stack, 1))), "{binary:?}");
    assert_eq!(ours.len() + 1, groups(&dump).len(), "{binary:?}: one stack is in two groups");

    let largest = &groups(&dump)[0];
    assert_eq!((&largest["count"], &largest["function"]), (&json!(100), &json!("main.receive")));
    assert_eq!(
        (&largest["state"], &largest["wait_reason"]),
        (&json!("waiting"), &json!("chan receive"))
    );
    assert_eq!(largest["created_by"][0]["function"], "main.spawn");
    assert_eq!(group(&dump, "main.lockThread")["locked_to_thread"], 2);
    assert_eq!(group(&dump, "main.blockInSyscall")["state"], "syscall");
    let is_of_the_kept_lock = |it: &Value| it["chain"][0]["waits_on"] == "lock";
    assert!(
        dump["findings"].as_array().unwrap().iter().all(is_of_the_kept_lock),
        "{}",
        dump["findings"]
    );
    Ok(())
}

/// The counters that have no type descriptor are placed by their neighbours, so check each release.
#[test]
fn the_scheduler_equals_the_runtimes_own_schedtrace() -> Result<()> {
    let _alone = exclusive()?;
    for version in [Version::OLDEST, Version::minor(22), Version::NEWEST] {
        let tracing = "GODEBUG=schedtrace=100,scheddetail=1";
        let mut puppet = Puppet::spawn(&mut wrapped(tracing, build("parked", version)?))?;
        puppet.order("various")?;
        sleep(SETTLING * 2);
        let dump = puppet.dump()?;
        puppet.process.signal(Signal::KILL)?;
        let trace = puppet.process.finish()?.stderr;
        // The last trace may be cut short.
        let trace = trace.rsplit("SCHED ").nth(1).unwrap();

        let sched = &dump["sched"];
        let mut expected = vec![
            format!(
                "gomaxprocs={} idleprocs={} ",
                dump["target"]["gomaxprocs"], sched["idle_procs"]
            ),
            format!("idlethreads={} runqueue={} ", sched["idle_threads"], sched["global_queue"]),
            format!(
                "nmidlelocked={} stopwait={} ",
                sched["idle_locked_threads"], sched["stop_wait"]
            ),
        ];
        for p in items(&dump["procs"])? {
            expected.push(format!(
                "P{}: status=0 schedtick={} syscalltick={} ",
                p["id"], p["schedtick"], p["syscalltick"]
            ));
            expected.push(format!(
                "runqsize={} gfreecnt={} timerslen={}\n",
                p["queue"], p["free_goroutines"], p["timers"]
            ));
        }
        let trace = trace.replace("=-1", "=nil");
        for m in items(&dump["threads"])? {
            let [curg, locked] = ["goroutine", "locked_goroutine"]
                .map(|it| m[it].to_string().replace("null", "nil"));
            expected.push(format!("M{}: p=nil curg={curg} ", m["m_id"]));
            expected.push(format!(
                "spinning={} blocked={} lockedg={locked}\n",
                m["spinning"], m["blocked"]
            ));
        }
        for words in expected {
            assert!(trace.contains(&words), "{version}: no `{words}` in:\n{trace}");
        }
        assert_eq!(trace.matches("\n  M").count(), items(&dump["threads"])?.len());
    }
    Ok(())
}

#[test]
fn stacks_read_from_a_busy_program_are_whole_or_absent() -> Result<()> {
    let _alone = exclusive()?;
    for version in OLDEST_AND_NEWEST {
        let mut puppet = Puppet::start("puppet", version)?;
        (0..16).try_for_each(|_| puppet.order("churn 0"))?;
        let mut deep_stacks = 0;
        for _ in 0..15 {
            let dump = puppet.dump()?;
            assert_eq!(dump["findings"], json!([]));
            for group in groups(&dump) {
                let stack = stack(group);
                assert_eq!(stack.is_empty(), group["stack_status"] == "unavailable", "{group}");
                // Only the closure in `churn` leads to `sum`, and nothing lies below it.
                let Some(outermost) = stack.iter().rposition(|it| it.starts_with("main.sum "))
                else {
                    continue;
                };
                let below: Vec<_> =
                    stack[outermost + 1..].iter().flat_map(|it| it.split(' ').next()).collect();
                assert_eq!(below, ["main.churn.func2", "runtime.goexit"], "{group}");
                deep_stacks += 1;
            }
        }
        assert!(deep_stacks > 0, "{version}: no stack was caught in the recursion");
    }
    Ok(())
}

#[test]
fn a_stack_beyond_the_limit_is_marked() -> Result<()> {
    let dump = parked(Version::NEWEST, &["deep 5000"])?.dump()?;
    let deep = group(&dump, "main.receive");
    assert_eq!(deep["stack_status"], "truncated");
    assert!(stack(deep).len() >= 128);
    Ok(())
}

#[test]
fn a_wait_that_a_collection_has_seen_has_its_length() -> Result<()> {
    // The runtime stamps a wait with the time of the collection before.
    let dump = parked(Version::NEWEST, &["gc", "goroutines 3", "gc", "gc"])?.dump()?;
    let waited = group(&dump, "main.receive")["longest_wait_ns"].as_u64().map(Duration::from_nanos);
    assert!(
        waited.is_some_and(|it| (SETTLING..Duration::from_secs(60)).contains(&it)),
        "{waited:?}"
    );
    Ok(())
}

#[test]
fn a_leak_is_found_beside_a_larger_group_that_stays() -> Result<()> {
    let _alone = exclusive()?;
    let mut puppet = parked(Version::NEWEST, &["goroutines 5000"])?;
    let watch = ["dump", "--duration", "0.6", "--check"];
    assert_eq!(json(&mut puppet.probe(&watch))?["findings"], json!([]));

    puppet.order("leak")?;
    let outcome = run(puppet.probe(&watch).args(["--format", "json"]))?;
    assert_eq!(outcome.status.code(), Some(3));
    let dump = outcome.json()?;
    let [finding] = items(&dump["findings"])? else { panic!("{}", dump["findings"]) };
    assert_eq!(finding["kind"], "goroutine_growth");
    assert_eq!(finding["culprit"]["function"], "main.leak");
    Ok(())
}

#[test]
fn an_early_ctrl_c_gives_the_dump_and_no_verdict_on_growth() -> Result<()> {
    let puppet = parked(Version::NEWEST, &["goroutines 7"])?;
    let mut dump = Process::spawn(&mut puppet.probe(&["dump", "-d", "1h", "--format", "json"]))?;
    dump.await_stderr("Counting")?;
    dump.signal(Signal::INT)?;
    let outcome = dump.finish()?.succeeded()?;
    assert!(outcome.stderr.contains("too early to judge growth"), "{}", outcome.stderr);
    let dump = outcome.json()?;
    assert_eq!(group(&dump, "main.receive")["count"], 7);
    assert_eq!(dump["duration_ns"], Value::Null);
    Ok(())
}

#[track_caller]
fn assert_stuck(dump: &Value, kind: &str, severity: &str, culprit: Value) {
    let [finding] = items(&dump["findings"]).unwrap() else { panic!("{}", dump["findings"]) };
    let found = (&finding["kind"], &finding["severity"], &finding["culprit"]["function"]);
    assert_eq!(found, (&json!(kind), &json!(severity), &culprit), "{finding}");
}

#[test]
fn a_raw_syscall_is_caught_holding_a_p_and_then_the_world() -> Result<()> {
    let _alone = exclusive()?;
    for version in OLDEST_AND_NEWEST {
        let mut puppet = parked(version, &["raw"])?;
        let culprit = json!("main.blockInRawSyscall");
        assert_stuck(&puppet.dump()?, "p_held_in_raw_syscall", "note", culprit.clone());

        puppet.process.send_line("gc")?;
        sleep(SETTLING);
        assert_stuck(&puppet.dump()?, "slow_stop_the_world", "problem", culprit);
        let text = run(&mut puppet.probe(&["dump"]))?.succeeded()?.stdout;
        let verdict: String = text.split_inclusive('\n').take(7).collect();
        assert!(verdict.contains("PROBLEM") && verdict.contains("(parked.go:"), "{text}");
    }
    Ok(())
}

#[test]
fn a_loop_is_stuck_only_if_it_cannot_be_preempted() -> Result<()> {
    let _alone = exclusive()?;
    let binary = build("puppet", Version::NEWEST)?;
    let burning = |environment| -> Result<Value> {
        let mut puppet = Puppet::spawn(&mut wrapped(environment, &binary))?;
        puppet.order("burn")?;
        sleep(SETTLING);
        puppet.dump()
    };
    assert_eq!(burning("")?["findings"], json!([]));
    assert_stuck(
        &burning("GODEBUG=asyncpreemptoff=1")?,
        "unpreemptible_code",
        "note",
        json!("main.burn"),
    );
    Ok(())
}

#[test]
fn a_stopped_or_frozen_process_is_not_blamed_for_its_ps() -> Result<()> {
    let _alone = exclusive()?;
    let freezer = Cgroup::new("freezer")?;
    let mut puppet = Puppet::start("puppet", Version::NEWEST)?;
    puppet.order("burn")?;
    puppet.process.signal(Signal::STOP)?;
    sleep(SETTLING);
    let stopped = puppet.dump();
    puppet.process.signal(Signal::CONT)?;
    assert_stuck(&stopped?, "process_stopped", "problem", Value::Null);

    freezer.admit(puppet.pid)?;
    freezer.freeze(true)?;
    sleep(SETTLING);
    let frozen = puppet.dump();
    freezer.freeze(false)?;
    assert_stuck(&frozen?, "process_stopped", "problem", Value::Null);
    Ok(())
}

#[test]
fn hundreds_of_threads_are_summarised_unless_all_are_asked_for() -> Result<()> {
    let puppet = parked(Version::NEWEST, &["threads 300"])?;
    let text =
        |arguments| Ok::<_, anyhow::Error>(run(&mut puppet.probe(arguments))?.succeeded()?.stdout);
    let summary = text(&["dump"])?;
    assert!(summary.contains("300 alike") && summary.lines().count() < 50, "{summary}");
    assert_eq!(text(&["dump", "--all"])?.matches("locked_goroutine").count(), 300);
    Ok(())
}
