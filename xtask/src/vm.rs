//! Diagnoses incidents on other kernels and architectures, under QEMU.

pub mod deploy;
mod machine;

pub use machine::Machine;

use crate::{
    dist,
    fixture::{Fixture, Mode},
    go::Version,
    host::{Arch, announce},
    verdict::{self, Expected},
};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;
use std::io::{self, Write};
use xshell::Shell;

struct Case {
    expected: Expected,
    go: Version,
    modes: &'static [Mode],
    probes: &'static str,
}

/// The guest has no C library, so programs that use cgo are linked statically.
const WITH_CGO: &[Mode] = &[Mode::Stripped, Mode::Static];
const PURE_GO: &[Mode] = &[Mode::Stripped];

const CASES: [Case; 6] = [
    Case { expected: verdict::HEADLINE, go: Version::NEWEST, modes: WITH_CGO, probes: "sampled" },
    Case { expected: verdict::HEADLINE, go: Version::NEWEST, modes: WITH_CGO, probes: "all" },
    Case { expected: verdict::HEADLINE, go: Version::minor(22), modes: WITH_CGO, probes: "all" },
    Case {
        expected: Expected {
            incident: "cgo_spin",
            kind: "p_held_in_cgo",
            culprit: "main.compressInC",
        },
        go: Version::NEWEST,
        modes: WITH_CGO,
        probes: "all",
    },
    Case {
        expected: Expected {
            incident: "rawsyscall_block",
            kind: "p_held_in_raw_syscall",
            culprit: "main.blockInRawSyscall",
        },
        go: Version::NEWEST,
        modes: PURE_GO,
        probes: "all",
    },
    Case {
        expected: Expected {
            incident: "cfs_throttle",
            kind: "cpu_throttled",
            culprit: "main.burstPastQuota",
        },
        go: Version::NEWEST,
        modes: PURE_GO,
        probes: "all",
    },
];

impl Case {
    fn name(&self) -> String {
        format!("{}-go1.{}-{}", self.expected.incident, self.go.minor, self.probes)
    }

    /// Emulation stretches every duration, so only causes are checked.
    fn check(&self, console: &str) -> Result<()> {
        let report = printed(console, &self.name()).next().context("there is no report")?;
        let report: Value = serde_json::from_str(report).context("there is no report")?;
        self.expected.check(&report)?;
        // A probe that cannot attach does not stop gmp-probe, but must not go unnoticed here.
        let probes = report["capture"]["probes"].as_array().context("no probes are listed")?;
        let all = ["sched_switch", "sched_waking", "futex", "runtime.stopm", "runtime.startm"];
        for hook in if self.probes == "all" { &all[..] } else { &["tick", "timed_sleep"] } {
            let fired = |probe: &Value| {
                probe["name"].as_str().is_some_and(|name| name.contains(hook))
                    && probe["hits"].as_u64() > Some(0)
            };
            ensure!(probes.iter().any(fired), "{hook} never fired");
        }
        Ok(())
    }
}

/// Runs every case on each of `machines`, or on all machines if there are none.
pub fn run(machines: &[Machine]) -> Result<()> {
    let machines = if machines.is_empty() { Machine::value_variants() } else { machines };
    let mut failures = 0;
    for &machine in machines {
        let console = machine.boot(guest_files(machine.arch())?.path())?;
        let release = printed(&console, "kernel")
            .next()
            .with_context(|| format!("the guest did not start; its console:\n{console}"))?;
        let mut failed_here = 0;
        for case in &CASES {
            let outcome = match case.check(&console) {
                Ok(()) => format!("ok: {}", case.expected),
                Err(error) => {
                    failed_here += 1;
                    format!("FAILED: {error:#}")
                }
            };
            writeln!(io::stdout(), "{release:<28} {:<32} {outcome}", case.name())?;
        }
        if failed_here > 0 {
            announce(format_args!("the guest's console is in {}", machine.log().display()));
        }
        failures += failed_here;
    }
    ensure!(failures == 0, "{failures} of {} cases failed", machines.len() * CASES.len());
    Ok(())
}

fn guest_files(arch: Arch) -> Result<tempfile::TempDir> {
    let sh = Shell::new()?;
    let root = tempfile::tempdir()?;
    sh.change_dir(root.path());
    sh.write_file("init", include_str!("vm/init.sh"))?;
    sh.copy_file(dist::build_static(arch)?, sh.create_dir("bin")?)?;
    let incidents = sh.create_dir("incidents")?;
    for case in &CASES {
        let fixture = Fixture::incident(case.expected.incident).arch(arch);
        let program = fixture.modes(case.modes.iter().copied()).build(case.go)?;
        sh.copy_file(program, incidents.join(case.name()))?;
    }
    Ok(root)
}

/// The lines that the guest printed under `label`.
fn printed<'a>(console: &'a str, label: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let prefix = format!("@{label} ");
    console.lines().filter_map(move |line| line.strip_prefix(&prefix))
}
