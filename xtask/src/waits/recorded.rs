//! One case of each kind as a recording, which `cargo test` replays without root or Go.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{AMPLE_BUDGET, BRIEF, Program};
use crate::{
    go::Version,
    harness::Observation,
    real::{Scene, WAITING},
    workspace,
};

pub const NAMES: [&str; 10] = [
    "rwlock_slow_reader",
    "lock_behind_lock",
    "deadlock_two_locks",
    "deadlock_missing_unlock",
    "sql_pool",
    "sql_leak",
    "worker_queue",
    "slow_peer",
    "ok_batch",
    "etcd_on_a_slow_disk",
];

pub fn recording(name: &str) -> PathBuf {
    workspace::root().join("gmp-probe/tests/wait_chains/data").join(name).with_extension("gmp")
}

/// What the program measured itself, or the cause that was staged.
fn truth(name: &str) -> PathBuf {
    recording(name).with_extension("json")
}

fn scene(name: &str) -> Option<&'static Scene> {
    WAITING.iter().find(|scene| scene.name == name)
}

/// The first is the usual one.
pub fn expected_kinds(name: &str) -> &'static [&'static str] {
    let of_program = Program::named(name).map(|program| program.kind.as_slice());
    scene(name).map(|scene| scene.kinds).or(of_program.ok()).unwrap_or_default()
}

pub fn record(name: &str, gmp_probe: &Path) -> Result<()> {
    let (sh, recording) = (workspace::shell()?, recording(name));
    sh.write_file(truth(name), "")?;
    sh.remove_path(&recording)?;
    let options = [AMPLE_BUDGET, "--record", &recording.to_string_lossy()];
    let figures = match scene(name) {
        Some(scene) => {
            let staged = scene.stage()?;
            staged.observe(gmp_probe, &options)?;
            serde_json::to_value(&staged.cause)?
        }
        None => {
            Program::named(name)?
                .observe(gmp_probe, &[Version::NEWEST], BRIEF, &options)?
                .remove(0)
                .figures
        }
    };
    Ok(sh.write_file(truth(name), format!("{figures}\n"))?)
}

pub fn judge(name: &str, report: Value) -> Result<()> {
    let figures = fs::read(truth(name)).context("run `cargo xtask record`")?;
    match scene(name) {
        Some(scene) => scene.judge(&serde_json::from_slice(&figures)?, &report),
        None => Program::named(name)?
            .judge(&Observation { report, figures: serde_json::from_slice(&figures)? }),
    }
}
