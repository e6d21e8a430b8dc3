use crate::puppet::{GMP_PROBE, Puppet, build, innermost, json, run, wrapped};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};
use tempfile::NamedTempFile;
use xtask::{
    debian,
    go::Version,
    harness::{
        Exporter, Fixture, Metrics, Process, Recipe, Server, exclusive, get, items, millis, number,
        stripped_incident, voluntary_switches,
    },
    host::Arch,
    workspace,
};

fn serve(pids: &[u32]) -> Command {
    let mut command = Command::new(GMP_PROBE);
    command.args(["serve", "--pid"]).args(pids.iter().map(u32::to_string));
    command
}

fn shipped(name: &str) -> PathBuf {
    workspace::root().join("packaging/prometheus").join(name)
}

fn promtool() -> Result<Command> {
    Ok(Command::new(debian::unpack("prometheus", Arch::HOST)?.join("usr/bin/promtool")))
}

fn assert_promtool_passes(metrics: &Metrics) -> Result<()> {
    let page = NamedTempFile::new()?;
    fs::write(&page, &metrics.0)?;
    let output = promtool()?.args(["check", "metrics"]).stdin(File::open(&page)?).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
fn promtool_passes_the_rules_and_their_tests() -> Result<()> {
    run(promtool()?.args(["check", "rules"]).arg(shipped("alerts.yml")))?.succeeded()?;
    run(promtool()?.args(["test", "rules"]).arg(shipped("alerts_test.yml")))?.succeeded().map(drop)
}

#[test]
fn a_real_prometheus_alerts_on_the_sick_process_alone() -> Result<()> {
    let _alone = exclusive()?;
    let (sick, healthy) =
        (Fixture::lasting("cgo_p_held", &[])?, Fixture::lasting("ok_long_cgo", &[])?);
    let exporter = Exporter::spawn(&mut serve(&[sick.pid(), healthy.pid()]))?;
    // A rate over five minutes takes minutes to rise.
    let (rules, brief_rules) = (fs::read_to_string(shipped("alerts.yml"))?, NamedTempFile::new()?);
    fs::write(&brief_rules, rules.replace("[5m]", "[15s]"))?;
    let prometheus =
        Server::start(Recipe::prometheus(Some(exporter.address), &[brief_rules.path()])?)?;
    let labels_of = |query: &str| -> Result<Vec<Value>> {
        let answer = get(prometheus.address, &format!("/api/v1/query?query={query}"))?;
        let answer: Value = serde_json::from_str(&answer)?;
        Ok(items(&answer["data"]["result"])?.iter().map(|it| it["metric"].clone()).collect())
    };

    let deadline = Instant::now() + Duration::from_secs(60);
    let firing = loop {
        let firing = labels_of("ALERTS%7Balertstate=%22firing%22%7D")?;
        if !firing.is_empty() {
            break firing;
        }
        ensure!(Instant::now() < deadline, "no alert fired:\n{}", exporter.scrape()?.0);
        thread::sleep(Duration::from_millis(500));
    };
    let [alert] = &firing[..] else { panic!("more than one alert: {firing:?}") };
    assert_eq!(
        [&alert["alertname"], &alert["kind"], &alert["process"]],
        ["GoSchedulerStalls", "p_held_in_cgo", "cgo_p_held"]
    );
    assert_eq!(labels_of("gmp_probe_threads")?.len(), 2, "Prometheus has both processes");

    let metrics = exporter.scrape()?;
    let held = |pid: u32| [("pid", pid.to_string()), ("kind", "p_held_in_cgo".into())];
    let [in_sick, in_healthy] = [sick.pid(), healthy.pid()].map(|pid| {
        let labels = held(pid);
        metrics.sum("stall_seconds_total", &labels.each_ref().map(|(key, it)| (*key, it.as_str())))
    });
    assert!(in_healthy.context("it has a series")? < in_sick.unwrap() / 10.0, "{}", metrics.0);
    let blamed = metrics.sum("culprit_stall_seconds_total", &[("culprit", "main.holdPInCgo")]);
    assert!(blamed > in_sick.map(|all| all * 0.9), "{}", metrics.0);

    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("gmp_probe_")) {
        assert!(metrics.0.contains(&format!("# TYPE {name} ")), "the rules use {name}");
    }
    let manual = fs::read_to_string(workspace::root().join("docs/fleet.md"))?;
    for family in metrics.0.lines().filter_map(|line| line.strip_prefix("# TYPE gmp_probe_")) {
        let name = family.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "docs/fleet.md lacks {name}");
    }
    assert_promtool_passes(&metrics)
}

