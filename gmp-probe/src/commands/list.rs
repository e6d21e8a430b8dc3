//! `gmp-probe list`.

use super::{logging::say, print::TextOrJson, status::Status};
use crate::{
    output::{self, list::Listing},
    plural::counted,
    target::{
        Target, discover,
        process::{CpuQuota, Process},
    },
};
use anyhow::Result;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Args {
    /// The result's form
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    format: TextOrJson,
}

pub fn run(args: Args) -> Result<Status> {
    let found = discover::scan()?;
    let listings: Vec<_> = found.processes.into_iter().filter_map(listing).collect();
    args.format.print(&listings, |out| output::list::write(out, &listings))?;
    for error in listings.iter().filter_map(|listing| listing.error.as_ref()) {
        say!("gmp-probe: {error}");
    }
    if found.denied > 0 {
        let denied = counted(found.denied, "process");
        say!("gmp-probe: no permission to examine {denied}; sudo shows all");
    } else if listings.is_empty() {
        say!("gmp-probe: no Go process runs in this pid namespace");
    }
    Ok(Status::Done)
}

/// `None` if the process has exited meanwhile.
pub fn listing(process: Process) -> Option<Listing> {
    let process = Arc::new(process);
    let target = Target::open(process.clone());
    let quota = CpuQuota::open(&process);
    let listing = Listing {
        pid: process.pid(),
        name: process.name().to_owned(),
        go_version: target.as_ref().ok().map(|target| target.go_version().to_string()),
        threads: process.thread_count().ok()?,
        gomaxprocs: target.as_ref().ok().and_then(|target| target.gomaxprocs().ok()),
        cpu_limit: quota.limit().cloned(),
        cpu_limit_visible: quota.is_visible(),
        container: process.container(),
        error: target.err().map(|error| error.to_string()),
    };
    process.is_alive().then_some(listing)
}
