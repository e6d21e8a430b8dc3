//! How often to sample the goroutines, so that it stays within its part of the budget.

use std::time::Duration;

/// While something waits. Most holds that hurt last longer than this.
const BUSY_PERIOD: f64 = 0.025;
const CALM_PERIOD: f64 = 0.1;
const STAYS_BUSY_FOR: f64 = 2.0;
/// Of the rate, while nothing waits.
const CALM_SHARE: f64 = 0.5;
/// What so many seconds allow may be saved up, and is there at the start. It is spent over as long.
const SAVED_SECONDS: f64 = 3.0;
/// The first look at a program's code costs as much as hundreds of samples, and is paid off slowly
/// so that the samples go on. No more than this is ever owed.
const MOST_OWED: f64 = 0.1;
const REPAID_SHARE: f64 = 0.2;
const LONGEST_SEARCH: f64 = 0.004;
/// The usual cost is the mean of about so many samples. Samples that find waiting cost more, and
/// if each set the next pause, the time after them would weigh too much.
const SAMPLES_AVERAGED: u32 = 16;

/// All in seconds.
#[derive(Default)]
pub struct Pace {
    /// CPU time that may be spent. None before the first sample.
    credit: Option<f64>,
    usual_cost: f64,
    samples: u32,
    calm_for: Option<f64>,
}

/// One sample's part in the accounts.
pub struct Spent {
    pub cpu: Duration,
    /// Since the sample before.
    pub span: Duration,
    pub saw_waiting: bool,
}

impl Pace {
    /// How long the next sample may search for a holder.
    pub fn effort(&self) -> Duration {
        Duration::from_secs_f64(
            self.credit.unwrap_or(LONGEST_SEARCH).clamp(LONGEST_SEARCH / 8.0, LONGEST_SEARCH),
        )
    }

    /// The mean time until the next sample, if sampling may take `rate` of one CPU.
    pub fn pause_after(&mut self, spent: Spent, rate: f64) -> Duration {
        let (cost, span, most) =
            (spent.cpu.as_secs_f64(), spent.span.as_secs_f64(), rate * SAVED_SECONDS);
        let credit = (self.credit.unwrap_or(most) + rate * span).min(most) - cost;
        self.credit = Some(credit);
        self.samples = SAMPLES_AVERAGED.min(self.samples + 1);
        let most_usual = (self.usual_cost * 3.0).max(LONGEST_SEARCH / 8.0);
        self.usual_cost += (cost.min(most_usual) - self.usual_cost) / f64::from(self.samples);
        self.calm_for = Some(if spent.saw_waiting {
            0.0
        } else {
            self.calm_for.unwrap_or(STAYS_BUSY_FOR * 0.75) + span
        });
        let calm = CALM_PERIOD.max(self.usual_cost / (rate * CALM_SHARE));
        // A capture begins as if it had been calm for a while, but not quite long enough.
        let is_busy = self.calm_for.is_some_and(|calm_for| calm_for < STAYS_BUSY_FOR);
        let wanted = if is_busy { BUSY_PERIOD } else { calm };
        let affordable =
            self.usual_cost / (rate + credit / SAVED_SECONDS).max(rate * (1.0 - REPAID_SHARE));
        let pause = wanted.max(affordable).max((-credit - MOST_OWED) / rate);
        Duration::try_from_secs_f64(pause).unwrap_or(Duration::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: f64 = 0.004;

    /// The share of a CPU that is spent in ten minutes, and the samples a second.
    fn run(cost_of: impl Fn(u64) -> Duration, saw_waiting: bool) -> (f64, f64) {
        let (mut pace, mut span) = (Pace::default(), Duration::ZERO);
        let (mut elapsed, mut spent, mut samples) = (0.0, 0.0, 0);
        while elapsed < 600.0 {
            let cpu = cost_of(samples);
            span = pace.pause_after(Spent { cpu, span, saw_waiting }, RATE);
            (elapsed, spent, samples) =
                (elapsed + span.as_secs_f64(), spent + cpu.as_secs_f64(), samples + 1);
        }
        (spent / elapsed, samples as f64 / elapsed)
    }

    #[test]
    fn cheap_samples_come_fast_only_while_something_waits() {
        assert_eq!(run(|_| Duration::from_micros(50), true).1.round(), 40.0);
        assert_eq!(run(|_| Duration::from_micros(50), false).1.round(), 10.0);
    }

    #[test]
    fn dear_samples_keep_to_the_rate_whether_steady_or_in_spikes() {
        let spiky = |number: u64| {
            Duration::from_micros(if number.is_multiple_of(20) { 50_000 } else { 50 })
        };
        for share in [run(|_| Duration::from_millis(3), true).0, run(spiky, true).0] {
            assert!((RATE * 0.8..RATE * 1.1).contains(&share), "{share}");
        }
    }

    #[test]
    fn a_pause_hardly_depends_on_the_sample_before_it() {
        let (mut pace, mut span) = (Pace::default(), Duration::ZERO);
        let pauses = [200, 600].repeat(500).into_iter().map(|micros| {
            let spent = Spent { cpu: Duration::from_micros(micros), span, saw_waiting: true };
            span = pace.pause_after(spent, RATE);
            span
        });
        let [.., cheap, dear] = pauses.collect::<Vec<_>>()[..] else { unreachable!() };
        assert!(dear < cheap.mul_f64(1.1), "{cheap:?}, {dear:?}");
    }

    #[test]
    fn a_dear_first_look_does_not_stop_the_samples() {
        let spent =
            Spent { cpu: Duration::from_millis(80), span: Duration::ZERO, saw_waiting: true };
        assert!(Pace::default().pause_after(spent, RATE) < Duration::from_millis(300));
    }
}
