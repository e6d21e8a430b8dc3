//! What differs between two captures besides the program's behaviour.

use crate::report::{Report, Verdict};

/// The load differs if the CPU time and the threads' sleeps both do, by this factor.
const LOAD_FACTOR: f64 = 3.0;
/// With less than these, a service is idle, and any factor is chance.
const IDLE: [f64; 2] = [0.01, 50.0];

pub fn of(before: &Report, after: &Report) -> Vec<String> {
    let mut caveats = Vec::new();
    if before.target.name != after.target.name {
        caveats.push(format!(
            "They are of different programs: {} and {}.",
            before.target.name, after.target.name
        ));
    }
    for (name, report, other) in [("first", before, after), ("second", after, before)] {
        let (coverage, duration) = (&report.capture.coverage, report.capture.duration);
        if matches!(report.verdict, Verdict::Unsure | Verdict::Stopped) {
            caveats.push(format!("The {name} capture saw too little for a verdict, so what it lacks may have been there."));
        }
        if report.goroutines.is_none() && other.goroutines.is_some() {
            caveats.push(format!("The {name} capture has no samples of the goroutines, so it cannot show locks, pools or channels."));
        }
        let is_short = |median| median < coverage.sure_from;
        let may_be_missed = other.findings.iter().any(|it| {
            it.is_problem()
                && it.worst.is_some()
                && it.chain.is_empty()
                && is_short(it.delay.median)
        });
        if coverage.sampled > duration / 2
            && coverage.sure_from > other.capture.coverage.sure_from
            && may_be_missed
        {
            caveats.push(format!("The {name} capture can miss stalls under {}, and the other has such stalls. Take both with `--probes light`.", coverage.sure_from));
        }
        let (own, others) = (load(report), load(other));
        if (0..IDLE.len()).all(|it| own[it].max(IDLE[it]) * LOAD_FACTOR < others[it]) {
            caveats.push(format!(
                "The {name} capture had far less to do: {:.2} CPUs and {:.0} sleeps a second, against {:.2} and {:.0}. Unless the change explains that, the load differed.",
                own[0], own[1], others[0], others[1]
            ));
        }
    }
    caveats
}

/// CPUs used, and sleeps a second.
fn load(report: &Report) -> [f64; 2] {
    let (cost, seconds) = (&report.capture.cost, report.capture.duration.as_secs_f64());
    let sleeps: f64 =
        report.threads.iter().map(|thread| thread.times.sleeps.all.count as f64).sum();
    [cost.target_cpu.share_of(cost.span), sleeps / seconds]
}
