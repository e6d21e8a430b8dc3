//! The report's account of the scheduler and of wakes.

use super::{advice, long_events::LongEvents, steps::describe_steps};
use crate::{
    event::latency,
    model::{Chain, Model, Pause, ProcTimeline, QueueUse},
    report::{
        Finding, Latency, LongCall, LongPause, Pauses, ProcReport, Queue, Scheduler, SlowWake,
        Wakes, WakesByCause,
    },
};
use gmp_probe_common::kinds::WakeCause;

pub fn scheduler(model: &Model, long: &LongEvents, findings: &[Finding]) -> Scheduler {
    let (totals, scheduler, start) = (model.totals(), model.scheduler(), model.watched().from);
    let procs: Vec<_> = model.procs().iter().map(|timeline| proc(timeline, model)).collect();
    let means = || procs.iter().map(|proc| proc.queue.mean);
    let long_pause = |pause: &Pause| LongPause {
        at: pause.during.from - start,
        duration: pause.during.len(),
        stopping: pause.stopping().len(),
        gc: pause.is_for_gc(),
    };
    let mut long_calls: Vec<_> = (long.calls.iter())
        .map(|&(tid, during, kind)| LongCall {
            at: during.from - start,
            duration: during.len(),
            tid,
            reason: kind.reason,
            syscall: model.syscall_name(kind.syscall),
        })
        .collect();
    long_calls.sort_by_key(|call| (call.at, call.tid));
    Scheduler {
        latency: latency(model),
        queue_imbalance: means().fold(0.0, f64::max) - means().reduce(f64::min).unwrap_or(0.0),
        procs,
        global_queue: queue(scheduler.global_queue),
        spinning: scheduler.spinning,
        preempt_signals: totals.preempt_signals,
        threads_created: model.threads().wakes().threads_created,
        stop_the_world: Pauses {
            seen: scheduler.pauses().count,
            duration: scheduler.pauses().into(),
            long_pauses: long.pauses.iter().map(long_pause).collect(),
        },
        throttling: model.cpus().throttling(),
        long_calls,
        gomaxprocs_advice: advice::gomaxprocs(model, findings),
    }
}

fn proc(timeline: &ProcTimeline, model: &Model) -> ProcReport {
    let (usage, watched) = (timeline.usage, model.watched().len());
    let held = usage.held.share_of(watched).min(1.0);
    ProcReport {
        id: timeline.id,
        busy: usage.on_cpu.share_of(watched).min(1.0 - held),
        held,
        queue: queue(usage.queue),
        stolen: usage.stolen,
    }
}

fn queue(usage: QueueUse) -> Queue {
    Queue { mean: usage.mean(), max: usage.longest }
}

fn latency(model: &Model) -> Option<Latency> {
    let buckets: Vec<_> = model.totals().latencies.values().copied().collect();
    Some(Latency {
        samples: latency::samples(&buckets),
        median: latency::quantile(&buckets, 0.5)?,
        p99: latency::quantile(&buckets, 0.99)?,
        max: buckets.last()?.upper,
        buckets,
    })
}

pub fn wakes(model: &Model) -> Wakes {
    let totals = model.threads().wakes();
    let seen =
        WakeCause::ALL.into_iter().zip(&totals.latencies).filter(|(_, wakes)| wakes.count > 0);
    let mut by_cause: Vec<_> = seen
        .map(|(cause, wakes)| WakesByCause { cause, count: wakes.count, latency: wakes.into() })
        .collect();
    by_cause.sort_by_key(|wakes| std::cmp::Reverse(wakes.count));
    let slow = |chain: &Chain| SlowWake {
        cause: chain.cause,
        waker_tid: chain.waker,
        woken_tid: chain.woken,
        p: chain.p,
        latency: chain.latency(),
        steps: describe_steps(&chain.steps(), None, model),
    };
    Wakes {
        by_cause,
        slowest: totals.slowest.iter().map(slow).collect(),
        handoffs_that_woke_nobody: totals.idle_handoffs,
        wakes_that_found_no_sleeper: totals.without_sleeper,
    }
}
