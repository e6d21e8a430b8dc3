//! A recording to events. The file is untrusted: every length is bounded and every name sanitised.

use super::{
    Baseline,
    chunk::{ChunkReader, SIGNATURE},
    schema::VERSION,
    symbols::SymbolReader,
    wire::{Context, Decoded, Decoder, Malformed},
};
use crate::{
    diagnose::Criteria,
    event::{Ending, Event, What},
};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::io::{self, Read};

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
    #[error("it is only {0} long, and --from counts from its start")]
    EndsBeforeWindow(Nanos),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn is_recording(mut file: impl Read) -> bool {
    let mut start = [0; SIGNATURE.len()];
    file.read_exact(&mut start).is_ok() && start == *SIGNATURE
}

/// A part of a recording, counted from its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub from: Nanos,
    pub to: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replayed {
    Whole,
    /// The file ends, this long after its start, before the capture did.
    CutShort(Nanos),
}

pub struct Reader<R> {
    chunks: ChunkReader<R>,
    criteria: Criteria,
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<Self, ReadError> {
        let mut chunks = ChunkReader::open(input)?;
        if !chunks.advance().map_err(|error| blame(error, Nanos::ZERO))? {
            return Err(ReadError::Empty);
        }
        let symbols = &mut SymbolReader::default();
        let mut input = Decoder { bytes: chunks.content(), context: Context::default(), symbols };
        let criteria = input.get().or(Err(ReadError::DamagedStart))?;
        Ok(Self { chunks, criteria })
    }

    /// What the live run judged by.
    pub fn criteria(&self) -> Criteria {
        self.criteria
    }

    /// Passes on a whole capture, from a `Start` to an `End`, wherever the window or the file ends.
    pub fn replay(
        mut self,
        window: Window,
        sink: impl FnMut(&Event),
    ) -> Result<Replayed, ReadError> {
        let baseline = (window.from > Nanos::ZERO).then(Baseline::default);
        let (now, symbols) = (Timestamp::NEVER, &mut SymbolReader::default());
        let mut cutter = Cutter { window, started_at: None, now, baseline, ended: false, sink };
        while !cutter.ended && self.chunks.advance().map_err(|it| blame(it, cutter.elapsed()))? {
            let decoded = cutter.take_chunk(self.chunks.content(), symbols);
            decoded.map_err(|Malformed| damaged_after(cutter.elapsed()))?;
        }
        cutter.finish()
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

/// Cuts a stream of events to a window.
struct Cutter<F> {
    window: Window,
    started_at: Option<Timestamp>,
    now: Timestamp,
    /// Until the window opens.
    baseline: Option<Baseline>,
    ended: bool,
    sink: F,
}

impl<F: FnMut(&Event)> Cutter<F> {
    fn elapsed(&self) -> Nanos {
        self.now - self.started_at.unwrap_or(self.now)
    }

    fn take_chunk(&mut self, bytes: &[u8], symbols: &mut SymbolReader) -> Decoded<()> {
        let mut input = Decoder { bytes, context: Context::default(), symbols };
        if input.get()? {
            *input.symbols = SymbolReader::default();
        }
        while !self.ended && !input.bytes.is_empty() {
            self.take(&input.get()?)?;
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, event: &Event) -> Decoded<()> {
        let started_at = match (self.started_at, &event.what) {
            (Some(at), _) => at,
            (None, What::Start(_)) => *self.started_at.insert(event.at),
            (None, _) => return Err(Malformed),
        };
        self.now = self.now.max(event.at);
        self.ended = matches!(event.what, What::End(_));
        let (from, elapsed) = (self.window.from, self.now - started_at);
        if let Some(baseline) = self.baseline.take_if(|_| elapsed >= from) {
            baseline.events(started_at + from).for_each(|event| (self.sink)(&event));
        }
        match (&mut self.baseline, self.window.to) {
            (Some(baseline), _) => baseline.fold(event),
            (None, Some(to)) if elapsed >= to => self.end(started_at + to, Ending::TimeUp),
            (None, _) => (self.sink)(event),
        }
        Ok(())
    }

    fn end(&mut self, at: Timestamp, ending: Ending) {
        (self.sink)(&Event { at, what: What::End(ending) });
        self.ended = true;
    }

    fn finish(mut self) -> Result<Replayed, ReadError> {
        if self.started_at.is_none() {
            Err(ReadError::Empty)
        } else if self.baseline.is_some() {
            Err(ReadError::EndsBeforeWindow(self.elapsed()))
        } else if self.ended {
            Ok(Replayed::Whole)
        } else {
            self.end(self.now, Ending::Interrupted);
            Ok(Replayed::CutShort(self.elapsed()))
        }
    }
}
