//! A part of a capture reads as a capture of its own: `--from`, `--to` and the flight recorder.

use crate::{
    CRITERIA, decode, encode, five_stalls,
    script::{SYSMON, Script, diagnose, running, time, woken, worker},
};
use gmp_probe::{
    event::{Ending, Event, What},
    recording::{FlightRecorder, Window},
    report::Report,
};
use gmp_probe_common::{
    ids::Tid,
    kinds::{Role, SleepReason},
    time::Nanos,
};

fn report(recording: &[u8], window: Window) -> Report {
    diagnose(&decode(recording, window).unwrap().0, CRITERIA, &mut ())
}

fn millis(from: u64, to: u64) -> Window {
    Window { from: Nanos::from_millis(from), to: Some(Nanos::from_millis(to)) }
}

fn saved(flight: &FlightRecorder) -> Report {
    let mut bytes = Vec::new();
    flight.save(&mut bytes, CRITERIA, Ending::Triggered).unwrap();
    report(&bytes, Window::default())
}

#[test]
fn a_window_has_its_own_stalls_clock_and_length() {
    let recording = encode(&five_stalls("main.f"));
    let (whole, part) =
        (report(&recording, Window::default()), report(&recording, millis(1200, 3200)));
    assert_eq!((whole.findings[0].episodes, part.findings[0].episodes), (5, 2));
    assert_eq!(part.capture.duration, Nanos::from_secs(2));
    let later = part.capture.started_at.duration_since(whole.capture.started_at);
    assert_eq!(later.as_millis(), 1200);
    assert_eq!(part.findings[0].delay.max.as_millis_f64().round(), 30.0);
}

#[test]
fn threads_enter_a_window_as_they_were() {
    let mut script = Script::new(2);
    script.sleep(100, worker(0), SleepReason::Netpoll);
    script.sleep(100, worker(1), SleepReason::Idle);
    script.at(200, What::Resume(woken(worker(1), SleepReason::Idle, 100, 200)));
    script.sleep(300, Tid(7), SleepReason::Cgo);
    script.at(400, What::Exit { tid: Tid(7) });
    script.at(900_000, What::StillAway(woken(SYSMON, SleepReason::Sysmon, 500, 0)));
    script.tick(1_002_000, "main.loop", &[running(1)]);
    script.tick(1_999_000, "main.loop", &[running(1)]);
    script.at(3_000_000, What::End(Ending::TimeUp));

    let report = report(&encode(&script.events), millis(1000, 2000));
    let thread = |tid| report.threads.iter().find(|thread| thread.tid == tid);
    let slept = |tid, reason| thread(tid).unwrap().times.sleeps.by_reason[&reason].total;
    assert_eq!(slept(worker(0), SleepReason::Netpoll), Nanos::from_secs(1));
    assert_eq!(slept(SYSMON, SleepReason::Sysmon), Nanos::from_secs(1));
    assert_eq!(thread(worker(1)).unwrap().times.running, Nanos::from_secs(1));
    assert_eq!(thread(SYSMON).unwrap().role, Role::Sysmon);
    assert_eq!(thread(Tid(7)), None);
}

#[test]
fn the_flight_recorder_keeps_the_last_seconds() {
    let mut flight = FlightRecorder::new(Nanos::from_millis(1900), 1 << 20);
    let mut events = five_stalls("main.f");
    events.pop();
    events.into_iter().for_each(|event| flight.push(event));
    let report = saved(&flight);
    assert_eq!((report.capture.duration, report.findings[0].episodes), (Nanos::from_secs(2), 2));
    assert_eq!((report.capture.ending, report.threads.len()), (Some(Ending::Triggered), 2));
}

#[test]
fn the_flight_recorder_keeps_to_its_bytes() {
    let mut flight = FlightRecorder::new(Nanos::from_secs(60), 1000 * size_of::<Event>());
    Script::new(1).events.into_iter().for_each(|event| flight.push(event));
    (1..=100_000).for_each(|micros| flight.push(Event { at: time(micros), what: What::Clock }));
    assert_eq!(saved(&flight).capture.duration, Nanos::from_micros(1000));
}

#[test]
fn a_flood_of_events_does_not_push_out_a_stall_that_has_yet_to_be_judged() {
    let mut script = Script::new(1);
    script.stall(1000, 60_000, "main.f");
    (62_000..72_000).for_each(|micros| script.at(micros, What::Clock));
    let mut flight = FlightRecorder::new(Nanos::from_secs(60), 1000 * size_of::<Event>());
    flight.keep_stalls_from(time(1000));
    script.events.into_iter().for_each(|event| flight.push(event));
    assert_eq!(saved(&flight).findings[0].delay.max.as_millis_f64().round(), 60.0);
}
