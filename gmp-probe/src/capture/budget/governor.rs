//! Chooses how much to capture, so that the cost stays within the budgets.
//!
//! The ticks and the samples of the goroutines cost what they do at every level. What they leave of
//! the budget is for the hooks, whose cost is the rate of switches times a price for each level.

use crate::{
    capture::{Options, Probes},
    event::{BYSTANDER_BUDGET, Level},
};
use gmp_probe_common::time::Nanos;

/// The governor aims below the budget, since it acts only after the fact.
const AIM: f64 = 0.95;
/// The hooks always get this share of that, or a quiet service would lose them to a passing chore.
const LEAST_FOR_HOOKS: f64 = 0.25;
/// Seconds of the hooks' share that may be saved up, and that each level starts with.
const MOST_SAVED: f64 = 1.0;
const FRESH_START: f64 = 0.3;
/// A higher level is tried if it should cost no more than this share of what there is.
const CLIMBING_MARGIN: f64 = 0.6;
/// Seconds for a switch out and in again, until that has been measured.
const FIRST_PRICES: [f64; Level::COUNT] = [3.5e-6, 2.8e-6, 2.4e-6, 1.6e-6, 0.0];
/// The share of the budget that the rest usually takes, until that has been measured.
const FIRST_FIXED: f64 = 0.3;
const FEWEST_SWITCHES_PRICED: u64 = 200;
/// The averages follow what was measured within about this long.
const MEMORY: Nanos = Nanos::from_secs(3);
const FIRST_RETRY: Nanos = Nanos::from_secs(2);
const LONGEST_RETRY: Nanos = Nanos::from_secs(300);
const BETWEEN_BURSTS: Nanos = Nanos::from_secs(10);
/// The hooks take milliseconds to come off, which at more switches a second than this is too dear.
const MOST_SWITCHES_FOR_A_BURST: f64 = 30_000.0;
/// Seconds that it takes to put the hooks on and to take them off again.
const CHANGE_OF_LEVEL: f64 = 0.008;
/// What is unspent or overspent is forgotten beyond so many seconds.
const MOST_SLACK: f64 = 0.03;
const CLOSER_LOOK: Nanos = Nanos::from_secs(30);

/// What one span cost.
#[derive(Clone, Copy, Default)]
pub struct Bill {
    pub span: Nanos,
    /// What level `sampled` would have saved the targets, and other processes.
    pub hooks: Nanos,
    pub bystanders: Nanos,
    /// The rest of the targets' cost.
    pub fixed: Nanos,
    /// Of the targets' threads. None if no hook counted them, and there has been no new census.
    pub switches_per_second: Option<f64>,
}

/// What the budgets are shares of.
#[derive(Clone, Copy)]
pub struct Basis {
    pub target_cpus: f64,
    pub host_cpus: u32,
}

/// Time that may be spent, in seconds: it accrues at a rate, up to a limit.
#[derive(Default)]
struct Allowance(Option<f64>);

impl Allowance {
    /// Returns whether it was enough. If not, the debt is forgiven.
    fn spend(&mut self, cost: Nanos, span: Nanos, rate: f64) -> bool {
        let left =
            self.0.unwrap_or(rate * FRESH_START) + rate * span.as_secs_f64() - cost.as_secs_f64();
        self.0 = Some(if left < 0.0 { rate * FRESH_START } else { left.min(rate * MOST_SAVED) });
        left >= 0.0
    }
}

pub struct Governor {
    budget: Option<f64>,
    ceiling: Level,
    floor: Level,
    level: Level,
    lowest: Level,
    own: Allowance,
    bystanders: Allowance,
    prices: [f64; Level::COUNT],
    /// The share of a CPU that the fixed costs take.
    fixed: f64,
    /// Seconds of the budget that are unspent, with the costs that do not recur.
    slack: f64,
    is_pressed: bool,
    /// For how long a higher level has looked affordable, and for how long it must.
    calm: Nanos,
    retry_after: Nanos,
    /// Until the next burst of the hooks at level `sampled`.
    next_burst: Nanos,
    is_in_burst: bool,
    /// For how much longer it may leave its floor. None if it always may.
    alert_for: Option<Nanos>,
}

