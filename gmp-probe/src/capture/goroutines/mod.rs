//! Samples one program's goroutines on a thread of its own, because reading another process's
//! memory can block for as long as that process holds its address space, or a page is on disk.

mod pace;

use crate::{
    event::{
        Event, What,
        goroutines::{Doing, Duty, Group},
    },
    os::read_clock,
    target::{Target, process::ClockOffset, waits::Sampler},
};
use anyhow::Result;
use gmp_probe_common::time::Nanos;
use pace::{Pace, Spent};
use rustix::time::ClockId;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

/// The part of the budget that the samplers may have between them, while goroutines are held up.
const SHARE_OF_BUDGET: f64 = 0.4;
/// Seconds' worth. A collector that takes none for longer is stuck, and the samples then stop.
const QUEUED_SAMPLES: usize = 128;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// So that the samples fall into step with nothing that the program does.
const JITTER: f64 = 0.2;
/// A sample that comes later than planned by more than this says nothing of the time in between.
const LONGEST_DELAY: Duration = Duration::from_millis(250);

/// What the collector and all the samplers share.
pub struct Sampling {
    threshold: Nanos,
    /// The bits of the share of one CPU that each sampler may take.
    rate: AtomicU64,
}

impl Sampling {
    pub fn new(threshold: Nanos) -> Arc<Self> {
        Arc::new(Self { threshold, rate: AtomicU64::new(0) })
    }

    /// The budget is a share of the CPUs that the targets use, or of one.
    pub fn share_out(&self, budget: f64, targets: usize, target_cpus: f64) {
        let rate = budget * SHARE_OF_BUDGET * target_cpus.max(1.0) / targets.max(1) as f64;
        self.rate.store(rate.to_bits(), Relaxed);
    }
}

/// The thread ends soon after this is dropped.
pub struct SamplerThread {
    events: Receiver<Event>,
    _lifeline: Sender<()>,
}

impl SamplerThread {
    pub fn start(target: Arc<Target>, sampling: Arc<Sampling>) -> Result<Self> {
        let ((sender, events), (_lifeline, lifeline)) =
            (mpsc::sync_channel(QUEUED_SAMPLES), mpsc::channel());
        thread::Builder::new().name("goroutines".into()).spawn(move || {
            if let Err(error) = keep_sampling(&target, &sampling, &sender, &lifeline) {
                log::info!("no more samples of the goroutines of {target:?}: {error:#}");
            }
        })?;
        Ok(Self { events, _lifeline })
    }

    pub fn take_events(&self) -> impl Iterator<Item = Event> {
        self.events.try_iter()
    }
}

fn keep_sampling(
    target: &Target,
    sampling: &Sampling,
    events: &SyncSender<Event>,
    lifeline: &Receiver<()>,
) -> Result<()> {
    let (clock, mut pace) = (ClockOffset::own()?, Pace::default());
    let mut sampler = Sampler::new(target, sampling.threshold, Sampler::USUAL_CAPACITY)?;
    let (mut cpu_before, mut pause, mut began) = (Nanos::ZERO, FIRST_PAUSE, Instant::now());
    while lifeline.recv_timeout(pause.saturating_sub(began.elapsed()))
        == Err(RecvTimeoutError::Timeout)
    {
        let at = clock.now();
        began = Instant::now();
        let mut sample = sampler.sample(pace.effort())?;
        let span = Duration::from(sample.span);
        sample.span =
            span.min(pause.saturating_add(LONGEST_DELAY + (sampling.threshold * 4).into())).into();
        // Most services wait for replies all the time, and so steadily that few samples will do.
        let is_waiting = |it: &Group| {
            it.is_lasting()
                && it.doing.can_hurt()
                && it.duty != Duty::Idle
                && it.doing != Doing::Reply
        };
        let saw_waiting = sample.groups.iter().any(is_waiting);
        events.send(Event { at, what: What::Goroutines(Box::new(sample)) })?;

        let cpu_now = read_clock(ClockId::ThreadCPUTime);
        let cpu = cpu_now - std::mem::replace(&mut cpu_before, cpu_now);
        let rate = f64::from_bits(sampling.rate.load(Relaxed));
        pause = pace.pause_after(Spent { cpu: cpu.into(), span, saw_waiting }, rate);
        pause = pause
            .min(Duration::from_hours(1))
            .mul_f64(1.0 + JITTER * (fastrand::f64() * 2.0 - 1.0));
    }
    Ok(())
}
