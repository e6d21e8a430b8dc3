//! Delay by culprit, in a bounded number of series that only ever grow.

use crate::model::{Kind, Suspect};
use gmp_probe_common::time::Nanos;
use std::{cmp::Reverse, collections::BTreeMap};

/// The costliest get a series each.
const MAX_NAMED: usize = 16;
const MAX_TRACKED: usize = 1024;
const OTHERS: &str = "(other)";

pub type Label = (Kind, String);

#[derive(Default)]
struct Account {
    total: Nanos,
    /// The part of it that has been exported under its own name.
    named: Nanos,
    /// The part that no series has yet.
    fresh: Nanos,
}

#[derive(Default)]
pub struct Culprits {
    accounts: BTreeMap<Label, Account>,
    others: BTreeMap<Kind, Nanos>,
}

impl Culprits {
    pub fn blame(&mut self, kind: Kind, suspect: &Suspect, delay: Nanos) {
        let name = match suspect {
            Suspect::Code(stack) => stack.culprit().function.clone(),
            Suspect::Process(process) => process.name.to_string(),
        };
        self.charge((kind, name), delay);
    }

    pub fn charge(&mut self, label: Label, delay: Nanos) {
        let account = self.accounts.entry(label).or_default();
        account.total += delay;
        account.fresh += delay;
        if self.accounts.len() > MAX_TRACKED
            && let Some((cheapest, _)) = self.accounts.iter().min_by_key(|(_, it)| it.total)
            && let Some(((kind, _), account)) = self.accounts.remove_entry(&cheapest.clone())
        {
            *self.others.entry(kind).or_default() += account.fresh;
        }
    }

    /// Each delay goes to one series, once: to its culprit's if that is now among the costliest.
    pub fn read(&mut self) -> Vec<(Label, Nanos)> {
        let mut ranked: Vec<_> = self.accounts.iter_mut().collect();
        ranked.sort_by_key(|(_, account)| Reverse(account.total));
        let mut series = Vec::new();
        for (label, account) in ranked {
            let fresh = std::mem::take(&mut account.fresh);
            if series.len() < MAX_NAMED {
                account.named += fresh;
                series.push((label.clone(), account.named));
            } else {
                *self.others.entry(label.0).or_default() += fresh;
            }
        }
        series.extend(self.others.iter().map(|(kind, delay)| ((*kind, OTHERS.into()), *delay)));
        series
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Neighbour;

    fn blame(culprits: &mut Culprits, name: &str, delay: u64) {
        let neighbour = Neighbour { pid: None, name: name.into() };
        culprits.blame(Kind::CpuContention, &Suspect::Process(neighbour), Nanos(delay));
    }

    #[test]
    fn a_costly_latecomer_is_named_and_no_delay_is_dropped() {
        let mut culprits = Culprits::default();
        (0..3000).for_each(|index| blame(&mut culprits, &format!("job-{index}"), 1));
        assert_eq!(culprits.read().iter().map(|(_, delay)| delay.0).sum::<u64>(), 3000);
        blame(&mut culprits, "real", 1600);
        let series = culprits.read();
        assert_eq!(series[0], ((Kind::CpuContention, "real".into()), Nanos(1600)));
        assert_eq!(series[MAX_NAMED..], [((Kind::CpuContention, OTHERS.into()), Nanos(2984))]);
    }
}
