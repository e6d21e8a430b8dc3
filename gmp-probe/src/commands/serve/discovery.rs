//! Finds Go processes as they start, on a thread of its own: reading a binary takes long enough to
//! hold up the ring.

use crate::{
    os::errno,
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
use tokio::sync::{mpsc, oneshot};

const SCAN_PERIOD: Duration = Duration::from_secs(1);
/// A process that is not Go may yet exec Go, but most that do so do it soon. So the number of scans
/// between two looks at one doubles, up to this.
const LONGEST_GAP: u64 = 128;

pub enum News {
    /// It takes the answer whether the process is now watched.
    Found(Box<Target>, oneshot::Sender<bool>),
    /// A scan is over.
    Scanned(Unwatched),
}

enum Standing {
    /// Not yet looked at, or worth another look.
    Open,
    /// For as long as the collector holds the process.
    Watched(Weak<Process>),
    NotGo(Image),
    Unsupported(Image),
    Denied,
    OverLimit,
    Failed,
}

struct Candidate {
    standing: Standing,
    next_look: u64,
    gap: u64,
}

impl Candidate {
    fn is_watched(&self) -> bool {
        matches!(&self.standing, Standing::Watched(process) if process.strong_count() > 0)
    }
}

struct Discovery {
    limit: usize,
    scans: u64,
    candidates: BTreeMap<Pid, Candidate>,
    news: mpsc::Sender<Result<News>>,
}

/// Offers at most `limit` processes at a time. It ends when the receiver is dropped.
pub fn spawn(limit: usize) -> Result<mpsc::Receiver<Result<News>>> {
    let (news, receiver) = mpsc::channel(1);
    let mut discovery = Discovery { limit, scans: 0, candidates: BTreeMap::new(), news };
    thread::Builder::new().name("discovery".into()).spawn(move || {
        loop {
            let scanned = discovery.scan().map(News::Scanned);
            if discovery.news.blocking_send(scanned).is_err() {
                return;
            }
            thread::sleep(SCAN_PERIOD);
        }
    })?;
    Ok(receiver)
}

impl Discovery {
    fn scan(&mut self) -> Result<Unwatched> {
        // Out of descriptors, the processes that are known already are all that can be counted.
        let pids = discover::pids().or_else(|error| match self.scans {
            0 => Err(error),
            _ => Ok(self.candidates.keys().copied().collect()),
        })?;
        self.candidates.retain(|pid, _| pids.binary_search(pid).is_ok());
        let mut watched = self.candidates.values().filter(|it| it.is_watched()).count();
        // A process must outlast one period, or every `kubectl` and `runc` would leave its series.
        let first_look = self.scans + u64::from(self.scans > 0);
        let mut unwatched = Unwatched::default();
        for pid in pids {
            let candidate = self.candidates.entry(pid).or_insert(Candidate {
                standing: Standing::Open,
                next_look: first_look,
                gap: 1,
            });
            if candidate.next_look <= self.scans && !candidate.is_watched() {
                candidate.next_look = self.scans + candidate.gap;
                candidate.gap = (candidate.gap * 2).min(LONGEST_GAP);
                if let Some(target) = look_at(pid, &mut candidate.standing, watched < self.limit)? {
                    let (answer, is_watched) = oneshot::channel();
                    // If nobody listens any more, the end of the scan finds that out too.
                    _ = self.news.blocking_send(Ok(News::Found(Box::new(target), answer)));
                    match is_watched.blocking_recv() {
                        Ok(true) => watched += 1,
                        _ => candidate.standing = Standing::Failed,
                    }
                }
            }
            match candidate.standing {
                Standing::Unsupported(_) => unwatched.unsupported += 1,
                Standing::Denied => unwatched.denied += 1,
                Standing::OverLimit => unwatched.over_limit += 1,
                Standing::Failed => unwatched.failed += 1,
                Standing::Open | Standing::Watched(_) | Standing::NotGo(_) => {}
            }
        }
        self.scans += 1;
        Ok(unwatched)
    }
}

/// Revises the standing, and returns the target if that is to watch it.
fn look_at(pid: Pid, standing: &mut Standing, has_room: bool) -> Result<Option<Target>> {
    let (image, process) = match Process::open(pid).and_then(|it| Ok((it.image()?, it))) {
        Ok(opened) => opened,
        Err(error @ ProcessError::ForeignProc(_)) => return Err(error.into()),
        Err(error) => {
            *standing = match error {
                ProcessError::Denied(_) => Standing::Denied,
                error => after_failure(pid, &error.into()),
            };
            return Ok(None);
        }
    };
    match standing {
        Standing::NotGo(known) | Standing::Unsupported(known) if *known == image => {
            return Ok(None);
        }
        Standing::OverLimit if !has_room => return Ok(None),
        _ => {}
    }
    *standing = match Target::open(process) {
        Ok(target) if has_room => {
            *standing = Standing::Watched(Arc::downgrade(target.process()));
            return Ok(Some(target));
        }
        Ok(_) => {
            log::warn!("pid {pid} is left out: --max-processes are watched already");
            Standing::OverLimit
        }
        Err(TargetError::NotGo { .. }) => Standing::NotGo(image),
        Err(refusal @ TargetError::Unsupported { .. }) => {
            log::warn!("{refusal}");
            Standing::Unsupported(image)
        }
        Err(TargetError::Process(ProcessError::Denied(_))) => Standing::Denied,
        Err(TargetError::File(error)) if !is_shortage(&error) => Standing::Denied,
        Err(TargetError::File(error)) => after_failure(pid, &error),
        Err(error) => after_failure(pid, &error.into()),
    };
    Ok(None)
}

/// Unless gmp-probe ran short of something, the process is starting or has just exited.
fn after_failure(pid: Pid, error: &anyhow::Error) -> Standing {
    if is_shortage(error) {
        log::warn!("pid {pid} is left out for now: {error:#}; raise gmp-probe's limits");
        return Standing::Failed;
    }
    log::debug!("{error:#}");
    Standing::Open
}

fn is_shortage(error: &anyhow::Error) -> bool {
    matches!(errno(error), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}
