//! A timeline that outgrows its room covers the whole capture still, and its worst stalls in full.

use crate::{
    drawn::{Drawn, TIGHT_ROOM},
    script::{SYSMON, Script, time, woken},
};
use anyhow::Result;
use gmp_probe::{
    event::{Ending, What},
    model::Interval,
    views::timeline::{Lane, Span, State, Timeline},
};
use gmp_probe_common::{
    ids::Tid,
    kinds::{Role, SleepReason},
    time::Nanos,
};
use std::collections::HashMap;

fn lanes(timeline: &Timeline) -> Vec<&Lane> {
    timeline.procs.values().chain(timeline.threads().iter().map(|(_, it)| &it.lane)).collect()
}

fn totals(lane: &Lane) -> HashMap<State, Nanos> {
    let mut totals = HashMap::new();
    for (state, time) in lane.0.iter().flat_map(Span::times) {
        *totals.entry(state).or_default() += time;
    }
    totals
}

/// Cut to the window.
fn spans_during(lane: &Lane, window: Interval) -> Vec<Span> {
    let cut = |span: &Span| {
        let Interval { from, to } = span.during;
        Span { during: Interval::new(from.max(window.from), to.min(window.to)), ..span.clone() }
    };
    lane.0.iter().filter(|span| span.during.touches(window)).map(cut).collect()
}

fn full_and_tight() -> Result<[Drawn; 2]> {
    Ok([Drawn::real(Timeline::default())?, Drawn::real(Timeline::with_room(TIGHT_ROOM))?])
}

#[test]
fn merging_keeps_every_lanes_extent_and_its_time_in_each_state() -> Result<()> {
    let [full, tight] = full_and_tight()?;
    assert!(full.most_items > 2 * TIGHT_ROOM && tight.most_items <= TIGHT_ROOM);
    assert_eq!(lanes(full.timeline()).len(), lanes(tight.timeline()).len());
    for (exact, merged) in lanes(full.timeline()).into_iter().zip(lanes(tight.timeline())) {
        assert_eq!(totals(exact), totals(merged));
        assert_eq!(exact.extent(), merged.extent());
        assert!(merged.0.is_sorted_by(|a, b| a.during.to <= b.during.from));
    }
    let peak = |drawn: &Drawn| drawn.timeline().counts.runnable.0.iter().map(|it| it.1).max();
    assert_eq!(peak(&full), peak(&tight));
    assert_eq!(full.timeline().caveats(full.model()), Vec::<String>::new());
    assert!(tight.timeline().caveats(tight.model())[0].contains("are merged, except around"));
    Ok(())
}

#[test]
fn the_worst_stall_keeps_every_span_and_wake_and_so_does_each_that_claims_to() -> Result<()> {
    let drawn = full_and_tight()?;
    let [full, tight] = drawn.each_ref().map(Drawn::timeline);
    assert_eq!(full.stalls.len(), tight.stalls.len());
    assert!(tight.stalls.iter().max_by_key(|it| it.during.len()).unwrap().is_detailed);
    for window in tight.stalls.iter().filter(|it| it.is_detailed).map(|it| it.surroundings()) {
        for (exact, kept) in lanes(full).into_iter().zip(lanes(tight)) {
            assert_eq!(spans_during(exact, window), spans_during(kept, window));
        }
        let [all, kept] = [full, tight].map(|timeline| {
            Vec::from_iter(timeline.arrows.iter().filter(|it| it.during.touches(window)))
        });
        assert_eq!(all, kept);
    }
    Ok(())
}

#[test]
fn a_stall_too_long_to_keep_whole_keeps_its_start_and_its_end() {
    const STALL: (u64, u64) = (500_000, 1_500_000);
    let mut script = Script::new(1);
    script.stall(STALL.0, STALL.1 - STALL.0, "main.hold");
    for at in (1000..6_000_000).step_by(500) {
        script.sleep(at, SYSMON, SleepReason::Sysmon);
        script.at(at + 200, What::Resume(woken(SYSMON, SleepReason::Sysmon, at, at + 200)));
        script.at(at + 300, What::Clock);
    }
    script.at(6_000_000, What::End(Ending::TimeUp));
    script.events.sort_by_key(|event| event.at);
    let drawn = Drawn::new(&script.events, Timeline::with_room(14_000));

    let lane = &drawn.timeline().thread(SYSMON).unwrap().lane;
    let is_merged_at = |micros| {
        let window = Interval::new(time(micros), time(micros)).widened(Nanos::from_millis(5));
        spans_during(lane, window).iter().any(|span| span.mix.is_some())
    };
    assert_eq!([STALL.0, 1_000_000, STALL.1].map(is_merged_at), [false, true, false]);
    assert!(!drawn.timeline().stalls[0].is_detailed);
}

#[test]
fn of_countless_threads_the_shortest_lived_lose_their_lanes() {
    const THREADS: u64 = 25_000;
    const LONG_LIVED: Tid = Tid(1000);
    let mut script = Script::new(1);
    for n in 0..THREADS {
        let (tid, born) = (Tid(LONG_LIVED.0 + n as u32), n * 100);
        script.at(born, What::Thread { tid, m: None, role: Role::CThread });
        script.at(born + if tid == LONG_LIVED { 90 } else { 10 }, What::Exit { tid });
    }
    script.at(THREADS * 100, What::End(Ending::TimeUp));
    let drawn = Drawn::new(&script.events, Timeline::default());

    let timeline = drawn.timeline();
    let left_out = THREADS + 2 - timeline.threads().len() as u64;
    assert!(left_out > 0 && timeline.thread(LONG_LIVED).is_some());
    let caveat = format!("The timeline has no lane for {left_out} short-lived threads.");
    assert_eq!(timeline.caveats(drawn.model()), [caveat]);
}

#[test]
fn of_countless_stalls_the_shortest_are_left_out_but_not_a_culprits_worst() {
    const STALLS: u64 = 21_000;
    let mut script = Script::new(1);
    script.stall(10_000, 6000, "main.rare");
    for at in (1..STALLS).map(|n| 10_000 + n * 50_000) {
        script.stall(at, 10_000, "main.frequent");
        script.at(at + 20_000, What::Clock);
    }
    script.at(STALLS * 50_000, What::End(Ending::TimeUp));
    let drawn = Drawn::new(&script.events, Timeline::default());

    let timeline = drawn.timeline();
    assert_eq!((timeline.delays.count, timeline.stalls.len()), (STALLS, 11_000));
    assert!(timeline.stalls.iter().any(|it| it.culprit().unwrap().starts_with("main.rare")));
    assert!(timeline.caveats(drawn.model())[0].contains("the 10000 shortest stalls"));
}
