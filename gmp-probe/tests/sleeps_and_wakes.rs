//! What gmp-probe counts and times, held against the kernel, the program and Go's own tracer.

use std::{fs, path::Path, thread, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::accuracy::Setup;
use xtask::go::Version;
use xtask::harness::{
    Fixture, Probe, Server, Switches, Wrk, exclusive, items, millis, number, observe,
    stripped_incident, voluntary_switches,
};

fn gmp_probe() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_gmp-probe"))
}

#[test]
fn the_worst_episode_of_a_held_p_shows_each_step_and_the_call_site() -> Result<()> {
    let _alone = exclusive()?;
    for (name, minor, call) in
        [("cgo_p_held", 22, "C.slow_c_library_call("), ("cgo_spin", 26, "C.crunch(")]
    {
        let binary = stripped_incident(name, Version::minor(minor))?;
        let report =
            observe(gmp_probe(), &["--probes", "all"], &binary, &[], Duration::from_millis(1500))?
                .report;
        let finding = &report["findings"][0];
        assert_eq!(finding["kind"], "p_held_in_cgo", "{name}: {finding}");

        let steps = items(&finding["worst"]["steps"])?;
        let mut rest = steps.iter();
        for wanted in ["retake", "handoffp", "startm", "futex_wake", "switch_in"] {
            assert!(
                rest.any(|step| step["step"] == wanted),
                "{name}: no {wanted} in turn: {steps:?}"
            );
        }
        assert!(steps.is_sorted_by_key(|step| step["at_ns"].as_u64()), "{name}: {steps:?}");

        let file = format!("{name}.go");
        let source = fs::read_to_string(xtask::fixture::dir().join("incidents").join(&file))?;
        let line = source
            .lines()
            .position(|line| line.contains(call))
            .context("the call is in the source")?
            + 1;
        let culprit = &finding["culprit"];
        assert!(culprit["file"].as_str().is_some_and(|path| path.ends_with(&file)), "{culprit}");
        assert_eq!(culprit["line"], line, "{culprit}");
    }
    Ok(())
}

#[test]
fn a_quiet_service_gets_every_probe_by_default() -> Result<()> {
    let _alone = exclusive()?;
    let flags = ["-locked", "-wakes", "100", "-pace", "10ms"];
    let report = KnownWakes::watch_with(Setup::DEFAULT, &flags, &[])?.report;
    let probes = items(&report["capture"]["probes"])?;
    for hook in [
        "sched_switch",
        "sched_waking",
        "futex",
        "runtime.stopm",
        "runtime.startm",
        "runtime.handoffp",
    ] {
        let fired = |probe: &Value| {
            probe["name"].to_string().contains(hook) && probe["hits"].as_u64() > Some(0)
        };
        assert!(probes.iter().any(fired), "{hook} never fired: {probes:?}");
    }
    Ok(())
}

/// The kernel's counts, once they have stopped moving.
fn switches_at_rest(pid: u32) -> Result<Switches> {
    let mut last = Switches::new();
    for _ in 0..600 {
        let now = voluntary_switches(pid)?;
        if now == last {
            return Ok(now);
        }
        last = now;
        thread::sleep(Duration::from_millis(100));
    }
    anyhow::bail!("pid {pid} never came to rest")
}

struct KnownWakes {
    report: Value,
    figures: Value,
    before: Switches,
    after: Switches,
}

impl KnownWakes {
    fn watch(setup: Setup, flags: &[&str]) -> Result<Self> {
        Self::watch_with(setup, flags, &["--probes", setup.probes])
    }

    fn watch_with(setup: Setup, flags: &[&str], options: &[&str]) -> Result<Self> {
        let mut fixture = Fixture::start_gated(
            &stripped_incident("known_wakes", setup.go)?,
            flags,
            Duration::ZERO,
        )?;
        let before = switches_at_rest(fixture.pid())?;
        let probe = Probe::attach_open_ended(gmp_probe(), fixture.pid(), options)?;
        fixture.release()?;
        let figures = fixture.figures()?;
        let after = switches_at_rest(fixture.pid())?;
        Ok(Self { report: probe.interrupt()?.succeeded()?.json()?, figures, before, after })
    }

    fn wakes_caused_by(&self, cause: &str) -> Result<f64> {
        let by_cause = &self.report["wakes"]["by_cause"];
        let entry = items(by_cause)?.iter().find(|entry| entry["cause"] == cause);
        number(&entry.with_context(|| format!("no {cause} among {by_cause}"))?["count"])
    }

    fn assert_sleeps_match_the_kernel(&self, setup: Setup) -> Result<()> {
        let threads = items(&self.report["threads"])?;
        assert_eq!(threads.len(), self.after.len(), "{setup}: {threads:?}");
        for thread in threads {
            let tid = number(&thread["tid"])? as u64;
            // The sleep that a thread was in at attach counts too.
            let expected = self
                .before
                .get(&tid)
                .map_or(self.after[&tid], |before| self.after[&tid] - before + 1);
            assert_eq!(thread["sleeps"]["count"], expected, "{setup}: {thread}");
        }
        assert_times_add_up(&self.report)
    }
}

