//! How much was seen, and whether that is enough for an all-clear.

use crate::{
    event::Ending,
    model::{Gap, Model, SYSMONS_LONGEST_NAP},
    report::Coverage,
};
use gmp_probe_common::{records::MAX_PROCS_PER_SAMPLE, time::Nanos};

/// An all-clear may leave out no more than this share of the time.
const MOST_UNSEEN: f64 = 0.1;
/// A process that ends sooner than this after the probes came was already on its way out.
const SHORTEST_LAST_LOOK: Nanos = Nanos::from_millis(250);

pub fn of(model: &Model) -> Coverage {
    let (sight, now) = (model.sight(), model.watched().to);
    // Two ticks must fall inside a wait, with room to spare.
    let (sampled, by_ticks) =
        (sight.glimpsed(now), (model.threshold() * 2).max(model.host().tick_period * 5 / 2));
    let looks_for_all_ps = model.procs().len().div_ceil(MAX_PROCS_PER_SAMPLE - 1).max(1) as u64;
    let by_glimpses = (model.threshold() + SYSMONS_LONGEST_NAP) * looks_for_all_ps;
    let is_mostly_hooked = sampled.share_of(model.watched().len()) <= MOST_UNSEEN;
    Coverage {
        seen: sight.seen(now),
        unseen: sight.gaps(now).collect(),
        sampled,
        sure_from: if is_mostly_hooked { by_ticks } else { by_ticks.max(by_glimpses) },
    }
}

pub fn suffices(model: &Model) -> bool {
    let (Coverage { seen, unseen, .. }, missed) = (of(model), unseen_total(model));
    // These come only while a P is kept from its timers or its poll, so they may well be stalls.
    let hid_work =
        [Gap::UnreadTimers, Gap::UnreadDescriptors].iter().any(|gap| unseen.contains_key(gap));
    let has_one_runtime = model.program().is_some_and(|it| it.other_runtimes.is_empty());
    has_one_runtime
        && missed.share_of(seen + missed) <= MOST_UNSEEN
        && !hid_work
        && shortness(model).is_none()
}

/// Why a capture without gaps can still be too little.
pub fn shortness(model: &Model) -> Option<String> {
    let Coverage { seen, sure_from, .. } = of(model);
    let was_there_at_attach = seen + unseen_total(model) == model.watched().len();
    let was_leaving = model.ending() == Some(Ending::TargetExited)
        && was_there_at_attach
        && seen < SHORTEST_LAST_LOOK;
    (seen < sure_from || was_leaving).then(|| format!("A capture of {seen} is too short to judge."))
}

fn unseen_total(model: &Model) -> Nanos {
    model.sight().gaps(model.watched().to).map(|(_, length)| length).sum()
}

pub fn remarks(model: &Model) -> impl Iterator<Item = String> {
    let Coverage { unseen, sure_from, .. } = of(model);
    unseen.into_iter().filter(move |(_, length)| *length >= sure_from / 2).map(|(gap, length)| {
        let reason = match gap {
            Gap::LostEvents => "events came faster than gmp-probe could take them",
            Gap::NotGo => "after an exec, the process ran no Go program that could be read",
            Gap::Detached => "gmp-probe was suspended or its output was blocked, so it took its probes off",
            Gap::UnreadTimers => "a P was late for its timers, and too many of them were stopped ones to find a live one",
            Gap::UnreadDescriptors => "no P was free, and more descriptors were ready than could be checked for a waiter",
        };
        format!("Stalls could not be seen for {length}: {reason}.")
    })
}
