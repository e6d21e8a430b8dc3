//! Who takes how much of the blame.

use crate::event::{Neighbour, Stack};
use gmp_probe_common::ids::Pid;

/// Beyond this many, a newcomer displaces the lightest.
const MOST_KEPT: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Suspect {
    Code(Stack),
    Process(Neighbour),
}

impl Suspect {
    pub fn stack(&self) -> Option<&Stack> {
        if let Self::Code(stack) = self { Some(stack) } else { None }
    }

    pub fn is_process(&self, pid: Pid) -> bool {
        matches!(self, Self::Process(process) if process.pid == Some(pid))
    }

    /// Code is the same suspect if it has the same culprit function.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Code(a), Self::Code(b)) => a.culprit().function == b.culprit().function,
            (Self::Process(a), Self::Process(b)) => a == b,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    /// As in the heaviest single accusation.
    suspect: Suspect,
    heaviest: f64,
    weight: f64,
}

/// Heaviest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suspects {
    entries: Vec<Entry>,
    weight: f64,
}

impl Suspects {
    pub fn accuse(&mut self, suspect: &Suspect, weight: f64) {
        self.weight += weight;
        let known = self.entries.iter().position(|entry| entry.suspect.is_same_as(suspect));
        let index = known.unwrap_or_else(|| {
            self.entries.truncate(MOST_KEPT - 1);
            self.entries.push(Entry { suspect: suspect.clone(), heaviest: weight, weight: 0.0 });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        entry.weight += weight;
        if weight > entry.heaviest {
            (entry.suspect, entry.heaviest) = (suspect.clone(), weight);
        }
        let weight = entry.weight;
        let place = self.entries[..index].partition_point(|heavier| heavier.weight >= weight);
        self.entries[place..=index].rotate_right(1);
    }

    /// Keeps the shares.
    pub fn scale_to(&mut self, weight: f64) {
        self.fade(weight / self.weight.max(f64::MIN_POSITIVE));
    }

    /// Lets later accusations count for more.
    pub fn fade(&mut self, factor: f64) {
        self.entries.iter_mut().for_each(|entry| entry.weight *= factor);
        self.weight *= factor;
    }

    /// Puts the chief second if the others together weigh more.
    pub fn demote_minor_chief(&mut self) {
        if self.entries.len() > 1 && self.entries[0].weight * 2.0 < self.weight {
            self.entries.swap(0, 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.entries.iter().for_each(|entry| self.accuse(&entry.suspect, entry.weight));
    }

    pub fn chief(&self) -> Option<&Suspect> {
        self.entries.first().map(|entry| &entry.suspect)
    }

    pub fn shares(&self) -> impl Iterator<Item = (&Suspect, f64)> {
        let whole = self.weight.max(f64::MIN_POSITIVE);
        self.entries.iter().map(move |entry| (&entry.suspect, entry.weight / whole))
    }
}
