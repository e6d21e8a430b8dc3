//! `gmp-probe doctor`.

use super::{
    options::parse_threshold,
    print::TextOrJson,
    select::Selection,
    status::Status,
    tracing::{DEFAULT_THRESHOLD, ONE_PROCESS, Tracing, block_on},
};
use crate::{capture::Probes, doctor, output};
use anyhow::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// The result's form
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    format: TextOrJson,

    #[command(flatten)]
    target: Selection,
}

pub fn run(args: Args) -> Result<Status> {
    let threshold = parse_threshold(DEFAULT_THRESHOLD).map_err(Error::msg)?;
    let options = Tracing { threshold, probes: Probes::All, budget: 1.0 }.options(ONE_PROCESS);
    let process = args.target.is_given().then(|| args.target.resolve());
    let checks = block_on(async { Ok(doctor::examine(options, process)) })?;
    args.format.print(&checks, |out| output::doctor::write(out, &checks))?;
    let has_failed = checks.iter().any(|check| check.status == doctor::Status::Failed);
    Ok(if has_failed { Status::Failed } else { Status::Done })
}