impl Governor {
    /// `host_switches` a second is the most that the targets can be making.
    pub fn new(options: &Options, host_switches: f64) -> Self {
        let ceiling = match options.probes {
            Probes::Auto if options.on_standby => Level::Base,
            Probes::Auto | Probes::All => Level::Full,
            Probes::Light => Level::Base,
            Probes::Summed => Level::Summed,
            Probes::Sampled => Level::Sampled,
        };
        let budget = (options.probes == Probes::Auto).then_some(options.budget);
        let mut governor = Self {
            budget,
            ceiling,
            floor: if options.every_sleep { Level::Sparse } else { Level::Sampled },
            level: ceiling,
            lowest: ceiling,
            own: Allowance::default(),
            bystanders: Allowance::default(),
            prices: FIRST_PRICES,
            fixed: options.budget * FIRST_FIXED,
            slack: 0.0,
            is_pressed: false,
            calm: Nanos::ZERO,
            retry_after: Nanos::ZERO,
            next_burst: BETWEEN_BURSTS / 10,
            is_in_burst: false,
            alert_for: options.on_standby.then_some(Nanos::ZERO),
        };
        if let Some(budget) = budget {
            let fits =
                governor.highest_within(host_switches, AIM * budget - governor.fixed) == ceiling;
            governor.level = if fits && !options.on_standby { ceiling } else { governor.floor };
        }
        governor
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn ceiling(&self) -> Level {
        self.ceiling
    }

    pub fn budget(&self) -> Option<f64> {
        self.budget
    }

    /// Whether it began low, and has yet to learn what the targets can afford.
    pub fn is_feeling_its_way(&self) -> bool {
        self.level > self.ceiling && self.lowest < self.level && self.retry_after == Nanos::ZERO
    }

    /// Nothing has looked wrong lately, and it is to stay at its cheapest until something does.
    pub fn is_standing_by(&self) -> bool {
        self.budget.is_some() && self.alert_for == Some(Nanos::ZERO)
    }

    /// The fixed costs leave too little of the budget even for the hooks' least share.
    pub fn is_pressed(&self) -> bool {
        self.is_pressed
    }

    /// Since the last call.
    pub fn take_lowest_level(&mut self) -> Level {
        std::mem::replace(&mut self.lowest, self.level)
    }

    /// Something looks wrong, so the hooks are worth their cost for a while.
    pub fn look_closer(&mut self) {
        self.alert_for = self.alert_for.map(|_| CLOSER_LOOK);
    }

    fn highest_within(&self, switches_per_second: f64, rate: f64) -> Level {
        let fits = |level: &Level| {
            *level >= self.ceiling && switches_per_second * self.prices[*level as usize] <= rate
        };
        Level::ALL.into_iter().find(fits).map_or(self.floor, |level| level.min(self.floor))
    }

    pub fn decide(&mut self, bill: Bill, basis: Basis) -> Level {
        let Some(budget) = self.budget else { return self.level };
        let whole = AIM * budget * basis.target_cpus.max(1.0);
        self.learn(bill, whole);
        let rate = (whole - self.fixed).max(whole * LEAST_FOR_HOOKS);
        let own_ok = self.own.spend(bill.hooks, bill.span, rate);
        let bystanders_ok = self.bystanders.spend(
            bill.bystanders,
            bill.span,
            AIM * BYSTANDER_BUDGET * f64::from(basis.host_cpus),
        );
        self.alert_for = self.alert_for.map(|left| left - bill.span);
        let (is_in_burst, switches) =
            (std::mem::take(&mut self.is_in_burst), bill.switches_per_second);
        if is_in_burst || self.alert_for == Some(Nanos::ZERO) {
            (self.level, self.next_burst) = (self.floor, BETWEEN_BURSTS);
        } else if !(own_ok && bystanders_ok) {
            // Other processes pay for the syscall hooks, and then for those on switches, at any level.
            let next = if !own_ok || self.level == Level::Full {
                Level::ALL[(self.level as usize + 1).min(Level::COUNT - 1)]
            } else {
                self.floor
            };
            self.level =
                next.max(self.highest_within(switches.unwrap_or(0.0), rate)).min(self.floor);
            // Each change patches the kernel's text, or the targets'.
            (self.calm, self.retry_after) =
                (Nanos::ZERO, (self.retry_after * 2).clamp(FIRST_RETRY, LONGEST_RETRY));
        } else {
            self.climb(bill, rate);
        }
        if bill.switches_per_second.is_some() {
            self.lowest = self.lowest.max(self.level);
        }
        self.level
    }

    fn learn(&mut self, bill: Bill, whole: f64) {
        let weight = bill.span.share_of(MEMORY).min(1.0);
        // The first look at a program and each change of level are dear, and do not recur.
        self.fixed += (bill.fixed.share_of(bill.span).min(whole) - self.fixed) * weight;
        self.is_pressed = self.fixed > whole * (1.0 - LEAST_FOR_HOOKS);
        let unspent = whole * bill.span.as_secs_f64() - (bill.fixed + bill.hooks).as_secs_f64();
        self.slack = (self.slack + unspent).clamp(-MOST_SLACK, MOST_SLACK);
        let switches = bill.switches_per_second.unwrap_or(0.0) * bill.span.as_secs_f64();
        if self.level != Level::Sampled && switches >= FEWEST_SWITCHES_PRICED as f64 {
            let price = &mut self.prices[self.level as usize];
            *price = (*price + bill.hooks.as_secs_f64() / switches) / 2.0;
        }
    }

    fn climb(&mut self, bill: Bill, rate: f64) {
        let can_change = self.slack >= CHANGE_OF_LEVEL;
        self.calm += bill.span;
        if let Some(switches) = bill.switches_per_second {
            // A quiet service gets everything, unless that has already proved too dear.
            let is_quiet = self.retry_after == Nanos::ZERO
                && self.highest_within(switches, rate) == self.ceiling;
            let margin = if is_quiet { 1.0 } else { CLIMBING_MARGIN };
            let affordable = self.highest_within(switches, rate * margin);
            if affordable >= self.level {
                self.calm = Nanos::ZERO;
            } else if self.calm >= self.retry_after
                && (self.retry_after == Nanos::ZERO || can_change)
            {
                (self.level, self.calm) = (affordable, Nanos::ZERO);
            }
        }
        // A burst gives the tables their reasons and wakes. The next bill ends it.
        if self.level == Level::Sampled && self.alert_for.is_none() {
            // It begins at a census, which says whether it can be afforded.
            self.next_burst = self.next_burst - bill.span;
            if self.next_burst == Nanos::ZERO
                && can_change
                && bill.switches_per_second.is_some_and(|it| it <= MOST_SWITCHES_FOR_A_BURST)
            {
                (self.level, self.lowest, self.is_in_burst) = (Level::Base, Level::Sampled, true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Capacity;

    const SPAN: Nanos = Nanos::from_millis(100);
    const BASIS: Basis = Basis { target_cpus: 0.5, host_cpus: 2 };
    const AUTO: Options = Options {
        probes: Probes::Auto,
        budget: 0.01,
        threshold: Nanos::from_millis(5),
        capacity: Capacity { targets: 1, threads: 1 },
        every_sleep: false,
        on_standby: false,
    };

    /// The levels after each bill, and the share of a CPU that it all cost. As in the kernel, 500
    /// switches under the hooks bring a bill at once.
    fn run(governor: &mut Governor, per_second: f64, seconds: u64) -> (Vec<Level>, f64) {
        let (mut levels, mut elapsed, mut cost) = (Vec::new(), Nanos::ZERO, Nanos::ZERO);
        while elapsed < Nanos::from_secs(seconds) {
            let price = [4000.0, 2500.0, 2000.0, 1200.0, 0.0][governor.level() as usize];
            let span =
                if price > 0.0 { SPAN.min(Nanos((500e9 / per_second) as u64)) } else { SPAN };
            let (hooks, fixed) =
                (Nanos((price * per_second * span.as_secs_f64()) as u64), span / 500);
            let bill = Bill {
                span,
                hooks,
                fixed,
                switches_per_second: Some(per_second),
                ..Bill::default()
            };
            levels.push(governor.decide(bill, BASIS));
            (elapsed, cost) = (elapsed + span, cost + hooks + fixed);
        }
        (levels, cost.share_of(elapsed))
    }

    #[test]
    fn a_quiet_service_gets_everything_even_on_a_busy_host() {
        for host in [500.0, 500_000.0] {
            let (levels, _) = run(&mut Governor::new(&AUTO, host), 500.0, 10);
            assert!(levels.iter().all(|level| *level == Level::Full), "{host}: {levels:?}");
        }
    }

    #[test]
    fn every_load_stays_within_the_budget_from_the_first_second() {
        for rate in [1e3, 3e3, 1e4, 3e4, 1e5, 1e6] {
            for (host, seconds) in [(rate, 1), (rate, 600), (0.0, 1), (0.0, 600)] {
                let (_, cost) = run(&mut Governor::new(&AUTO, host), rate, seconds);
                assert!(cost <= 0.0101, "{cost} at {rate} a second, for {seconds} s");
            }
        }
    }

    #[test]
    fn a_busy_service_gets_short_bursts_a_storm_none_and_both_the_hooks_when_it_is_over() {
        for (rate, bursts) in [(2e4, 3), (1e5, 0)] {
            let mut governor = Governor::new(&AUTO, rate);
            let (levels, _) = run(&mut governor, rate, 25);
            assert_eq!(levels.iter().filter(|level| **level != Level::Sampled).count(), bursts);
            assert_eq!(run(&mut governor, 500.0, 5).0.last(), Some(&Level::Full));
        }
    }

    #[test]
    fn fixed_costs_that_use_up_the_budget_leave_no_burst_and_fewer_samples() {
        let mut governor = Governor::new(&AUTO, 2e4);
        let bill = Bill {
            span: SPAN,
            fixed: SPAN / 100,
            switches_per_second: Some(2e4),
            ..Bill::default()
        };
        assert!((0..200).all(|_| governor.decide(bill, BASIS) == Level::Sampled));
        assert!(governor.is_pressed());
    }

    #[test]
    fn bystanders_cost_the_syscall_hooks_and_then_the_rest() {
        let mut governor = Governor::new(&AUTO, 0.0);
        let bill = Bill {
            span: SPAN,
            bystanders: Nanos::from_millis(5),
            switches_per_second: Some(10.0),
            ..Bill::default()
        };
        assert_eq!([(); 2].map(|()| governor.decide(bill, BASIS)), [Level::Base, Level::Sampled]);
    }

    #[test]
    fn on_standby_it_climbs_only_for_a_closer_look() {
        let mut governor = Governor::new(&Options { on_standby: true, ..AUTO }, 0.0);
        assert!(run(&mut governor, 100.0, 10).0.iter().all(|level| *level == Level::Sampled));
        governor.look_closer();
        assert_eq!(run(&mut governor, 100.0, 5).0.last(), Some(&Level::Base));
        assert_eq!(run(&mut governor, 100.0, 30).0.last(), Some(&Level::Sampled));
    }

    #[test]
    fn a_chosen_set_of_probes_is_never_changed() {
        for (probes, level) in [
            (Probes::All, Level::Full),
            (Probes::Light, Level::Base),
            (Probes::Sampled, Level::Sampled),
        ] {
            for rate in [1.0, 1e6] {
                let (levels, _) =
                    run(&mut Governor::new(&Options { probes, ..AUTO }, rate), rate, 5);
                assert!(levels.iter().all(|it| *it == level));
            }
        }
    }
}
