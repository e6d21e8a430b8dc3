//! Chooses how much to capture, so that the cost stays within the budgets.

use crate::{
    capture::Probes,
    event::{BYSTANDER_BUDGET, Cost, Level},
};
use gmp_probe_common::{maps::Sampling, time::Nanos};

/// Summed absences must be too short to matter to any verdict.
pub const SUM_BELOW: Nanos = Nanos::from_millis(1);
/// The governor aims below the budget, since it acts only after the fact.
const AIM: f64 = 0.8;
/// A burst may spend what this long a quiet spell has saved.
const MOST_SAVED: Nanos = Nanos::from_secs(1);
/// Each level starts with this much, so that one noisy span does not shed the next as well.
const FRESH_START: Nanos = Nanos::from_millis(200);
const SECOND_THOUGHTS: Nanos = Nanos::from_secs(120);
const FIRST_RETRY: Nanos = Nanos::from_secs(2);
const LONGEST_RETRY: Nanos = Nanos::from_secs(300);

pub fn sampling(level: Level) -> Sampling {
    let (ordinary_gap, suspect_gap, sum_below) = match level {
        Level::Full | Level::Base => (Nanos::from_millis(1), Nanos::from_micros(500), Nanos::ZERO),
        Level::Sparse => (Nanos::from_millis(5), Nanos::from_millis(2), Nanos::ZERO),
        Level::Summed => (Nanos::from_millis(10), Nanos::from_millis(2), SUM_BELOW),
    };
    Sampling { ordinary_gap, suspect_gap, sum_below }
}

/// What one span cost.
#[derive(Clone, Copy)]
pub struct Bill {
    pub span: Nanos,
    pub cost: Cost,
    /// The collector's time on other things than records: a scrape, an attach, a census.
    pub chores: Nanos,
    pub switches: u64,
}

impl Bill {
    /// Takes out a chore that keeps to the budget by itself, over a longer span.
    pub fn excuse(&mut self, chore: Nanos) {
        (self.cost.collector, self.chores) = (self.cost.collector - chore, self.chores - chore);
    }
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
        let most = rate * MOST_SAVED.as_secs_f64();
        let left = self.0.unwrap_or(most) + rate * span.as_secs_f64() - cost.as_secs_f64();
        self.0 = Some(if left < 0.0 { rate * FRESH_START.as_secs_f64() } else { left.min(most) });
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
    /// The rate of switches at which each level proved too dear for the targets.
    too_dear_at: [f64; Level::COUNT],
    /// For how long the next level up has looked affordable, and for how long it must.
    calm: Nanos,
    retry_after: Nanos,
}

impl Governor {
    pub fn new(probes: Probes, budget: f64, every_sleep: bool) -> Self {
        let ceiling = if probes == Probes::Light { Level::Base } else { Level::Full };
        Self {
            budget: (probes == Probes::Auto).then_some(budget),
            ceiling,
            floor: if every_sleep { Level::Sparse } else { Level::Summed },
            level: ceiling,
            lowest: ceiling,
            own: Allowance::default(),
            bystanders: Allowance::default(),
            too_dear_at: [f64::INFINITY; Level::COUNT],
            calm: Nanos::ZERO,
            retry_after: FIRST_RETRY,
        }
    }

