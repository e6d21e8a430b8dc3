//! The live view of constructed event streams.

use crate::script::{SYSMON, Script, TICK, running, time, with_runnext, worker};
use gmp_probe::{
    event::{Counters, Coverage, Criteria, SleepsSeen, What},
    output::top::{View, line},
    pipeline::Pipeline,
    views::live::History,
};
use gmp_probe_common::{
    kinds::{Role, SleepReason, WakeCause},
    sums::{Sum, Sums},
    time::Nanos,
};
use ratatui::{
    Terminal,
    backend::TestBackend,
    crossterm::event::{KeyCode, KeyEvent},
};

const MS: u64 = 1000;
const SECOND: u64 = 1000 * MS;

/// The view after a scene at each second, and the last scene as a line.
fn watch(mut script: Script, seconds: u64) -> (View, String) {
    (1..=seconds * 4).for_each(|quarter| script.at(quarter * SECOND / 4, What::Clock));
    script.events.sort_by_key(|event| event.at);
    let threshold = Nanos::from_millis(5);
    let mut pipeline =
        Pipeline::new(threshold, History::new(Criteria { threshold, trigger: None }));
    let (mut view, mut text, mut events) =
        (View::default(), Vec::new(), script.events.iter().peekable());
    for second in 1..=seconds {
        while let Some(event) = events.next_if(|event| event.at <= time(second * SECOND)) {
            pipeline.apply(event);
        }
        let (model, history) = pipeline.parts().unwrap();
        let scene = history.scene(model, None).unwrap();
        text.clear();
        line::write(&scene, &mut text).unwrap();
        view.show(scene);
    }
    (view, String::from_utf8(text).unwrap())
}

/// Both Ps run throughout, but for three raw syscalls on P0 with a goroutine waiting behind them.
fn sick() -> Script {
    let mut script = Script::new(2);
    script.sleep(0, SYSMON, SleepReason::Sysmon);
    let holds = [1, 2, 3].map(|n| n * 2 * SECOND + MS..n * 2 * SECOND + MS + n * 32 * MS);
    for at in (TICK..8 * SECOND).step_by(TICK as usize) {
        if holds.iter().any(|hold| hold.contains(&at)) {
            script.tick(at, "main.compute", &[running(1), with_runnext(running(0), 0)]);
        } else {
            script.tick(at, "main.serve", &[running(0)]);
            script.tick(at + 100, "main.compute", &[running(1)]);
        }
    }
    holds.iter().for_each(|hold| script.stall(hold.start, hold.end - hold.start, "main.readRaw"));
    script
}

fn press(view: &mut View, keys: &str) {
    for key in keys.chars() {
        let code = match key {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            letter => KeyCode::Char(letter),
        };
        view.press(KeyEvent::from(code));
    }
}

fn screen(view: &mut View, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view.draw(frame)).unwrap();
    terminal.backend().to_string()
}

#[test]
fn each_page_fits_80_by_24() {
    let (mut view, line) = watch(sick(), 8);
    insta::assert_snapshot!("line", line);
    for (name, keys) in [("main", ""), ("finding", "\n"), ("thread", "q\t\t\n"), ("help", "?")] {
        press(&mut view, keys);
        insta::assert_snapshot!(name, screen(&mut view, 80, 24));
    }
}

#[test]
fn findings_go_after_ten_seconds_unless_the_view_is_paused() {
    let (mut view, _) = watch(sick(), 17);
    assert!(screen(&mut view, 80, 24).contains("No scheduler problem"));
    let (mut view, _) = watch(sick(), 8);
    press(&mut view, "Z");
    view.show(Default::default());
    assert!(screen(&mut view, 80, 24).contains("PROBLEM"));
}

#[test]
fn summed_sleeps_count_as_sleeps_and_their_wakes_as_wakes() {
    let mut script = Script::new(1);
    let mut sums = Sums::default();
    sums.sleeps[SleepReason::Idle as usize] = Sum { count: 600, total: Nanos::from_millis(270) };
    sums.wakes[WakeCause::Ready as usize] = Sum { count: 600, total: Nanos::ZERO };
    for at in (300 * MS..=6 * SECOND).step_by(300 * MS as usize) {
        script.at(at, What::Sums { tid: worker(0), sums: Box::new(sums) });
        script.at(at, What::Clock);
    }
    let (mut view, line) = watch(script, 5);
    assert!(line.contains(" wakes=2000 "), "{line}");
    let screen = screen(&mut view, 80, 24);
    let row = screen.lines().find(|row| row.starts_with("\"M100 ")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[4..6], ["10", "2000"], "{screen}");
}

#[test]
fn glimpsed_threads_are_as_busy_as_the_kernel_counts() {
    let mut script = Script::new(2);
    script.at(0, What::Coverage(Coverage { sleeps: SleepsSeen::Glimpsed, scheduler: true }));
    let (running, asleep) = (Nanos::from_millis(800), Nanos::from_millis(200));
    let counters = Counters { running, asleep, sleeps: 500, ..Counters::default() };
    for second in 1..=6 {
        script.at(second * SECOND, What::Counters(Counters { tid: worker(0), ..counters }));
    }
    script.at(SECOND, What::Counters(Counters { tid: worker(1), ..counters }));
    let screen = screen(&mut watch(script, 6).0, 80, 24);
    let row = |m| screen.lines().find(|row| row.starts_with(m)).unwrap().split_whitespace();
    assert_eq!(row("\"M100 ").collect::<Vec<_>>()[3..6], ["running", "80", "500"], "{screen}");
    assert_eq!(row("\"M101 ").collect::<Vec<_>>()[3..6], ["asleep", "0", "0"], "{screen}");
}

#[test]
fn ten_thousand_threads_scroll_sort_and_fit_any_size() {
    let mut script = Script::new(256);
    for tid in (1000..10_743).map(worker) {
        script.at(0, What::Thread { tid, m: None, role: Role::CThread });
        script.sleep(0, tid, SleepReason::Cgo);
    }
    let (mut view, _) = watch(script, 2);
    press(&mut view, "NI");
    insta::assert_snapshot!("many", screen(&mut view, 80, 24));
    view.press(KeyCode::End.into());
    view.press(KeyCode::End.into());
    assert!(screen(&mut view, 80, 24).contains("-10000 of 10000"));
    for keys in ["", "\n", "?", "g"] {
        press(&mut view, keys);
        for (width, height) in [(1, 1), (10, 6), (52, 9), (400, 100)] {
            screen(&mut view, width, height);
        }
    }
}
