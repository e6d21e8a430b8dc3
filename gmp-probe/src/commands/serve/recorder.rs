//! Keeps the seconds around each bad stall.

use super::archive::Archive;
use crate::{
    commands::{logging::say, options::parse_threshold},
    diagnose::Criteria,
    event::{Ending, Event, What},
    model::{Cause, Kind, Model},
    recording::{FlightRecorder, Trigger},
};
use anyhow::Result;
use bytesize::ByteSize;
use gmp_probe_common::time::{Nanos, Timestamp};
use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

const AFTERMATH: Nanos = Nanos::from_secs(1);
/// Between two recordings of one process. The stalls in between wait for the second, whose window
/// reaches back to them.
const SHORTEST_GAP: Nanos = Nanos::from_secs(10);
const WINDOW: Nanos = Nanos::from_secs(12);
const WINDOW_BYTES: usize = 4 << 20;
/// How many recordings the disk may fall behind.
const MAX_QUEUED: usize = 32;
/// As for a problem in the report.
const BAD_STALL_FACTOR: u64 = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Recordings")]
pub struct Recordings {
    /// Keep a recording of each bad stall here, for `gmp-probe report`
    #[arg(long, value_name = "DIR")]
    record_dir: Option<PathBuf>,

    /// The shortest stall to record [default: ten times the threshold]
    #[arg(long, value_name = "TIME", value_parser = parse_threshold, requires = "record_dir")]
    record_over: Option<Nanos>,

    /// The oldest recordings are removed to stay under this size
    #[arg(long, default_value = "256MB", value_name = "SIZE", requires = "record_dir")]
    #[arg(value_parser = parse_cap)]
    record_cap: ByteSize,
}

fn parse_cap(text: &str) -> Result<ByteSize, &'static str> {
    let cap = text.trim().parse().ok().filter(|cap| *cap >= ByteSize::kb(10));
    cap.ok_or("give a size of 10kB or more, such as 500MB or 2GiB")
}

#[derive(Default)]
pub struct Outcomes {
    pub saved: AtomicU64,
    pub failed: AtomicU64,
}

/// Writes on a thread of its own, so that a slow disk loses recordings and not events.
pub struct Recorder {
    pub outcomes: Arc<Outcomes>,
    threshold: Nanos,
    bad_stall: Nanos,
    queue: SyncSender<(String, Vec<u8>)>,
    writer: JoinHandle<()>,
}

/// One process's last seconds.
pub struct Flight {
    /// It must observe the model.
    pub trigger: Trigger,
    window: FlightRecorder,
    /// When to save, and for what.
    due: Option<(Timestamp, Kind)>,
    saved_at: Timestamp,
    /// The start of the last stall noted. One that goes on triggers again and again.
    last_stall: Timestamp,
}

impl Recorder {
    /// None if no recordings are asked for.
    pub fn start(args: &Recordings, threshold: Nanos) -> Result<Option<Self>> {
        let Some(directory) = args.record_dir.clone() else { return Ok(None) };
        let bad_stall = args.record_over.unwrap_or(threshold * BAD_STALL_FACTOR);
        let archive = Archive::open(directory, args.record_cap)?;
        let (queue, queued) = sync_channel::<(String, Vec<u8>)>(MAX_QUEUED);
        let outcomes = Arc::<Outcomes>::default();
        let counted = outcomes.clone();
        let writer = thread::Builder::new().name("recorder".into()).spawn(move || {
            for (subject, recording) in queued {
                counted.note(&subject, archive.store(&subject, &recording));
            }
        })?;
        Ok(Some(Self { outcomes, threshold, bad_stall, queue, writer }))
    }

    pub fn new_flight(&self) -> Flight {
        Flight {
            trigger: Trigger::new(self.bad_stall),
            window: FlightRecorder::new(WINDOW, WINDOW_BYTES),
            due: None,
            saved_at: Timestamp::NEVER,
            last_stall: Timestamp::NEVER,
        }
    }

    /// Takes each event once the model has had it.
    #[inline]
    pub fn note(&self, flight: &mut Flight, event: Event, model: &Model) {
        let ends_round = matches!(event.what, What::Clock | What::End(_));
        flight.window.push(event);
        if ends_round && let Some(kind) = flight.take_due(model) {
            self.save(flight, kind, model);
        }
    }

    fn save(&self, flight: &Flight, kind: Kind, model: &Model) {
        let subject = format!("{}-{}-{kind}", model.name(), model.host().pid);
        let criteria = Criteria { threshold: self.threshold, trigger: Some(self.bad_stall) };
        let enqueue = || {
            let mut recording = Vec::new();
            flight.window.save(&mut recording, criteria, Ending::Triggered)?;
            anyhow::Ok(self.queue.try_send((subject.clone(), recording))?)
        };
        if let Err(error) = enqueue() {
            self.outcomes.note(&subject, Err(error.context("the disk has fallen behind")));
        }
    }

    /// Waits until all is written.
    pub fn finish(self) {
        drop(self.queue);
        // A panic there has been printed already.
        _ = self.writer.join();
    }
}

impl Outcomes {
    fn note(&self, subject: &str, stored: Result<PathBuf>) {
        match &stored {
            Ok(path) => say!("Recorded {}", path.display()),
            Err(error) => log::warn!("no recording of {subject}: {error:#}"),
        }
        if stored.is_ok() { &self.saved } else { &self.failed }.fetch_add(1, Relaxed);
    }
}

impl Flight {
    pub fn is_due(&self) -> bool {
        self.due.is_some()
    }

    fn take_due(&mut self, model: &Model) -> Option<Kind> {
        let now = model.watched().to;
        if let Some(stall) = self.trigger.poll(model)
            && let Cause::Found(kind) = stall.cause
            && stall.longest.during.from != self.last_stall
        {
            self.last_stall = stall.longest.during.from;
            self.due.get_or_insert(((now + AFTERMATH).max(self.saved_at + SHORTEST_GAP), kind));
        }
        let (_, kind) = self.due.take_if(|(at, _)| *at <= now || model.ending().is_some())?;
        self.saved_at = now;
        Some(kind)
    }
}
