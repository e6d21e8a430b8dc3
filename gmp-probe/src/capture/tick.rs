//! How often running code is looked at.

use gmp_probe_common::time::Nanos;
use rustix::time::{ClockId, clock_getres};

/// Each extra interrupt costs about 10 us.
const SHORTEST_TICK: Nanos = Nanos::from_millis(1);
const LONGEST_TICK: Nanos = Nanos::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TickPlan {
    pub period: Nanos,
    /// The kernel's own tick is too slow, so we must cause timer interrupts ourselves.
    pub needs_own_timer: bool,
}

impl TickPlan {
    pub fn for_this_host(threshold: Nanos) -> Self {
        let jiffy = Nanos(clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64);
        let tickless = std::fs::read_to_string("/sys/devices/system/cpu/nohz_full")
            .is_ok_and(|cpus| cpus.contains(|c: char| c.is_ascii_digit()));
        Self::new(threshold, (!tickless).then_some(jiffy))
    }

    /// Two ticks must fall inside any wait of twice the threshold, with room to spare.
    fn new(threshold: Nanos, jiffy: Option<Nanos>) -> Self {
        let wanted = (threshold * 4 / 5).clamp(SHORTEST_TICK, LONGEST_TICK);
        match jiffy.filter(|jiffy| (Nanos(1)..=wanted).contains(jiffy)) {
            Some(jiffy) => Self { period: jiffy * (wanted.0 / jiffy.0), needs_own_timer: false },
            None => Self { period: wanted, needs_own_timer: true },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_tick_is_used_when_it_is_fast_enough() {
        let ms = Nanos::from_millis;
        let plan = |period, needs_own_timer| TickPlan { period: ms(period), needs_own_timer };
        assert_eq!(TickPlan::new(ms(5), Some(ms(4))), plan(4, false));
        assert_eq!(TickPlan::new(ms(5), Some(ms(1))), plan(4, false));
        assert_eq!(TickPlan::new(ms(50), Some(ms(4))), plan(8, false));
        assert_eq!(TickPlan::new(ms(5), Some(ms(10))), plan(4, true));
        assert_eq!(TickPlan::new(ms(5), None), plan(4, true));
        assert_eq!(TickPlan::new(ms(1), Some(ms(4))), plan(1, true));
    }
}
