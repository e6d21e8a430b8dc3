//! The accuracy cases as recordings, which `cargo test` replays without root or Go.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::{CORE, Case, VARIATIONS};
use crate::{go::Version, harness, host::announce, waits, workspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Full,
    Summed,
    Sampled,
}

impl Level {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// One case at one level: what gmp-probe captured, and what the program measured itself.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub case: &'static Case,
    pub level: Level,
    go: Version,
}

impl Recorded {
    /// Each case has an old Go at one level and the newest at the others.
    pub fn all() -> impl Iterator<Item = Self> {
        let releases = [Version::NEWEST, Version::minor(22)];
        CORE.iter().chain(VARIATIONS).flat_map(move |case| {
            let go = |level: Level| releases[(case.command.len() + level as usize) % 2];
            [Level::Full, Level::Summed, Level::Sampled].map(|level| Self {
                case,
                level,
                go: go(level),
            })
        })
    }

    pub fn name(&self) -> String {
        let case = self.case.command.replace(" -", "-").replace(' ', "=");
        format!("{case}.{}", self.level.name())
    }

    pub fn recording(&self) -> PathBuf {
        self.file("gmp")
    }

    pub fn figures(&self) -> Result<Value> {
        let figures = fs::read(self.file("json")).context("run `cargo xtask record`")?;
        Ok(serde_json::from_slice(&figures)?)
    }

    fn file(&self, extension: &str) -> PathBuf {
        workspace::root()
            .join("gmp-probe/tests/cases")
            .join(self.name())
            .with_added_extension(extension)
    }

    fn record(&self, gmp_probe: &Path) -> Result<()> {
        let (sh, recording) = (workspace::shell()?, self.recording());
        let level = match self.level {
            Level::Full => "--probes=all",
            Level::Summed => "--probes=summed",
            Level::Sampled => "--probes=sampled",
        };
        sh.write_file(self.file("json"), "")?;
        sh.remove_path(&recording)?;
        let options = [level, "--record", &recording.to_string_lossy()];
        let seen = self.case.observe_briefly(gmp_probe, self.go, &options)?;
        sh.write_file(self.file("json"), format!("{}\n", seen.figures))?;
        if let Err(fault) = self.case.judge(&seen) {
            announce(format_args!("{}: {fault:#}", self.name()));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Only the recordings whose name contains one of these
    filters: Vec<String>,
    #[command(flatten)]
    product: harness::Product,
}

pub fn run(Options { filters, product }: &Options) -> Result<()> {
    let is_selected =
        |name: &str| filters.is_empty() || filters.iter().any(|part| name.contains(part));
    let selected: Vec<_> = Recorded::all().filter(|it| is_selected(&it.name())).collect();
    let waits: Vec<_> =
        waits::recorded::NAMES.into_iter().filter(|name| is_selected(name)).collect();
    ensure!(
        selected.len() + waits.len() > 0,
        "no case matches; xtask/src/accuracy/cases.rs lists them"
    );
    let gmp_probe = product.binary()?;
    selected.iter().try_for_each(|it| it.record(&gmp_probe))?;
    waits.iter().try_for_each(|name| waits::recorded::record(name, &gmp_probe))?;
    let sh = workspace::shell()?;
    let recordings = selected
        .iter()
        .map(Recorded::recording)
        .chain(waits.into_iter().map(waits::recorded::recording));
    Ok(cmd!(sh, "cargo run --quiet --example anonymise -- {recordings...}").quiet().run()?)
}
