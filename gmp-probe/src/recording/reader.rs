//! A recording to events. The file is untrusted: every length is bounded and every name sanitised.

use super::{
    chunk::{ChunkReader, SIGNATURE},
    schema::VERSION,
    symbols::SymbolReader,
    window::{Cutter, Window},
    wire::{Context, Decoded, Decoder, Malformed},
};
use crate::{
    diagnose::Criteria,
    event::{Event, What},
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
    #[error("it ends after {0}, before the window begins")]
    EndsBeforeWindow(Nanos),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn is_recording(mut file: impl Read) -> bool {
    let mut start = [0; SIGNATURE.len()];
    file.read_exact(&mut start).is_ok() && start == *SIGNATURE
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
    /// Where the criteria end in the first chunk.
    criteria_len: usize,
    started_at: Timestamp,
    unix_time: Nanos,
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
        let criteria_len = chunks.content().len() - input.bytes.len();
        let Ok((true, Event { at, what: What::Start(host) })) = input.get() else {
            return Err(ReadError::DamagedStart);
        };
        Ok(Self { chunks, criteria, criteria_len, started_at: at, unix_time: host.unix_time })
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
        let symbols = &mut SymbolReader::default();
        let mut content = &self.chunks.content()[self.criteria_len..];
        loop {
            let whole = cutter.elapsed();
            decode(content, symbols, &mut cutter).map_err(|Malformed| damaged_after(whole))?;
            if cutter.has_ended() {
                break;
            }
            if !self.chunks.advance().map_err(|error| blame(error, cutter.elapsed()))? {
                break;
            }
            content = self.chunks.content();
        }
        if !cutter.has_begun() {
            Err(ReadError::EndsBeforeWindow(cutter.elapsed()))
        } else if cutter.has_ended() {
            Ok(Replayed::Whole)
        } else {
            cutter.interrupt();
            Ok(Replayed::CutShort(cutter.elapsed()))
        }
    }
}

fn decode(
    bytes: &[u8],
    symbols: &mut SymbolReader,
    cutter: &mut Cutter<impl FnMut(&Event)>,
) -> Decoded<()> {
    let mut input = Decoder { bytes, context: Context::default(), symbols };
    if input.get()? {
        *input.symbols = SymbolReader::default();
    }
    while !cutter.has_ended() && !input.bytes.is_empty() {
        cutter.take(&input.get()?);
    }
    Ok(())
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