    /// Before the first decision.
    pub fn forgo_detail(&mut self) {
        (self.ceiling, self.level, self.lowest) = (Level::Base, Level::Base, Level::Base);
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

    /// Since the last call.
    pub fn take_lowest_level(&mut self) -> Level {
        std::mem::replace(&mut self.lowest, self.level)
    }

    /// Moves by at most one level.
    pub fn decide(&mut self, bill: Bill, basis: Basis) -> Level {
        let Some(budget) = self.budget else { return self.level };
        let Bill { span, cost, chores, switches } = bill;
        let own_rate = AIM * budget * basis.target_cpus.max(1.0);
        let bystander_rate = AIM * BYSTANDER_BUDGET * f64::from(basis.host_cpus);
        let own_ok = self.own.spend(cost.own(), span, own_rate);
        // Bystanders gain nothing from shedding more than the uprobes and futex hooks.
        let bystanders_ok = self.bystanders.spend(cost.bystanders, span, bystander_rate)
            || self.level != Level::Full;
        let switch_rate = switches as f64 / span.as_secs_f64();
        let index = self.level as usize;
        if !(own_ok && bystanders_ok) {
            self.calm = Nanos::ZERO;
            let affordable = switch_rate * own_rate / cost.own().share_of(span);
            let switches_are_to_blame = !own_ok && chores.share_of(span) < own_rate;
            self.too_dear_at[index] =
                if switches_are_to_blame { affordable } else { f64::INFINITY };
            self.level =
                Level::ALL.get(index + 1).map_or(self.floor, |lower| self.floor.min(*lower));
            self.lowest = self.lowest.max(self.level);
        } else if self.level > self.ceiling && switch_rate <= self.too_dear_at[index - 1] {
            self.calm += span;
            if self.calm >= self.retry_after {
                self.level = Level::ALL[index - 1];
                self.calm = Nanos::ZERO;
                if self.level == Level::Full {
                    // Going back and forth patches the targets' text each time.
                    self.retry_after = (self.retry_after * 2).min(LONGEST_RETRY);
                }
            }
        } else {
            self.calm = Nanos::ZERO;
            // What was too dear may have been a passing cost, such as reading a library's symbols.
            let doubt = 1.0 + span.share_of(SECOND_THOUGHTS);
            self.too_dear_at.iter_mut().for_each(|rate| *rate *= doubt);
        }
        self.level
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPAN: Nanos = Nanos::from_millis(100);
    const BASIS: Basis = Basis { target_cpus: 0.5, host_cpus: 2 };

    /// The levels after each 100 ms, where a switch costs less at each level.
    fn run(governor: &mut Governor, switches_per_second: u64, rounds: usize) -> Vec<Level> {
        let round = |_| {
            let switches = switches_per_second / 10;
            let price = Nanos([2000, 600, 400, 100][governor.level() as usize]);
            let cost = Cost { bpf: price * switches, ..Cost::default() };
            governor.decide(Bill { span: SPAN, cost, chores: Nanos::ZERO, switches }, BASIS)
        };
        (0..rounds).map(round).collect()
    }

    #[test]
    fn a_quiet_service_keeps_everything() {
        let levels = run(&mut Governor::new(Probes::Auto, 0.01, false), 1000, 100);
        assert!(levels.iter().all(|level| *level == Level::Full));
    }

    #[test]
    fn it_sheds_just_enough_within_a_second_and_seldom_tries_for_more() {
        for (rate, level) in
            [(10_000, Level::Base), (18_000, Level::Sparse), (70_000, Level::Summed)]
        {
            let levels = run(&mut Governor::new(Probes::Auto, 0.01, false), rate, 6000);
            assert!(levels[9..100].iter().all(|it| *it == level), "{rate}/s: {:?}", &levels[..100]);
            let settled = levels.iter().filter(|it| **it == level).count();
            assert!(settled > 5000 && levels.iter().all(|it| *it <= level), "{rate}/s: {settled}");
        }
    }

    #[test]
    fn it_restores_the_detail_when_the_load_has_gone() {
        let mut governor = Governor::new(Probes::Auto, 0.01, false);
        run(&mut governor, 100_000, 10);
        assert_eq!(run(&mut governor, 500, 70).last(), Some(&Level::Full));
    }

    #[test]
    fn a_chore_costs_a_level_for_a_moment_only() {
        let mut governor = Governor::new(Probes::Auto, 0.01, false);
        let chores = Nanos::from_millis(50);
        let cost = Cost { collector: chores, ..Cost::default() };
        let bill = Bill { span: SPAN, cost, chores, switches: 100 };
        assert_eq!(governor.decide(bill, BASIS), Level::Base);
        assert_eq!(run(&mut governor, 1000, 30).last(), Some(&Level::Full));
    }

    #[test]
    fn bystanders_cost_the_detail_layer_and_no_more() {
        let mut governor = Governor::new(Probes::Auto, 0.01, false);
        let cost = Cost { bystanders: Nanos::from_millis(5), ..Cost::default() };
        let levels = [(); 15].map(|()| {
            governor.decide(Bill { span: SPAN, cost, chores: Nanos::ZERO, switches: 10 }, BASIS)
        });
        assert_eq!(levels[2..], [Level::Base; 13]);
    }

    #[test]
    fn a_chosen_set_of_probes_is_never_shed() {
        assert_eq!(run(&mut Governor::new(Probes::All, 0.01, false), 500_000, 10)[9], Level::Full);
        assert_eq!(
            run(&mut Governor::new(Probes::Light, 0.01, false), 500_000, 10)[9],
            Level::Base
        );
    }
}
