//! A scene as one line, in the manner of `GODEBUG=schedtrace`.

use crate::{report::Severity, views::live::scene::Scene};
use gmp_probe_common::time::Nanos;
use std::io::{self, Write};

pub fn write(scene: &Scene, out: &mut impl Write) -> io::Result<()> {
    let (millis, gomaxprocs) = (scene.watched.as_millis_f64(), scene.procs.len());
    write!(out, "SCHED {millis:.0}ms: gomaxprocs={gomaxprocs}")?;
    match &scene.scheduler {
        Some(sched) => {
            let queues: Vec<_> = sched.procs.iter().map(|p| p.queue.to_string()).collect();
            write!(
                out,
                " idleprocs={} threads={} spinningthreads={} needspinning={} idlethreads={} \
                 runqueue={} [{}]",
                sched.idle_procs,
                scene.threads.len(),
                sched.spinning_threads,
                u8::from(sched.needs_spinning),
                sched.idle_threads,
                sched.global_queue,
                queues.join(" ")
            )?;
        }
        None => write!(out, " threads={}", scene.threads.len())?,
    }
    if let Some(census) = &scene.census {
        write!(out, " goroutines={}", census.goroutines.total)?;
    }
    let trend = scene.trends.last().copied().unwrap_or_default();
    write!(
        out,
        " wakes={:.0} latency_p99={:.3}ms throttled={:.0}% stalls={} worst={:.1}ms lost={}",
        trend.wakes_per_second,
        trend.latency.as_millis_f64(),
        trend.throttled * 100.0,
        trend.stalls,
        trend.worst_stall.as_millis_f64(),
        scene.lost_events
    )?;
    if scene.unseen > Nanos::ZERO {
        write!(out, " unseen={:.0}ms", scene.unseen.as_millis_f64())?;
    }
    for finding in scene.findings.iter().filter(|it| it.severity == Severity::Problem) {
        write!(out, " problem={}", finding.kind)?;
        super::findings::culprit(finding)
            .iter()
            .try_for_each(|culprit| write!(out, " culprit={culprit:?}"))?;
    }
    writeln!(out)?;
    out.flush()
}
