//! A recording to events. The file is untrusted: every length is bounded and every name sanitised.

use super::{
    format::{ChunkReader, ContentReader, SIGNATURE, VERSION},
    window::{Cutter, Window},
};
use crate::event::{Criteria, Event, What};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::{
    io::{self, Read},
    ops::ControlFlow,
};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a gmp-probe recording; `gmp-probe --record FILE` makes one")]
    Foreign,
    #[error("it has format version {0}, and this gmp-probe reads up to {VERSION}; upgrade it")]
    Newer(u32),
    #[error("it is empty, or cut short before its first event")]
    Empty,
    #[error("it is damaged at its start; copy it again")]
    DamagedStart,
    #[error("it is damaged; copy it again, or read the whole part with --to {0}ms")]
    DamagedAfterMillis(u64),
    #[error("it ends after {0}, before the window begins")]
    EndsBeforeWindow(Nanos),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn is_recording(mut file: impl Read) -> bool {
    let mut start = [0; SIGNATURE.len()];
    file.read_exact(&mut start).is_ok() && start == *SIGNATURE
}

/// What a replay could not pass on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replayed {
    /// The file ends, this long after its start, before the capture did.
    pub cut_short: Option<Nanos>,
    /// Events that only a newer gmp-probe understands.
    pub skipped: u64,
}

impl Replayed {
    pub const WHOLE: Self = Self { cut_short: None, skipped: 0 };
}

pub struct Reader<R> {
    chunks: ChunkReader<R>,
    content: ContentReader,
    criteria: Criteria,
    started_at: Timestamp,
    unix_time: Nanos,
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<Self, ReadError> {
        let (mut chunks, version) = ChunkReader::open(input)?;
        let reader = || ContentReader::of_version(version).ok_or(ReadError::Newer(version));
        let (mut preview, content, mut first) = (reader()?, reader()?, None);
        if !chunks.advance().map_err(|error| blame(error, Nanos::ZERO))? {
            return Err(ReadError::Empty);
        }
        preview.read(chunks.content(), |event| {
            first = Some(event.clone());
            ControlFlow::Break(())
        });
        let (Some(criteria), Some(Event { at, what: What::Start(host) })) =
            (preview.criteria, first)
        else {
            return Err(ReadError::DamagedStart);
        };
        Ok(Self { chunks, content, criteria, started_at: at, unix_time: host.unix_time })
    }

    /// What the live run judged by.
    pub fn criteria(&self) -> Criteria {
        self.criteria
    }

    /// The wall clock at the start, since the Unix epoch.
    pub fn unix_time(&self) -> Nanos {
        self.unix_time
    }

    /// Passes on a whole capture, from a `Start` to an `End`, wherever the window or the file ends.
    pub fn replay(
        mut self,
        window: Window,
        sink: impl FnMut(&Event),
    ) -> Result<Replayed, ReadError> {
        let mut cutter = Cutter::new(window, self.started_at, sink);
        loop {
            let whole = cutter.elapsed();
            let take = |event: &Event| {
                cutter.take(event);
                if cutter.has_ended() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            self.content.read(self.chunks.content(), take).ok_or(damaged_after(whole))?;
            if cutter.has_ended()
                || !self.chunks.advance().map_err(|error| blame(error, cutter.elapsed()))?
            {
                break;
            }
        }
        if !cutter.has_begun() {
            return Err(ReadError::EndsBeforeWindow(cutter.elapsed()));
        }
        let cut_short = (!cutter.has_ended()).then(|| {
            cutter.interrupt();
            cutter.elapsed()
        });
        Ok(Replayed { cut_short, skipped: self.content.skipped })
    }
}

fn blame(error: io::Error, whole: Nanos) -> ReadError {
    if error.kind() == io::ErrorKind::InvalidData { damaged_after(whole) } else { error.into() }
}

fn damaged_after(whole: Nanos) -> ReadError {
    match whole.as_millis_f64() as u64 {
        0 => ReadError::DamagedStart,
        millis => ReadError::DamagedAfterMillis(millis),
    }
}
