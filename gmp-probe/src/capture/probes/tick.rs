//! How often running code is looked at.

use crate::os::errno;
use anyhow::anyhow;
use gmp_probe_common::time::Nanos;
use rustix::time::{ClockId, clock_getres};
use std::fs;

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
        Self::new(threshold, jiffy())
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

/// Why the kernel would not start our timers, and what to do.
pub fn explain_refusal(error: &anyhow::Error) -> anyhow::Error {
    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
    let remedy = remedy(errno(error), paranoia.and_then(|level| level.trim().parse().ok()));
    let enough =
        jiffy().map(|jiffy| format!(", or give a --threshold of {} or more", jiffy * 5 / 4));
    anyhow!(
        "a low threshold needs a timer from perf_event_open, which failed: {}; {remedy}{}",
        error.root_cause(),
        enough.unwrap_or_default()
    )
}

fn remedy(errno: Option<i32>, paranoia: Option<i32>) -> &'static str {
    match (errno, paranoia) {
        // These levels are Debian's and Ubuntu's own, and CAP_PERFMON does not satisfy them.
        (Some(libc::EACCES), Some(3..)) => {
            "kernel.perf_event_paranoid is above 2, so give gmp-probe CAP_SYS_ADMIN, or set that to 2"
        }
        (Some(libc::EACCES), _) => {
            "give gmp-probe CAP_PERFMON or CAP_SYS_ADMIN, and let SELinux allow it"
        }
        (Some(libc::EPERM | libc::ENOSYS), _) => {
            "let the container's seccomp profile allow that syscall"
        }
        _ => "use a kernel with CONFIG_PERF_EVENTS",
    }
}

/// The period of the kernel's own tick, unless some CPUs run without one.
fn jiffy() -> Option<Nanos> {
    let tickless = fs::read_to_string("/sys/devices/system/cpu/nohz_full")
        .is_ok_and(|cpus| cpus.contains(|c: char| c.is_ascii_digit()));
    (!tickless).then(|| Nanos(clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_timer_is_put_down_to_its_true_cause() {
        assert!(remedy(Some(libc::EACCES), Some(3)).contains("perf_event_paranoid"));
        assert!(remedy(Some(libc::EACCES), Some(2)).contains("CAP_PERFMON"));
        assert!(remedy(Some(libc::EPERM), Some(3)).contains("seccomp"));
    }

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
