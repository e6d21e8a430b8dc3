//! Finds the goroutines that can end a wait.

use super::{
    Examiner,
    sighting::{Holders, Sighting, Want},
};
use crate::{event::goroutines::Doing, target::go::Verb};
use gmp_probe_common::ids::Address;

/// More than this say nothing new about what the holders are doing.
const MAX_HOLDERS: usize = 32;
const ALWAYS_TRIED: u32 = 3;
const THEN_ONE_IN: u32 = 16;
/// How far a pointer to a struct may lie before the lock in it.
const MAX_FIELD_OFFSET: u64 = 256;

/// A `g`, and the activation whose code is going to act.
pub type Holding = (Address, usize);

impl Examiner<'_> {
    pub fn holds(&mut self, candidate: &Sighting, want: &Want) -> Option<usize> {
        if !candidate.is_steady && candidate.doing != Doing::Running {
            return None;
        }
        // `database/sql` gives each transaction a goroutine that would end it if it timed out.
        if want.acts[0].0 == Verb::Return
            && !candidate.trace.has_program_code
            && !candidate.trace.is_handler
        {
            return None;
        }
        let http = self.http_user(candidate, want.resource());
        let mut acts = want.acts.iter();
        http.or_else(|| {
            acts.find_map(|&(verb, object)| {
                let activation = self.promised_in(candidate, verb, object)?;
                // One that is still queueing for a slot promises to free it too.
                let is_unsettled = candidate.want.is_none()
                    && matches!(candidate.doing, Doing::Send | Doing::Receive);
                (!is_unsettled || self.is_parked_elsewhere(candidate, object)).then_some(activation)
            })
        })
    }

    /// Nobody, if the evidence contradicts itself. `is_thorough` tries the unlikely if need be.
    pub fn holders<'s>(
        &mut self,
        want: &Want,
        candidates: impl Iterator<Item = &'s Sighting>,
        is_thorough: bool,
    ) -> Vec<Holding> {
        // Who waits in the same way is no holder, short of a deadlock with itself. That needs no
        // more than one look at each stack.
        let mut tried = Vec::new();
        let is_worth_a_look = |candidate: &&Sighting| {
            let trace = std::rc::Rc::as_ptr(&candidate.trace);
            let is_fellow = candidate.want.as_ref() == Some(want);
            !(is_fellow && tried.contains(&trace)) && {
                tried.extend(is_fellow.then_some(trace));
                true
            }
        };
        // Following a stack's code is dear, and most stacks hold nothing time after time.
        let is_likely = |candidate: &&Sighting| {
            let acquittals = &candidate.trace.acquittals;
            candidate.promises.get().is_some() || {
                acquittals.update(|count| count.map(|count| count.wrapping_add(1)));
                acquittals
                    .get()
                    .is_none_or(|count| count <= ALWAYS_TRIED || count.is_multiple_of(THEN_ONE_IN))
            }
        };
        let (likely, unlikely): (Vec<_>, Vec<_>) =
            candidates.filter(is_worth_a_look).partition(is_likely);
        let mut holding = |candidate: &'s Sighting| Some((candidate, self.holds(candidate, want)?));
        let mut found: Vec<_> = likely.into_iter().filter_map(&mut holding).collect();
        if found.is_empty() && is_thorough {
            found.extend(unlikely.into_iter().filter_map(holding));
        }
        found.iter().for_each(|(holder, _)| holder.trace.acquittals.set(None));
        if want.holders == Holders::One && found.len() > 1 {
            found.retain(|(holder, _)| holder.is_steady);
            found.truncate(if found.len() == 1 { 1 } else { 0 });
        }
        let holdings = found.iter().map(|(holder, at)| (holder.turn.goroutine.address, *at));
        holdings.take(MAX_HOLDERS).collect()
    }

    /// Whether a goroutine that promises nothing could still be the holder, through code that was
    /// not understood: it is at work, and has a use for something that lies just before the resource.
    pub fn may_have_a_part(&mut self, candidate: &Sighting, want: &Want) -> bool {
        let is_near =
            |pointer: &Address| want.resource().0.wrapping_sub(pointer.0) < MAX_FIELD_OFFSET;
        let mut frames = 0..candidate.stack.frames.len();
        let is_at_rest = matches!(
            candidate.doing,
            Doing::Lock | Doing::Listen | Doing::Receive | Doing::WaitGroup | Doing::Condition
        );
        !is_at_rest
            && candidate.want.as_ref() != Some(want)
            && frames.any(|frame| self.live_pointers(&candidate.stack, frame).iter().any(is_near))
    }
}
