//! `cargo xtask accuracy --real`: how often gmp-probe is right about real servers.

mod scenes;

pub use scenes::{HEALTHY, OF_SEAWEEDFS, STARVED, WAITING};

use std::{
    any::Any,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    harness::{Load, Probe, Server, Table, cpu_time, items, median, problems},
    host::announce,
};

/// No scene needs its load for longer.
const LIMIT: Duration = Duration::from_secs(600);
/// The trouble begins this long before anybody looks.
const ONSET: Duration = Duration::from_secs(1);
const HEALTHY_SHARE: f64 = 0.95;

pub struct Scene {
    pub name: &'static str,
    /// Any of which the first finding may have. None if the server is healthy.
    pub kinds: &'static [&'static str],
    stage: fn() -> Result<Staged>,
}

/// A field of the first finding's culprit or chain, or of the report's `gc` or `memory`, and a part of its text.
pub type Cause = Option<(String, String)>;

/// The fields are dropped in this order.
pub struct Staged {
    _load: Load,
    pub server: Server,
    pub cause: Cause,
    _props: Box<dyn Any>,
}

/// Prints the table, and fails if an incident was missed or more than 5% of healthy runs were not.
pub fn run(
    gmp_probe: &Path,
    filter: &str,
    incident_runs: usize,
    healthy_runs: usize,
) -> Result<()> {
    let mut scenes: Vec<_> =
        [STARVED, WAITING, HEALTHY, OF_SEAWEEDFS].into_iter().flatten().collect();
    scenes.retain(|scene| {
        scene.name.contains(filter) || scene.kinds.is_empty() && filter == "healthy"
    });
    scenes.sort_by_key(|scene| scene.kinds.is_empty());
    let table =
        Table::begin(&["Server", "First finding", "Runs right", "CPUs used", "Level", "Cost"])?;
    let mut failed = Vec::new();
    for scene in scenes {
        let (runs, needed) = if scene.kinds.is_empty() {
            (healthy_runs, HEALTHY_SHARE)
        } else {
            (incident_runs, 1.0)
        };
        let staged = scene.stage()?;
        let (began, before) = (Instant::now(), cpu_time(staged.server.pid())?);
        let reports =
            (0..runs).map(|_| staged.observe(gmp_probe, &[])).collect::<Result<Vec<_>>>()?;
        let cpus = (cpu_time(staged.server.pid())? - before).div_duration_f64(began.elapsed());
        let faults = reports.iter().filter_map(|report| scene.judge(&staged.cause, report).err());
        let right =
            runs - faults.map(|fault| announce(format_args!("{}: {fault:#}", scene.name))).count();
        let seen = |pointer| {
            let mut words: Vec<_> =
                reports.iter().filter_map(|it| it.pointer(pointer)?.as_str()).collect();
            words.sort();
            words.dedup();
            words.join(", ")
        };
        let cost = median(reports.iter().filter_map(|it| it["capture"]["cost"]["share"].as_f64()));
        table.row(&[
            scene.name.replace('_', " "),
            if scene.kinds.is_empty() { "no problem".into() } else { seen("/findings/0/kind") },
            format!("{right}/{runs}"),
            format!("{cpus:.2}"),
            seen("/capture/cost/level"),
            format!("{:.2}%", cost.unwrap_or(f64::NAN) * 100.0),
        ])?;
        failed.extend(((right as f64) < runs as f64 * needed).then_some(scene.name));
    }
    ensure!(failed.is_empty(), "too often wrong: {}", failed.join(", "));
    Ok(())
}

impl Scene {
    pub fn stage(&self) -> Result<Staged> {
        let staged = (self.stage)()?;
        thread::sleep(ONSET);
        Ok(staged)
    }

    pub fn judge(&self, cause: &Cause, report: &Value) -> Result<()> {
        let said = |findings: &[&Value]| {
            let line = |it: &&Value| {
                format!("\n  {} {} {} {}", it["severity"], it["key"], it["harm"], it["delay_ns"])
            };
            findings.iter().map(line).collect::<String>()
        };
        if self.kinds.is_empty() {
            ensure!(
                report["verdict"] == "ok",
                "it is healthy, but: {}{}",
                report["remarks"],
                said(&problems(report)?)
            );
            return Ok(());
        }
        let findings: Vec<_> = items(&report["findings"])?.iter().collect();
        let first = findings.first().context("there is no finding")?;
        let is_grave_enough = first["severity"] == "problem" || first["kind"] == "slow_peer";
        ensure!(
            is_grave_enough && self.kinds.iter().any(|kind| first["kind"] == *kind),
            "wrong first finding:{}",
            said(&findings)
        );
        let Some((field, part)) = cause else { return Ok(()) };
        let lists =
            [&first["chain"], &report["memory"]["faulted"]].into_iter().filter_map(Value::as_array);
        let places: Vec<_> = lists
            .flatten()
            .chain([&first["culprit"], &report["gc"]])
            .map(|it| &it[field])
            .collect();
        ensure!(
            places.iter().any(|it| it.as_str().is_some_and(|it| it.contains(part))),
            "no {field} is {part}: {places:?}{}",
            said(&findings)
        );
        Ok(())
    }
}

impl Staged {
    pub fn observe(&self, gmp_probe: &Path, options: &[&str]) -> Result<Value> {
        let options = [options, &["--format", "json", "--duration", "4s"]].concat();
        Probe::attach(gmp_probe, self.server.pid(), &options)?.finish()?.json()
    }

    fn new(server: Server, load: Load) -> Self {
        Self { _load: load, server, cause: None, _props: Box::new(()) }
    }

    fn caused_by(self, field: &str, text: impl ToString) -> Self {
        Self { cause: Some((field.into(), text.to_string())), ..self }
    }

    fn keeping(self, prop: impl Any) -> Self {
        Self { _props: Box::new((self._props, prop)), ..self }
    }
}
