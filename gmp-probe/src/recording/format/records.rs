//! The content of chunks. The first opens with the criteria; each then says whether it starts with
//! empty symbol tables, and holds records: events, and the symbols that they refer to.

use super::{
    dialect::{Current, Dialect},
    schema::{self, VERSION},
    symbols::SymbolReader,
    v1::V1,
    wire::{Context, Decoded, Decoder, Encoder, Undecodable},
};
use crate::event::{Criteria, Event};
use std::{mem, ops::ControlFlow};

pub struct ContentWriter(Encoder);

impl ContentWriter {
    pub fn new(criteria: Criteria) -> Self {
        let mut out = Encoder::default();
        out.put(&criteria);
        out.put(&true);
        Self(out)
    }

    #[inline]
    pub fn push(&mut self, event: &Event) {
        schema::put_event(event, &mut self.0);
    }

    pub fn len(&self) -> usize {
        self.0.bytes.len()
    }

    /// The symbol tables must start afresh, which takes a new chunk.
    pub fn is_full(&self) -> bool {
        self.0.symbols.is_full()
    }

    pub fn close_chunk(&mut self) -> Vec<u8> {
        let (room, afresh) = (Vec::with_capacity(self.len()), self.is_full());
        let content = mem::replace(&mut self.0.bytes, room);
        self.0.context = Context::default();
        self.0.symbols.start_chunk(afresh);
        self.0.put(&afresh);
        content
    }
}

enum Version {
    One(V1),
    Current(Current),
}

pub struct ContentReader {
    version: Version,
    symbols: SymbolReader,
    /// As the first chunk gave them.
    pub criteria: Option<Criteria>,
    /// Events that only a newer gmp-probe understands.
    pub skipped: u64,
}

impl ContentReader {
    /// None if there is no such format version yet.
    pub fn of_version(version: u32) -> Option<Self> {
        let version = match version {
            1 => Version::One(V1::default()),
            VERSION => Version::Current(Current),
            _ => return None,
        };
        Some(Self { version, symbols: SymbolReader::default(), criteria: None, skipped: 0 })
    }

    /// Passes on a chunk's events until `sink` has had enough. None if the chunk is damaged.
    pub fn read(
        &mut self,
        content: &[u8],
        sink: impl FnMut(&Event) -> ControlFlow<()>,
    ) -> Option<()> {
        let Self { version, symbols, criteria, skipped } = self;
        *skipped += match version {
            Version::One(dialect) => read(dialect, Decoder::new(content, symbols), criteria, sink),
            Version::Current(dialect) => {
                read(dialect, Decoder::new(content, symbols), criteria, sink)
            }
        }
        .ok()?;
        Some(())
    }
}

/// Returns how many events were skipped.
fn read<D: Dialect>(
    dialect: &mut D,
    mut input: Decoder<D>,
    criteria: &mut Option<Criteria>,
    mut sink: impl FnMut(&Event) -> ControlFlow<()>,
) -> Decoded<u64> {
    if criteria.is_none() {
        *criteria = Some(input.get()?);
    }
    let afresh = input.get()?;
    input.symbols.start_chunk(afresh);
    let (mut skipped, mut wanted) = (0, true);
    while wanted && !input.bytes.is_empty() {
        match schema::get_record(&mut input) {
            Ok(Some(event)) => {
                dialect.migrate(event, &mut |event| wanted = wanted && sink(event).is_continue())
            }
            Ok(None) => {}
            Err(Undecodable::UnknownCode) if D::CAN_GROW => skipped += 1,
            Err(error) => return Err(error),
        }
    }
    Ok(skipped)
}
