//! What each level means to the BPF programs.

use crate::event::{Level, SleepsSeen};
use gmp_probe_common::{maps::Sampling, time::Nanos};

/// Summed absences must be too short to matter to any verdict.
pub const SUM_BELOW: Nanos = Nanos::from_millis(1);

/// `epoch` is that of the settings until now.
pub fn sampling(level: Level, epoch: u64) -> Sampling {
    let (ordinary_gap, suspect_gap, sum_below) = match level {
        Level::Full | Level::Base => (Nanos::from_millis(1), Nanos::from_micros(500), Nanos::ZERO),
        Level::Sparse => (Nanos::from_millis(5), Nanos::from_millis(2), Nanos::ZERO),
        Level::Summed | Level::Sampled => {
            (Nanos::from_millis(10), Nanos::from_millis(2), SUM_BELOW)
        }
    };
    let epoch = epoch + u64::from((level == Level::Sampled) == epoch.is_multiple_of(2));
    Sampling { ordinary_gap, suspect_gap, sum_below, epoch }
}

pub fn sleeps_seen(sampling: Sampling) -> SleepsSeen {
    match sampling {
        _ if !sampling.epoch.is_multiple_of(2) => SleepsSeen::Glimpsed,
        Sampling { sum_below: Nanos::ZERO, .. } => SleepsSeen::All,
        _ => SleepsSeen::Notable,
    }
}
