//! The figures behind the sparklines.

use super::scene::Trend;
use crate::{
    event::{Counters, Event, Level, Throttling, What, latency},
    model::{Model, ProcState, Stall},
};
use gmp_probe_common::{
    sums::Sums,
    time::{Nanos, Timestamp},
};
use std::{collections::VecDeque, mem};

const TRENDS_KEPT: usize = 120;

/// Wakes since the last scene.
#[derive(Clone, Copy, Default)]
pub struct Wakes {
    pub single: u64,
    summed: u64,
}

/// What the two counts of [`Wakes`] cover. Sums come a few times a second, and out of step with
/// the scenes, so one span for both would make a steady rate jump.
#[derive(Clone, Copy)]
pub struct Spans {
    pub single: Nanos,
    summed: Nanos,
}

impl Wakes {
    pub fn add_sums(&mut self, sums: &Sums) {
        self.summed += sums.wakes.iter().map(|sum| sum.count).sum::<u64>();
    }

    /// Each sleep ends in a wake.
    pub fn add_counters(&mut self, counters: &Counters) {
        self.summed += counters.sleeps;
    }

    pub fn per_second(self, spans: Spans) -> f64 {
        let rate = |count, span| Nanos::from_secs(count).share_of(span);
        rate(self.single, spans.single) + rate(self.summed, spans.summed)
    }
}

#[derive(Default)]
pub struct Trends {
    pub past: VecDeque<Trend>,
    pub wakes: Wakes,
    /// As last metered.
    pub cost: Option<f64>,
    /// It is read along with the meter, which not every scene has a new one of.
    latency: Nanos,
    new_latency: Nanos,
    open: Trend,
    opened_at: Timestamp,
    sums_from: Timestamp,
    sums_until: Timestamp,
    /// As last sampled, and since when that has yet to be counted.
    queue: u32,
    queue_since: Timestamp,
    /// The time that goroutines have spent in the queues.
    queued: Nanos,
    throttling: Throttling,
}

impl Trends {
    #[inline]
    pub fn event(&mut self, event: &Event, model: &Model) {
        match &event.what {
            What::Start(_) => (self.opened_at, self.sums_from) = (event.at, event.at),
            What::Sums { .. } => self.sums_until = event.at,
            What::Counters(counters) => {
                self.sums_until = event.at;
                self.wakes.add_counters(counters);
            }
            What::Meter(meter) => {
                self.latency = mem::take(&mut self.new_latency);
                self.cost = Some(meter.cost.share(meter.span, meter.target_cpu));
                if meter.level < Level::Summed && self.wakes.summed == 0 {
                    self.sums_from = event.at;
                }
            }
            What::Latencies(buckets) => {
                self.new_latency = latency::quantile(buckets, 0.99).unwrap_or_default();
            }
            What::Sample(_) => {
                self.weigh_queue(event.at);
                let in_use = model.procs().iter().filter(|p| p.current().state != ProcState::Idle);
                let local = in_use.map(|p| p.queue_len()).sum::<u32>();
                self.queue = local.saturating_add(model.scheduler().sched().global_len);
            }
            _ => {}
        }
    }

    fn weigh_queue(&mut self, until: Timestamp) {
        self.queued += (until - mem::replace(&mut self.queue_since, until)) * self.queue.into();
    }

    pub fn note_stall(&mut self, stall: &Stall) {
        self.open.stalls += 1;
        self.open.worst_stall = self.open.worst_stall.max(stall.delay());
    }

    /// Adds the time since the last call to `past`.
    pub fn close(&mut self, model: &Model) -> Spans {
        let (now, sums_until) = (model.watched().to, self.sums_until.max(self.sums_from));
        let spans = Spans {
            single: now - mem::replace(&mut self.opened_at, now),
            summed: sums_until - mem::replace(&mut self.sums_from, sums_until),
        };
        let throttling = model.cpus().throttling();
        let before = mem::replace(&mut self.throttling, throttling);
        let periods = throttling.periods.saturating_sub(before.periods);
        let throttled = throttling.throttled_periods.saturating_sub(before.throttled_periods);
        self.weigh_queue(now);
        let open = mem::take(&mut self.open);
        self.past.drain(..self.past.len().saturating_sub(TRENDS_KEPT));
        self.past.push_back(Trend {
            wakes_per_second: mem::take(&mut self.wakes).per_second(spans),
            run_queue: mem::take(&mut self.queued).share_of(spans.single),
            throttled: throttled as f64 / periods.max(1) as f64,
            latency: self.latency,
            ..open
        });
        spans
    }
}
