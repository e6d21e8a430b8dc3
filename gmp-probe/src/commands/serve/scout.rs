//! Finds Go processes as they start, on a thread of its own: reading a binary takes long enough to
//! hold up the ring.

use crate::{
    output::metrics::Unwatched,
    target::{
        Target, TargetError, discover,
        process::{Image, Process, ProcessError},
    },
};
use anyhow::Result;
use gmp_probe_common::ids::Pid;
use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};
use tokio::sync::mpsc;

const SCAN_PERIOD: Duration = Duration::from_secs(1);
/// A process that is not Go may yet exec Go, but most that do so do it soon. So the number of scans
/// between two looks at one doubles, up to this.
const LONGEST_GAP: u64 = 128;

pub enum News {
    Found(Box<Target>),
    /// A scan is over.
    Scanned(Unwatched),
}

enum Verdict {
    /// Not yet looked at, or worth another look.
    Open,
    /// For as long as the collector holds the process.
    Watched(Weak<Process>),
    NotGo(Image),
    Unsupported(Image),
    Denied,
    OverLimit,
}

struct Candidate {
    verdict: Verdict,
    next_look: u64,
    gap: u64,
}

impl Candidate {
    fn is_watched(&self) -> bool {
        matches!(&self.verdict, Verdict::Watched(process) if process.strong_count() > 0)
    }
}

struct Scout {
    limit: usize,
    scans: u64,
    candidates: BTreeMap<Pid, Candidate>,
    news: mpsc::Sender<Result<News>>,
}

/// Offers at most `limit` processes at a time. It ends when the receiver is dropped.
pub fn spawn(limit: usize) -> Result<mpsc::Receiver<Result<News>>> {
    let (news, receiver) = mpsc::channel(1);
    let mut scout = Scout { limit, scans: 0, candidates: BTreeMap::new(), news };
    thread::Builder::new().name("scout".into()).spawn(move || {
        loop {
            let scanned = scout.scan().map(News::Scanned);
            if scout.news.blocking_send(scanned).is_err() {
                return;
            }
            thread::sleep(SCAN_PERIOD);
        }
    })?;
    Ok(receiver)
}

impl Scout {
    fn scan(&mut self) -> Result<Unwatched> {
        let pids = discover::pids()?;
        self.candidates.retain(|pid, _| pids.binary_search(pid).is_ok());
        let mut watched = self.candidates.values().filter(|it| it.is_watched()).count();
        // A process must outlast one period, or every `kubectl` and `runc` would leave its series.
        let first_look = self.scans + u64::from(self.scans > 0);
        let mut unwatched = Unwatched::default();
        for pid in pids {
            let candidate = self.candidates.entry(pid).or_insert(Candidate {
                verdict: Verdict::Open,
                next_look: first_look,
                gap: 1,
            });
            if candidate.next_look <= self.scans && !candidate.is_watched() {
                candidate.next_look = self.scans + candidate.gap;
                candidate.gap = (candidate.gap * 2).min(LONGEST_GAP);
                if let Some(target) = look_at(pid, &mut candidate.verdict, watched < self.limit)? {
                    watched += 1;
                    // If nobody listens any more, the end of the scan finds that out too.
                    _ = self.news.blocking_send(Ok(News::Found(Box::new(target))));
                }
            }
            match candidate.verdict {
                Verdict::Unsupported(_) => unwatched.unsupported += 1,
                Verdict::Denied => unwatched.denied += 1,
                Verdict::OverLimit => unwatched.over_limit += 1,
                Verdict::Open | Verdict::Watched(_) | Verdict::NotGo(_) => {}
            }
        }
        self.scans += 1;
        Ok(unwatched)
    }
}

/// Revises the verdict, and returns the target if that is to watch it.
fn look_at(pid: Pid, verdict: &mut Verdict, has_room: bool) -> Result<Option<Target>> {
    let (image, process) = match Process::open(pid).and_then(|it| Ok((it.image()?, it))) {
        Ok(opened) => opened,
        Err(error @ ProcessError::ForeignProc(_)) => return Err(error.into()),
        Err(error) => {
            let denied = matches!(error, ProcessError::Denied(_));
            *verdict = if denied { Verdict::Denied } else { Verdict::Open };
            return Ok(None);
        }
    };
    match verdict {
        Verdict::NotGo(known) | Verdict::Unsupported(known) if *known == image => return Ok(None),
        Verdict::OverLimit if !has_room => return Ok(None),
        _ => {}
    }
    *verdict = match Target::open(process) {
        Ok(target) if has_room => {
            *verdict = Verdict::Watched(Arc::downgrade(target.process()));
            return Ok(Some(target));
        }
        Ok(_) => {
            log::warn!("pid {pid} is left out: --max-processes are watched already");
            Verdict::OverLimit
        }
        Err(TargetError::NotGo { .. }) => Verdict::NotGo(image),
        Err(refusal @ TargetError::Unsupported { .. }) => {
            log::warn!("{refusal}");
            Verdict::Unsupported(image)
        }
        Err(TargetError::Process(ProcessError::Denied(_)) | TargetError::File(_)) => {
            Verdict::Denied
        }
        // It is starting, or has just exited.
        Err(error) => {
            log::debug!("{error:#}");
            Verdict::Open
        }
    };
    Ok(None)
}
