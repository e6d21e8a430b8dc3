//! Keeps the seconds around each bad stall.

use super::archive::Archive;
use crate::{
    commands::{logging::say, options::parse_threshold, stall_wait::StallWait},
    diagnose::Alarm,
    event::{Criteria, Ending, Event, What},
    model::{Kind, Model, Observer, forward},
    recording::{FlightRecorder, Writer},
};
use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use gmp_probe_common::time::{Nanos, Timestamp};
use std::{
    mem,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

const AFTERMATH: Nanos = Nanos::from_secs(1);
/// Between two recordings of one process. A stall in between starts the second, which runs on.
const SHORTEST_GAP: Nanos = Nanos::from_secs(10);
const PRELUDE: Nanos = Nanos::from_secs(5);
const PRELUDE_BYTES: usize = 4 << 20;
/// In a flood of events, a recording ends once it has grown by this much since its stall.
const SEQUEL_BYTES: usize = 4 << 20;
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
    wait: StallWait,
    draft: Option<Draft>,
    saved_at: Timestamp,
    /// The start of the last stall noted. One that goes on triggers again and again.
    last_stall: Timestamp,
}

/// A recording that has its stall, and takes further events until it is due.
struct Draft {
    kind: Kind,
    due: Timestamp,
    writer: Writer<Vec<u8>>,
    most_bytes: usize,
    has_ended: bool,
}

impl Draft {
    fn push(&mut self, event: &Event) {
        if !self.has_ended {
            self.writer.push(event).expect("a Vec takes anything");
            self.has_ended = matches!(event.what, What::End(_));
        }
    }
}

impl Observer for Flight {
    forward!(|flight| Some(&mut flight.wait));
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
            wait: StallWait::new(self.bad_stall, PRELUDE, PRELUDE_BYTES),
            draft: None,
            saved_at: Timestamp::NEVER,
            last_stall: Timestamp::NEVER,
        }
    }

    /// Takes each event once the model has had it.
    #[inline]
    pub fn note(&self, flight: &mut Flight, event: Event, model: &Model) {
        let ends_round = matches!(event.what, What::Clock | What::End(_));
        flight.draft.iter_mut().for_each(|draft| draft.push(&event));
        flight.wait.window.push(event);
        if ends_round {
            self.end_round(flight, model);
        }
    }

    fn end_round(&self, flight: &mut Flight, model: &Model) {
        let now = model.watched().to;
        if let Some(Alarm { kind, began, .. }) = flight.wait.poll(model)
            && mem::replace(&mut flight.last_stall, began) != began
            && flight.draft.is_none()
        {
            let due = (now + AFTERMATH).max(flight.saved_at + SHORTEST_GAP);
            flight.draft = Some(self.draft(&flight.wait.window, kind, due));
        }
        let Some(draft) = &mut flight.draft else { return };
        if draft.due <= now || draft.writer.get_ref().len() > draft.most_bytes {
            draft.push(&Event { at: now, what: What::End(Ending::Triggered) });
        }
        if let Some(draft) = flight.draft.take_if(|it| it.due <= now || model.ending().is_some()) {
            flight.saved_at = now;
            let subject = format!("{}-{}-{}", model.name(), model.host().pid, draft.kind);
            if self.queue.try_send((subject.clone(), draft.writer.into_inner())).is_err() {
                self.outcomes.note(&subject, Err(anyhow!("the disk has fallen behind")));
            }
        }
    }

    /// The window is written at once, before further events can push the stall out of it.
    fn draft(&self, window: &FlightRecorder, kind: Kind, due: Timestamp) -> Draft {
        let criteria = Criteria { threshold: self.threshold, trigger: Some(self.bad_stall) };
        let writer = Writer::new(Vec::new(), criteria).expect("a Vec takes anything");
        let mut draft = Draft { kind, due, writer, most_bytes: 0, has_ended: false };
        window.events().for_each(|event| draft.push(&event));
        draft.most_bytes = draft.writer.get_ref().len() + SEQUEL_BYTES;
        draft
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
        self.draft.is_some()
    }
}
