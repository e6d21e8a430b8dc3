//! The wakes of the whole capture, added up.

use super::Chain;
use crate::model::Distribution;
use gmp_probe_common::{kinds::WakeCause, sums::Sums};

const SLOWEST_KEPT: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct WakeTotals {
    /// The latency of each wake, by cause.
    pub latencies: [Distribution; WakeCause::COUNT],
    /// Slowest first.
    pub slowest: Vec<Chain>,
    pub threads_created: u64,
    /// These two count only while the uprobes and futex hooks are on.
    pub idle_handoffs: u64,
    pub without_sleeper: u64,
}

impl WakeTotals {
    pub fn of(&self, cause: WakeCause) -> &Distribution {
        &self.latencies[cause as usize]
    }

    #[inline]
    pub(super) fn note(&mut self, chain: &Chain) {
        let latency = chain.latency();
        self.latencies[chain.cause as usize].record(latency);
        self.threads_created += u64::from(chain.new_thread);
        if self.slowest.get(SLOWEST_KEPT - 1).is_none_or(|last| latency > last.latency()) {
            let place = self.slowest.partition_point(|slower| slower.latency() >= latency);
            self.slowest.insert(place, *chain);
            self.slowest.truncate(SLOWEST_KEPT);
        }
    }

    pub(super) fn note_sums(&mut self, sums: &Sums) {
        self.latencies.iter_mut().zip(sums.wakes).for_each(|(wakes, sum)| wakes.record_sum(sum));
    }
}
