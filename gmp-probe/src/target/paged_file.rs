//! Reads a file through a small cache of pages.
//!
//! Mapping it would be simpler, but whoever owns the file could truncate it and kill us by SIGBUS.

use super::go::Source;
use std::{
    fs::File,
    os::unix::fs::FileExt,
    sync::{Mutex, PoisonError},
};

/// A frame takes a few bytes from each of many places, and every byte that is copied is cold.
const PAGE_BYTES: usize = 1024;
/// Direct-mapped, so at most a megabyte for each file.
const CACHED_PAGES: usize = 1024;

#[derive(Clone)]
struct Page {
    number: u64,
    bytes: Vec<u8>,
}

pub struct PagedFile {
    file: File,
    pages: Mutex<Vec<Option<Page>>>,
}

impl PagedFile {
    pub fn new(file: File) -> Self {
        Self { file, pages: Mutex::new(vec![None; CACHED_PAGES]) }
    }

    fn load(&self, number: u64) -> Page {
        let mut bytes = vec![0; PAGE_BYTES];
        let len = self.file.read_at(&mut bytes, number * PAGE_BYTES as u64).unwrap_or(0);
        bytes.truncate(len);
        Page { number, bytes }
    }
}

impl Source for PagedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        if buffer.len() > PAGE_BYTES {
            return self.file.read_at(buffer, offset).unwrap_or(0);
        }
        let mut pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        let mut filled = 0;
        while filled < buffer.len() {
            let at = offset.saturating_add(filled as u64);
            let number = at / PAGE_BYTES as u64;
            let slot = &mut pages[number as usize % CACHED_PAGES];
            slot.take_if(|page| page.number != number);
            let page = slot.get_or_insert_with(|| self.load(number));
            match page.bytes.read_at(at % PAGE_BYTES as u64, &mut buffer[filled..]) {
                0 => break,
                len => filled += len,
            }
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_cross_pages_and_stop_where_the_file_now_ends() {
        let contents: Vec<u8> =
            (0..(CACHED_PAGES + 2) * PAGE_BYTES).map(|at| (at % 251) as u8).collect();
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&contents, 0).unwrap();
        let paged = PagedFile::new(file.try_clone().unwrap());
        let mut buffer = [0; 100];
        for offset in [0, PAGE_BYTES - 50, CACHED_PAGES * PAGE_BYTES, 7] {
            assert_eq!(paged.read_at(offset as u64, &mut buffer), 100);
            assert_eq!(buffer, contents[offset..][..100]);
        }
        file.set_len(5 * PAGE_BYTES as u64 + 10).unwrap();
        assert_eq!(paged.read_at(5 * PAGE_BYTES as u64, &mut buffer), 10);
        assert_eq!(paged.read_at(u64::MAX, &mut buffer), 0);
    }
}
