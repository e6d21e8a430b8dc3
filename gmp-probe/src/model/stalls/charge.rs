//! Weighs the causes of one wait against each other.

use super::{Cause, Kind, Suspect, Suspects};
use crate::model::ProcSpan;
use gmp_probe_common::ids::PId;

/// Time charged to one cause.
#[derive(Clone)]
pub(super) struct Charge {
    pub cause: Cause,
    weight: f64,
    pub suspects: Suspects,
    pub procs: Vec<PId>,
    /// The span that weighed most.
    pub chief: Option<(PId, ProcSpan)>,
    chief_weight: f64,
    /// The part of the weight that a tick or a sleep bears out.
    seen_weight: f64,
}

impl Charge {
    pub fn new(cause: Cause) -> Self {
        Self {
            cause,
            weight: 0.0,
            suspects: Suspects::default(),
            procs: Vec::new(),
            chief: None,
            chief_weight: 0.0,
            seen_weight: 0.0,
        }
    }

    /// Notes a span that has just been charged to it. A P's spans must come together.
    pub fn note_span(&mut self, p: PId, span: &ProcSpan, weight: f64) {
        self.seen_weight += if span.stack.is_some() { weight } else { 0.0 };
        if self.procs.last() != Some(&p) {
            self.procs.push(p);
        }
        if self.chief.is_none() || weight > self.chief_weight {
            (self.chief, self.chief_weight) = (Some((p, span.clone())), weight);
        }
    }

    pub fn seen_share(&self) -> f64 {
        self.seen_weight / self.weight.max(f64::MIN_POSITIVE)
    }

    pub fn because(self, kind: Kind) -> Self {
        Self { cause: Cause::Found(kind), ..self }
    }
}

#[derive(Default)]
pub(super) struct Tally(Vec<Charge>);

impl Tally {
    pub fn add(&mut self, cause: Cause, suspect: Option<Suspect>, weight: f64) -> &mut Charge {
        let index = self.0.iter().position(|charge| charge.cause == cause).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(Charge::new(cause));
        }
        let charge = &mut self.0[index];
        charge.weight += weight;
        if let Some(suspect) = suspect.filter(|_| weight > 0.0) {
            charge.suspects.accuse(&suspect, weight);
        }
        charge
    }

    pub fn heaviest(self) -> Charge {
        let heaviest = self.0.into_iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        heaviest.unwrap_or(Charge::new(Cause::Unexplained))
    }
}
