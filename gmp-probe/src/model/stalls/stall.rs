//! Stalls: unbroken intervals in which work waited.

use super::{Cause, Step, Suspects};
use crate::model::{Interval, Pause, Wait};
use gmp_probe_common::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sysmon {
    Looking,
    /// In its deep sleep, which it enters when all Ps are idle.
    Asleep,
    /// Waiting for a CPU.
    Starved,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    pub during: Interval,
    /// The part of that which no earlier stall has.
    pub time: Nanos,
    /// The time that work waited in it, summed over all the work.
    pub waiting: Nanos,
    /// Its length is the stall's delay.
    pub longest: Wait,
    pub cause: Cause,
    pub suspects: Suspects,
    /// How many Ps the cause took at some time.
    pub procs: usize,
    pub pause: Option<Pause>,
    pub sysmon: Sysmon,
    pub steps: Vec<Step>,
    /// Events were lost near it.
    pub unsure: bool,
}

impl Stall {
    pub fn delay(&self) -> Nanos {
        self.longest.during.len()
    }
}
