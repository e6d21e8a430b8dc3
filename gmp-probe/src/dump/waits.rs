//! Deadlocks, and who holds what goroutines wait for.

use crate::{
    diagnose::chains::{self, Setting},
    event::Criteria,
    model::{
        Kind,
        goroutines::{Goroutines, Holdup, STUCK_AFTER},
    },
    report::Finding,
    target::{Target, process::ClockOffset, waits::Sampler},
};
use anyhow::Result;
use gmp_probe_common::time::Nanos;
use std::{thread, time::Duration};

const CRITERIA: Criteria = Criteria { threshold: Nanos::from_millis(5), trigger: None };
/// So many goroutines are all read, and of more a sample.
const CAPACITY: usize = 4096;
const PAUSE: Duration = Duration::from_millis(25);
const EFFORT: Duration = Duration::from_millis(250);

/// Takes one look, and more for as long as somebody is held up, until a deadlock would show.
pub fn findings(target: &Target) -> Result<Vec<Finding>> {
    let (clock, mut goroutines) = (ClockOffset::own()?, Goroutines::new(CRITERIA.threshold));
    let mut sampler = Sampler::new(target, CRITERIA.threshold, CAPACITY)?;
    let start = clock.now();
    loop {
        let at = clock.now();
        let holdups = goroutines.sample(&sampler.sample(EFFORT)?, at);
        let is_open = |it: &Holdup| it.kind != Kind::SlowPeer;
        if !holdups.iter().any(is_open) || at - start > STUCK_AFTER + STUCK_AFTER / 4 {
            let setting = Setting { criteria: CRITERIA, start, stalled: Nanos::ZERO };
            return Ok(chains::findings(&goroutines, setting).own);
        }
        thread::sleep(PAUSE);
    }
}