#[test]
fn counters_agree_with_the_kernel_and_never_fall_at_the_lowest_levels() -> Result<()> {
    ["summed", "sampled"].into_iter().try_for_each(check_counters)
}

fn check_counters(level: &str) -> Result<()> {
    let mut puppet = Puppet::start("puppet", Version::NEWEST)?;
    let pid = puppet.pid;
    let count_switches = || anyhow::Ok(voluntary_switches(pid)?.values().sum::<u64>() as f64);
    let before_watching = count_switches()?;
    let exporter = Exporter::spawn(serve(&[puppet.pid]).args(["--probes", level]))?;
    let first =
        exporter.scrape_until(|it| it.sum("capture_level", &[("level", level)]) == Some(1.0))?;
    let switches_before = count_switches()?;
    puppet.order("churn 1")?;
    (0..10).try_for_each(|_| puppet.order("progress"))?;
    let switches = count_switches()? - switches_before;

    let asleep_at_start = first.sum("threads", &[]).context("no count of threads")?;
    let gain =
        |it: &Metrics, name| it.sum(name, &[]).unwrap() - first.sum(name, &[]).unwrap_or(0.0);
    let last = exporter.scrape_until(|it| gain(it, "sleeps_total") >= switches)?;
    assert!(
        gain(&last, "sleeps_total") <= count_switches()? - before_watching + asleep_at_start,
        "{}",
        last.0
    );
    assert!(level == "sampled" || gain(&last, "wakes_total") >= switches * 0.9, "{}", last.0);
    assert_eq!(
        last.sum("wake_latency_seconds_count", &[]),
        last.sum("wakes_total", &[]).or(Some(0.0))
    );
    let now: HashMap<_, _> = last.series().collect();
    for (series, before) in first.series().filter(|(it, _)| it.contains("_total")) {
        assert!(now[series] >= before, "{series} fell from {before} to {}", now[series]);
    }
    Ok(())
}

#[test]
fn a_hung_process_shows_while_it_hangs() -> Result<()> {
    let mut parked = Puppet::start("parked", Version::NEWEST)?;
    let exporter = Exporter::spawn(&mut serve(&[parked.pid]))?;
    parked.order("raw")?;
    parked.order("ping")?;
    parked.process.send_line("gc")?;
    let kind = [("kind", "slow_stop_the_world")];
    exporter.scrape_until(|it| it.sum("ongoing_stall_seconds", &kind) > Some(1.0)).map(drop)
}

