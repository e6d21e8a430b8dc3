//! Events a second through the model and the diagnosis, on one core: `cargo bench --bench model`.

#[path = "../tests/model/script.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod script;

use gmp_probe::{
    diagnose::Diagnosis,
    event::{Absence, Criteria, Wake, What},
    pipeline::Pipeline,
};
use gmp_probe_common::{
    ids::PId,
    kinds::{Occasion, SleepReason, WakeCause},
    time::Nanos,
};
use script::{Script, running, woken, worker};
use std::time::Instant;

const WAKES: u64 = 1_000_000;
const REPEATS: usize = 7;

/// Threads that wake one another every 20 us, with samples and ticks at the base layer's rates.
fn wake_heavy(threads: u16, gomaxprocs: u16) -> Script {
    let mut script = Script::new(gomaxprocs);
    script.sched.idle_procs = 1;
    for n in 0..WAKES {
        // Spread over all the threads, which is harder on the caches than Go's last-in first-out.
        let [waker, tid] = [n, n + 1].map(|n| worker((n * 7919 % u64::from(threads)) as u16));
        let (at, p, cause) = (n * 20, (n % u64::from(gomaxprocs)) as u16, WakeCause::Ready);
        let runnable = at + 5 + n % 7;
        script.sleep(at, tid, SleepReason::Idle);
        script.at(
            runnable,
            What::Wake(Wake {
                waker,
                woken: tid,
                cause,
                p: Some(PId(p)),
                new_thread: false,
                stack: None,
            }),
        );
        let absence = woken(tid, SleepReason::Idle, at, runnable);
        script.at(
            at + 15,
            What::Resume(Absence { cause, waker: Some(waker), p: Some(PId(p)), ..absence }),
        );
        let procs = [p, (p + 1) % gomaxprocs].map(running);
        match n % 200 {
            0 => script.tick(at + 16, "main.serve", &procs),
            n if n % 50 == 1 => script.sample(at + 16, tid, Occasion::SwitchOut, &procs),
            _ => {}
        }
    }
    script
}

fn main() {
    println!("| Threads | Ps | Million events a second |\n| --- | --- | --- |");
    for (threads, gomaxprocs) in [(8, 2), (300, 256), (10_000, 64)] {
        let events = wake_heavy(threads, gomaxprocs).events;
        let mut rates = [(); REPEATS].map(|()| {
            let threshold = Nanos::from_millis(5);
            let mut pipeline =
                Pipeline::new(threshold, Diagnosis::new(Criteria { threshold, trigger: None }));
            let began = Instant::now();
            events.iter().for_each(|event| pipeline.apply(event));
            events.len() as f64 / began.elapsed().as_secs_f64() / 1e6
        });
        rates.sort_by(f64::total_cmp);
        println!("| {threads} | {gomaxprocs} | {:.1} |", rates[REPEATS / 2]);
    }
}
