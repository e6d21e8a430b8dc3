//! The programs of `fixtures/waits`, which know their own victim, culprit and waiting time.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::chain_has;
use crate::{
    fixture,
    go::Version,
    harness::{Fixture, Observation, Probe, items, number, problems},
};

const OWN_TOLERANCE: f64 = 0.3;
const PROFILE_TOLERANCE: f64 = 0.25;
/// Lines with less than this share of the time in the block profile are not compared.
const NOTABLE_SHARE: f64 = 0.2;

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    /// None if it is healthy.
    pub kind: Option<&'static str>,
}

const fn sick(name: &'static str, kind: &'static str) -> Program {
    Program { name, kind: Some(kind) }
}

const fn healthy(name: &'static str) -> Program {
    Program { name, kind: None }
}

pub const PROGRAMS: &[Program] = &[
    sick("lock_held_asleep", "lock_contention"),
    sick("lock_held_computing", "lock_contention"),
    sick("rwlock_slow_reader", "lock_contention"),
    sick("lock_other_instance", "lock_contention"),
    sick("lock_bystanders", "lock_contention"),
    sick("lock_behind_lock", "lock_contention"),
    sick("lock_in_a_crowd", "lock_contention"),
    sick("lock_of_a_file", "lock_contention"),
    sick("deadlock_two_locks", "deadlock"),
    sick("deadlock_read_twice", "deadlock"),
    sick("deadlock_lock_and_channel", "deadlock"),
    sick("deadlock_missing_unlock", "deadlock"),
    sick("sql_pool", "pool_exhausted"),
    sick("sql_open_transaction", "pool_exhausted"),
    sick("sql_leak", "pool_exhausted"),
    sick("pool_of_slots", "pool_exhausted"),
    sick("pool_of_http", "pool_exhausted"),
    sick("worker_queue", "channel_backlog"),
    sick("slow_peer", "slow_peer"),
    sick("slow_pipe", "slow_file_io"),
    sick("slow_file_in_a_crowd", "slow_file_io"),
    healthy("ok_parked"),
    healthy("ok_batch"),
    healthy("ok_long_polls"),
];

/// These import other people's code, which takes minutes to fetch and build.
pub const WITH_LIBRARIES: &[Program] = &[
    sick("library_semaphore", "pool_exhausted"),
    sick("library_pgx", "pool_exhausted"),
    sick("library_grpc", "slow_peer"),
];

impl Program {
    pub fn versions(&self) -> &'static [Version] {
        if self.name.starts_with("library_") {
            &[Version::NEWEST]
        } else {
            &[Version::OLDEST, Version::NEWEST]
        }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        PROGRAMS
            .iter()
            .find(|it| it.name == name)
            .with_context(|| format!("no program is named {name}"))
    }

    fn build(&self, version: Version) -> Result<PathBuf> {
        fixture::Fixture::program("waits", self.name).stripped().build(version)
    }

    pub fn command(&self, version: Version, length: Duration) -> Result<Command> {
        let mut command = Command::new(self.build(version)?);
        command.arg(length.as_secs().to_string()).env("BLOCK_PROFILE", "1");
        Ok(command)
    }

    pub fn start(&self, version: Version, length: Duration) -> Result<Fixture> {
        Fixture::spawn(&mut self.command(version, length)?)
    }

    /// Watches one copy for each version, side by side, since the programs are nearly idle.
    pub fn observe(
        &self,
        gmp_probe: &Path,
        versions: &[Version],
        length: Duration,
        options: &[&str],
    ) -> Result<Vec<Observation>> {
        // A build beside a capture would show in it.
        versions.iter().try_for_each(|&version| self.build(version).map(drop))?;
        let start = |&version| {
            let fixture = self.start(version, length)?;
            anyhow::Ok((Probe::attach_open_ended(gmp_probe, fixture.pid(), options)?, fixture))
        };
        let runs = versions.iter().map(start).collect::<Result<Vec<_>>>()?;
        let finish = |(probe, fixture): (Probe, Fixture)| {
            Ok(Observation { figures: fixture.finish()?, report: probe.report()? })
        };
        runs.into_iter().map(finish).collect()
    }

    pub fn judge(&self, Observation { report, figures }: &Observation) -> Result<()> {
        // Copies that run side by side do take each other's CPUs, which the other kinds report.
        let is_of_goroutines = |finding: &&Value| finding["chain"][0].is_object();
        let problems: Vec<_> = problems(report)?.into_iter().filter(is_of_goroutines).collect();
        let expected = usize::from(self.kind.is_some_and(|kind| kind != "slow_peer"));
        ensure!(problems.len() == expected, "wrong problems: {:#}", report["findings"]);
        let Some(kind) = self.kind else { return Ok(()) };
        let mut findings = items(&report["findings"])?.iter();
        let finding = findings
            .find(|it| expected > 0 || is_of_goroutines(it))
            .context("there is no finding")?;
        ensure!(finding["kind"] == kind, "the first finding is not {kind}: {finding:#}");
        for (role, field) in [("culprit", "culprit"), ("victim", "waiting")] {
            let named = finding[field]["function"].as_str().unwrap_or_default();
            ensure!(figures[role] == named, "the {role} is {}, not `{named}`", figures[role]);
        }
        if let Some(peer) = figures["peer"].as_str() {
            chain_has(finding, "peer", peer)?;
        }
        for member in figures["cycle"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            chain_has(finding, "function", member)?;
        }
        // In a deadlock no wait ends, so the program has measured none.
        let (own, reported) =
            (number(&figures["mean_waiting"])?, number(&finding["harm"]["mean_waiting"])?);
        ensure!(
            own == 0.0 || (reported / own - 1.0).abs() <= OWN_TOLERANCE,
            "{reported} waited on average, not {own}"
        );
        for (line, error) in errors_against_block_profile(report, figures)? {
            ensure!(
                error.abs() <= PROFILE_TOLERANCE,
                "{line} is {error:+.2} off Go's block profile"
            );
        }
        Ok(())
    }
}

/// For each of the victim's lines with much blocking, by what share the report differs from Go.
pub fn errors_against_block_profile(report: &Value, figures: &Value) -> Result<Vec<(String, f64)>> {
    let victim = format!("{}:", figures["victim"].as_str().context("a program names its victim")?);
    let lines = figures["blocked"].as_object().context("a program prints its block profile")?;
    let of_victim = lines.iter().filter(|(line, _)| line.starts_with(&victim));
    let of_victim: Vec<_> =
        of_victim.filter_map(|(line, mean)| Some((line, mean.as_f64()?))).collect();
    let total: f64 = of_victim.iter().map(|(_, mean)| mean).sum();
    let rows = items(&report["time_spent"])?;
    let error = |(line, blocked): (&String, f64)| {
        let is_there = |row: &&Value| {
            format!("{}:{}", row["function"].as_str().unwrap_or_default(), row["line"]) == *line
                && !["running", "scheduler"].iter().any(|it| row["waits_on"] == *it)
        };
        let sampled: f64 =
            rows.iter().filter(is_there).filter_map(|row| row["mean_goroutines"].as_f64()).sum();
        (line.clone(), sampled / blocked - 1.0)
    };
    Ok(of_victim.into_iter().filter(|(_, mean)| *mean > total * NOTABLE_SHARE).map(error).collect())
}