/// A working program whose binary claims a Go that gmp-probe refuses.
fn too_old(directory: &Path) -> Result<PathBuf> {
    let mut binary = fs::read(build("parked", Version::NEWEST)?)?;
    let places: Vec<_> = memchr::memmem::find_iter(&binary, "go1.27").collect();
    places.into_iter().for_each(|at| binary[at..][..6].copy_from_slice(b"go1.15"));
    let path = directory.join("ancient");
    fs::write(&path, binary)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

#[test]
fn all_follows_processes_as_they_come_and_go() -> Result<()> {
    let mut alone = wrapped("unshare --pid --fork --mount-proc --kill-child", GMP_PROBE);
    let exporter = Exporter::spawn(alone.args(["serve", "--all", "--max-processes", "2"]))?;
    let serving = innermost(exporter.process.pid());
    let beside = format!("nsenter --pid --mount --target {serving}");
    let start = |program: &Path| Puppet::spawn(&mut wrapped(&beside, program));
    let has = |it: &Metrics, name| it.sum("threads", &[("process", name)]).is_some();
    let left_out = |it: &Metrics, reason| it.sum("unwatched_processes", &[("reason", reason)]);
    assert_eq!(exporter.scrape()?.sum("processes", &[]), Some(0.0));

    let directory = tempfile::tempdir()?;
    let _ancient = start(&too_old(directory.path())?)?;
    let mut puppet = start(&build("puppet", Version::OLDEST)?)?;
    let mut odd = start(&build("puppet", Version::NEWEST)?)?;
    odd.order("rename a\"b\\c}")?;
    let metrics = exporter.scrape_until(|it| has(it, "puppet") && has(it, r#"a\"b\\c}"#))?;
    assert_eq!(left_out(&metrics, "unsupported"), Some(1.0));
    assert_promtool_passes(&metrics)?;

    let parked = start(&build("parked", Version::NEWEST)?)?;
    exporter.scrape_until(|it| left_out(it, "over_limit") == Some(1.0))?;
    puppet.process.send_line("exec /bin/cat")?;
    exporter.scrape_until(|it| has(it, "parked") && !it.0.contains("\"puppet\""))?;
    drop((odd, parked));
    exporter.scrape_until(|it| !it.0.contains("pid="))?;

    run(Command::new("kill").arg(serving.to_string()))?.succeeded()?;
    let stderr = exporter.process.finish()?.succeeded()?.stderr;
    assert_eq!(stderr.matches("(ancient)").count(), 1, "{stderr}");
    Ok(())
}

#[test]
fn clients_that_hang_on_block_nothing() -> Result<()> {
    let puppet = Puppet::start("puppet", Version::NEWEST)?;
    let exporter = Exporter::spawn(&mut serve(&[puppet.pid]))?;
    let connect = |request: &str| -> Result<TcpStream> {
        let mut client = TcpStream::connect(exporter.address)?;
        client.write_all(request.as_bytes())?;
        Ok(client)
    };
    let _silent = (0..200).map(|_| connect("GET /met")).collect::<Result<Vec<_>>>()?;
    // More than the sockets' buffers hold, and never read.
    let _deaf = connect(&"GET /metrics HTTP/1.1\r\n\r\n".repeat(2000))?;
    let events = exporter.scrape()?.sum("events_total", &[]);
    exporter.scrape_until(|it| it.sum("events_total", &[]) > events)?;
    assert!(get(exporter.address, "/other").unwrap_err().to_string().contains("404"));
    exporter.stop().map(drop)
}

#[test]
fn a_bad_pid_stops_only_itself_and_a_taken_port_is_explained() -> Result<()> {
    let puppet = Puppet::start("puppet", Version::NEWEST)?;
    let not_go = Process::spawn(&mut Command::new("cat"))?;
    let exporter = Exporter::spawn(&mut serve(&[not_go.pid(), puppet.pid, puppet.pid]))?;
    assert_eq!(exporter.scrape()?.sum("processes", &[]), Some(1.0));
    assert!(exporter.stop()?.stderr.contains("not a Go program"));

    let refusal = run(serve(&[not_go.pid()]).args(["--listen", "0"]))?;
    refusal.assert_refusal(&[&not_go.pid().to_string(), "not a Go program"]);
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let address = taken.local_addr()?.to_string();
    run(serve(&[puppet.pid]).args(["--listen", &address]))?.assert_refusal(&[&address, "--listen"]);
    Ok(())
}

#[test]
fn bad_stalls_are_recorded_and_only_old_recordings_make_room() -> Result<()> {
    let _alone = exclusive()?;
    // A recording has only a second of stalls, so each must be long enough for any level.
    let sick = Fixture::lasting("rawsyscall_block", &[])?;
    let directory = tempfile::tempdir()?;
    let record_one = |cap: &str| -> Result<PathBuf> {
        let mut command = serve(&[sick.pid()]);
        command.args(["--record-over", "30ms", "--record-cap", cap, "--record-dir"]);
        let mut exporter = Exporter::spawn(command.arg(directory.path()))?;
        let line = exporter.process.await_stderr("Recorded ")?;
        exporter
            .scrape_until(|it| it.sum("recordings_total", &[("outcome", "saved")]) == Some(1.0))?;
        exporter.stop()?;
        Ok(line["Recorded ".len()..].trim_end().into())
    };
    let first = record_one("1GB")?;
    let mut report = Command::new(GMP_PROBE);
    let report = json(report.arg("report").arg(&first))?;
    assert_eq!(report["findings"][0]["culprit"]["function"], "main.blockInRawSyscall");

    File::options().write(true).open(&first)?.set_len(10_000_000)?;
    let [kept, foreign] = ["keep.gmp", "stall-20000101T000000.000Z-notes.gmp"]
        .map(|name| directory.path().join(name));
    fs::copy(&first, &kept)?;
    fs::write(&foreign, "not a recording")?;
    let second = record_one("10MB")?;
    assert_eq!([first, second, kept, foreign].map(|it| it.exists()), [false, true, true, true]);
    Ok(())
}

#[test]
fn a_recording_holds_its_stall_amid_a_flood_of_events() -> Result<()> {
    let _alone = exclusive()?;
    let flags = ["-noisy", "-raw", "-ps", "2", "-hold", "200ms", "-gate"];
    let binary = stripped_incident("held_in_syscall", Version::NEWEST)?;
    // One stall only, so that a file cannot make up for it with a later one.
    let mut sick =
        Fixture::start(&binary, &[&flags[..], &["-linger", "4s"]].concat(), Duration::ZERO)?;
    let directory = tempfile::tempdir()?;
    let mut command = serve(&[sick.pid()]);
    command.args(["--probes", "light", "--record-over", "150ms", "--record-dir"]);
    let mut exporter = Exporter::spawn(command.arg(directory.path()))?;
    sick.release()?;
    let line = exporter.process.await_stderr("Recorded ")?;
    let report =
        json(Command::new(GMP_PROBE).args(["report", line["Recorded ".len()..].trim_end()]))?;
    let finding = &report["findings"][0];
    assert_eq!(finding["culprit"]["function"], "main.blockInRawSyscall", "{finding}");
    assert!(millis(&finding["delay_ns"]["max"])? > 150.0 && line.contains("p_held_in_raw_syscall"));
    assert!(number(&report["capture"]["events"])? > 50_000.0, "that was no flood");
    Ok(())
}

#[test]
fn processes_that_there_are_no_descriptors_for_are_counted() -> Result<()> {
    const PROGRAMS: usize = 12;
    let script = format!(
        r#"for i in $(seq {PROGRAMS}); do "$1" 100 >/dev/null & done; sleep 0.5; shift
        ulimit -n 110; exec "$0" serve --all "$@""#
    );
    let mut command = wrapped("unshare --pid --fork --mount-proc --kill-child", "sh");
    command
        .args(["-c", &script, GMP_PROBE])
        .arg(stripped_incident("ok_idle_server", Version::NEWEST)?);
    let metrics = Exporter::spawn(&mut command)?.scrape()?;
    let failed = metrics.sum("unwatched_processes", &[("reason", "failed")]).unwrap();
    let watched = metrics.sum("processes", &[]).unwrap();
    assert!(
        failed > 0.0 && watched > 0.0 && watched + failed >= PROGRAMS as f64,
        "{watched} and {failed}"
    );
    Ok(())
}
