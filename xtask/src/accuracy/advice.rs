//! Whether the first advice for each kind works, and whether `gmp-probe diff` can tell.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{
    go::Version,
    harness::{
        Fixture, Observation, Probe, Table, items, median, number, run as run_command,
        stripped_incident,
    },
    host::announce,
    waits::Program,
};

const LENGTH: Duration = Duration::from_secs(3);
const SAME_SHARE: f64 = 0.95;
const DELAY: &str = "victim_median_ms";
const COUNT: &str = "occurrences";
const WAITING: &str = "mean_waiting";

/// A kind, a program that follows its first advice when told to, and the program's own measure of harm.
pub struct Remedy {
    pub kind: &'static str,
    command: &'static str,
    measure: &'static str,
}

const fn remedy(kind: &'static str, command: &'static str, measure: &'static str) -> Remedy {
    Remedy { kind, command, measure }
}

pub const REMEDIES: &[Remedy] = &[
    remedy("p_held_in_cgo", "cgo_p_held", DELAY),
    remedy("p_held_in_syscall", "held_in_syscall -ps 4", DELAY),
    remedy("p_held_in_raw_syscall", "rawsyscall_block", DELAY),
    remedy("p_held_in_page_fault", "held_in_page_fault", DELAY),
    remedy("runtime_lock_contention", "held_in_page_fault -send -ps 4", DELAY),
    remedy("unpreemptible_code", "held_in_go -by memmove -hold 100ms", DELAY),
    remedy("slow_stop_the_world", "stw_tight_loop", DELAY),
    remedy("p_shortage", "held_in_go -by hog -hold 100ms", DELAY),
    remedy("cpu_throttled", "cfs_throttle", DELAY),
    remedy("cpu_contention", "cpu_hog", DELAY),
    remedy("netpoll_starved", "netpoll_starve", DELAY),
    remedy("lost_wakeup", "woken_by_poller", DELAY),
    remedy("gc_pressure", "mark_assist", DELAY),
    remedy("gc_pressure", "memlimit_thrash", DELAY),
    remedy("memory_pressure", "memory_limit", DELAY),
    remedy("thread_growth", "thread_explosion", COUNT),
    remedy("locked_thread_handoff", "lockosthread_handoff", COUNT),
    remedy("wake_churn", "wakep_churn", COUNT),
    remedy("lock_contention", "lock_held_asleep", WAITING),
    remedy("deadlock", "deadlock_two_locks", "unanswered"),
    remedy("pool_exhausted", "sql_pool", WAITING),
    remedy("channel_backlog", "worker_queue", WAITING),
    remedy("slow_peer", "slow_peer", WAITING),
    remedy("slow_file_io", "slow_pipe", WAITING),
];

/// The program's own measure before and after, and what `diff` said of each pair of recordings.
pub struct Outcome {
    before: f64,
    after: f64,
    against_fixed: Vec<String>,
    against_itself: Vec<String>,
}

pub fn run(gmp_probe: &Path, filter: &str, runs: usize) -> Result<()> {
    let table = Table::begin(&[
        "Kind",
        "Program",
        "Its own measure",
        "Before",
        "After",
        "`gone` or `better`",
        "`same` as itself",
    ])?;
    let mut wrong = 0;
    for remedy in
        REMEDIES.iter().filter(|it| it.kind.contains(filter) || it.command.contains(filter))
    {
        let outcome = remedy.apply(gmp_probe, runs)?;
        if let Err(fault) = outcome.judge() {
            announce(format_args!("{}: {fault:#}", remedy.command));
            wrong += 1;
        }
        table.row(&[
            remedy.kind.into(),
            format!("`{}`", remedy.command),
            format!("`{}`", remedy.measure),
            format!("{:.1}", outcome.before),
            format!("{:.1}", outcome.after),
            format!("{}/{}", outcome.improved(), outcome.against_fixed.len()),
            format!("{}/{}", outcome.same(), outcome.against_itself.len()),
        ])?;
    }
    ensure!(wrong == 0, "{wrong} programs were wrong");
    Ok(())
}

impl Outcome {
    fn improved(&self) -> usize {
        self.against_fixed.iter().filter(|it| ["gone", "better"].contains(&it.as_str())).count()
    }

    fn same(&self) -> usize {
        self.against_itself.iter().filter(|it| *it == "same").count()
    }

    pub fn judge(&self) -> Result<()> {
        let Self { before, after, against_fixed, against_itself } = self;
        ensure!(*after <= before / 2.0, "the advice took {before} only to {after}");
        ensure!(
            self.improved() == against_fixed.len(),
            "against its fixed form: {against_fixed:?}"
        );
        ensure!(
            self.same() as f64 >= against_itself.len() as f64 * SAME_SHARE,
            "against itself: {against_itself:?}"
        );
        Ok(())
    }
}

impl Remedy {
    /// Records the program `runs` times, and its fixed form once.
    pub fn apply(&self, gmp_probe: &Path, runs: usize) -> Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let record = |number: usize| {
            let file = scratch.path().join(format!("{number}.gmp"));
            let seen = self.observe(gmp_probe, number == runs, &file)?;
            anyhow::Ok((file, self::number(&seen.figures[self.measure])?))
        };
        let mut sick = (0..=runs).map(record).collect::<Result<Vec<_>>>()?;
        let (fixed, after) = sick.remove(runs);
        let pairs = sick
            .iter()
            .enumerate()
            .flat_map(|(index, a)| sick[..index].iter().map(move |b| (a, b)));
        Ok(Outcome {
            before: median(sick.iter().map(|(_, own)| *own)).context("there was no run")?,
            after,
            against_fixed: sick
                .iter()
                .map(|(file, _)| self.change(gmp_probe, [file, &fixed]))
                .collect::<Result<_>>()?,
            against_itself: pairs
                .map(|(a, b)| self.change(gmp_probe, [&a.0, &b.0]))
                .collect::<Result<_>>()?,
        })
    }

    fn observe(&self, gmp_probe: &Path, is_fixed: bool, recording: &Path) -> Result<Observation> {
        let options = ["--record", &recording.to_string_lossy()];
        let Ok(program) = Program::named(self.command) else {
            let mut words: Vec<_> =
                self.command.split(' ').chain(is_fixed.then_some("-fix")).collect();
            let binary = stripped_incident(words.remove(0), Version::NEWEST)?;
            return crate::harness::observe(gmp_probe, &options, &binary, &words, LENGTH);
        };
        let fixture = Fixture::spawn(
            program.command(Version::NEWEST, LENGTH)?.envs(is_fixed.then_some(("FIX", "1"))),
        )?;
        let probe = Probe::attach_open_ended(gmp_probe, fixture.pid(), &options)?;
        Ok(Observation { figures: fixture.finish()?, report: probe.report()? })
    }

    /// What became of the most harmful finding of this kind.
    fn change(&self, gmp_probe: &Path, files: [&PathBuf; 2]) -> Result<String> {
        let mut diff = Command::new(gmp_probe);
        let diff =
            run_command(diff.args(["diff", "--format=json"]).args(files))?.succeeded()?.json()?;
        let own = items(&diff["findings"])?.iter().find(|it| it["kind"] == self.kind);
        Ok(own.and_then(|it| it["change"].as_str()).unwrap_or("missed").into())
    }
}
