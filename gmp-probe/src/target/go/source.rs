//! Where the reader's bytes come from.

/// Random access to a file, which may be hostile and may shrink at any moment.
pub trait Source: Send + Sync {
    /// Copies the bytes at `offset` and returns how many there were. Fewer than `buffer` holds
    /// means that the file ends there, or that it cannot be read.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize;
}

impl Source for Vec<u8> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let rest = usize::try_from(offset).ok().and_then(|at| self.get(at..)).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        len
    }
}
