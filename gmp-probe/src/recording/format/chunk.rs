//! The file's frame: a signature, a version, and then compressed, checksummed chunks.

use super::schema::VERSION;
use crate::recording::ReadError;
use std::io::{self, Read, Write};
use zstd::bulk::{Compressor, Decompressor};

/// As in PNG, the odd bytes show up a transfer as text.
pub const SIGNATURE: &[u8; 12] = b"\x89gmp-probe\r\n";
/// Before or after compression.
const MAX_CHUNK_BYTES: usize = 8 << 20;
/// This is paid from the collector's budget; higher levels cost twice as much and gain little.
const ZSTD_LEVEL: i32 = 3;

pub struct ChunkWriter<W> {
    out: W,
    compressor: Compressor<'static>,
    /// The signature and version go with the first chunk.
    pending: Vec<u8>,
}

impl<W: Write> ChunkWriter<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut compressor = Compressor::new(ZSTD_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self { out, compressor, pending: [&SIGNATURE[..], &VERSION.to_le_bytes()].concat() })
    }

    pub fn into_inner(self) -> W {
        self.out
    }

    pub fn get_ref(&self) -> &W {
        &self.out
    }

    pub fn write(&mut self, content: &[u8]) -> io::Result<()> {
        let packed = self.compressor.compress(content)?;
        let (mut bytes, len) = (std::mem::take(&mut self.pending), packed.len() as u32);
        // The complement tells a damaged length from a file that ends early.
        bytes.extend([len, !len].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(packed);
        self.out.write_all(&bytes)
    }
}

pub struct ChunkReader<R> {
    input: R,
    decompressor: Decompressor<'static>,
    packed: Vec<u8>,
    content: Vec<u8>,
}

impl<R: Read> ChunkReader<R> {
    /// Returns the format version too.
    pub fn open(input: R) -> Result<(Self, u32), ReadError> {
        let (packed, content) = (Vec::new(), Vec::with_capacity(MAX_CHUNK_BYTES));
        let mut reader = Self { input, decompressor: Decompressor::new()?, packed, content };
        let start = reader.read_up_to(SIGNATURE.len() + 4)?;
        match start.strip_prefix(SIGNATURE).map(<[u8; 4]>::try_from) {
            Some(Ok(version)) => match u32::from_le_bytes(version) {
                0 => Err(ReadError::DamagedStart),
                version => Ok((reader, version)),
            },
            _ if start.iter().zip(SIGNATURE).all(|(a, b)| a == b) => Err(ReadError::Empty),
            _ => Err(ReadError::Foreign),
        }
    }

    fn read_up_to(&mut self, len: usize) -> io::Result<&[u8]> {
        self.packed.clear();
        self.input.by_ref().take(len as u64).read_to_end(&mut self.packed)?;
        Ok(&self.packed)
    }

    pub fn content(&self) -> &[u8] {
        &self.content
    }

    /// Moves to the next chunk, and returns whether there is a whole one. Damage is `InvalidData`.
    pub fn advance(&mut self) -> io::Result<bool> {
        let &[a, b, c, d, e, f, g, h] = self.read_up_to(8)? else { return Ok(false) };
        let (len, complement) =
            (u32::from_le_bytes([a, b, c, d]), u32::from_le_bytes([e, f, g, h]));
        if complement != !len || len as usize > MAX_CHUNK_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if self.read_up_to(len as usize)?.len() < len as usize {
            return Ok(false);
        }
        self.content.clear();
        let unpacked = self.decompressor.decompress_to_buffer(&self.packed, &mut self.content);
        unpacked.and(Ok(true)).or(Err(io::ErrorKind::InvalidData.into()))
    }
}