fn assert_times_add_up(report: &Value) -> Result<()> {
    let capture = millis(&report["capture"]["duration_ns"])?;
    for thread in items(&report["threads"])? {
        let sleeps = &thread["sleeps"];
        let reasons = sleeps["by_reason"].as_object().context("by_reason is a map")?;
        for field in ["count", "total_ns"] {
            let sum: f64 =
                reasons.values().map(|reason| number(&reason[field])).sum::<Result<_>>()?;
            assert_eq!(sum, number(&sleeps[field])?, "{field} of {thread}");
        }
        let parts = [
            &thread["running_ns"],
            &thread["run_queue_ns"],
            &sleeps["total_ns"],
            &thread["unknown_ns"],
        ];
        let sum: f64 = parts.into_iter().map(millis).sum::<Result<_>>()?;
        let lifetime = millis(&thread["observed_ns"])?;
        assert!(
            (sum - lifetime).abs() < 0.001 && lifetime <= capture,
            "{sum} ms of {capture} ms: {thread}"
        );
        if thread["tid"] == report["target"]["pid"] {
            assert!((sum - capture).abs() < 0.001, "{sum} ms of {capture} ms: {thread}");
        }
    }
    Ok(())
}

#[test]
fn wakes_of_a_locked_goroutine_and_all_sleeps_are_counted_exactly() -> Result<()> {
    let _alone = exclusive()?;
    for setup in Setup::ALL {
        let run = KnownWakes::watch(setup, &["-locked"])?;
        let wakes = number(&run.figures["wakes"])?;
        assert_eq!(run.wakes_caused_by("locked_goroutine")?, wakes, "{setup}");
        let threads = items(&run.report["threads"])?;
        let locked = threads
            .iter()
            .find(|thread| thread["tid"] == run.figures["locked_tid"])
            .context("listed")?;
        assert_eq!(locked["role"], "locked", "{setup}");
        assert_eq!(
            number(&locked["sleeps"]["by_reason"]["locked_goroutine"]["count"])?,
            wakes + 1.0,
            "{setup}"
        );
        assert_eq!(
            threads.iter().filter(|thread| thread["role"] == "sysmon").count(),
            1,
            "{setup}"
        );
        run.assert_sleeps_match_the_kernel(setup)?;
    }
    Ok(())
}

#[test]
fn counts_stay_exact_when_sleeps_are_summed_in_the_kernel() -> Result<()> {
    let _alone = exclusive()?;
    let (setup, flags) = (Setup::ALL[0], ["-locked", "-wakes", "4000", "-pace", "200us"]);
    let run = KnownWakes::watch_with(setup, &flags, &["--probes", "summed"])?;
    assert_eq!(run.report["capture"]["cost"]["level"], "summed");
    assert_eq!(run.wakes_caused_by("locked_goroutine")?, 4000.0);
    run.assert_sleeps_match_the_kernel(setup)
}

#[test]
fn each_threads_sleeps_are_counted_without_any_hook_on_switches() -> Result<()> {
    let _alone = exclusive()?;
    let run = KnownWakes::watch(Setup::SAMPLED, &["-locked", "-wakes", "4000", "-pace", "200us"])?;
    assert!(!run.report["capture"]["probes"].to_string().contains("sched_switch"));
    for thread in items(&run.report["threads"])? {
        let tid = number(&thread["tid"])? as u64;
        let slept = run.after[&tid] - run.before.get(&tid).unwrap_or(&0);
        // The sleep that a thread was in at attach may count too.
        let counted = number(&thread["sleeps"]["count"])? as u64;
        assert!(counted.abs_diff(slept) <= 2, "{slept}: {thread}");
    }
    Ok(())
}

#[test]
fn wakes_for_a_ready_goroutine_are_counted() -> Result<()> {
    let _alone = exclusive()?;
    for setup in Setup::ALL {
        let run = KnownWakes::watch(setup, &[])?;
        let (seen, sent) = (run.wakes_caused_by("ready")?, number(&run.figures["wakes"])?);
        // A send wakes nobody if the sender's preemption has just set a thread spinning.
        assert!(
            (0.9 * sent..=sent).contains(&seen),
            "{setup}: {seen} of {sent}: {}",
            run.report["wakes"]["by_cause"]
        );
        run.assert_sleeps_match_the_kernel(setup)?;
    }
    Ok(())
}

#[test]
fn prometheus_under_load_gives_a_sensible_report_and_keeps_running() -> Result<()> {
    let _alone = exclusive()?;
    let server = Server::prometheus()?;
    let probe = Probe::attach_open_ended(gmp_probe(), server.pid(), &["--probes", "light"])?;
    Wrk::start(&server.url(), 8, 2)?.finish()?;
    let report = probe.interrupt()?.succeeded()?.json()?;
    server.check()?;

    assert_eq!(report["schema"], 1);
    assert_eq!(report["target"]["pid"], server.pid());
    assert!(
        report["target"]["go_version"].as_str().is_some_and(|version| version.starts_with("go1."))
    );
    assert_eq!(report["target"]["gomaxprocs"], thread::available_parallelism()?.get());
    assert_eq!(report["capture"]["lost_events"], 0);
    let threads = items(&report["threads"])?;
    assert_eq!(threads.iter().filter(|thread| thread["role"] == "sysmon").count(), 1);
    for reason in ["idle", "netpoll", "sysmon"] {
        let slept =
            |thread: &Value| thread["sleeps"]["by_reason"][reason]["count"].as_u64() > Some(0);
        assert!(threads.iter().any(slept), "no thread slept for {reason}");
    }
    assert!(!items(&report["wakes"]["by_cause"])?.is_empty());
    // It shares the CPUs with wrk and may well be saturated, but it calls no C and blocks on nothing.
    for finding in
        items(&report["findings"])?.iter().filter(|finding| finding["severity"] == "problem")
    {
        assert!(
            !finding["kind"].to_string().contains("p_held") && finding["kind"] != "lost_wakeup",
            "{finding}"
        );
    }
    assert_times_add_up(&report)
}
