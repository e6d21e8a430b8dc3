//! Events to a recording.

use super::{
    NewFile,
    chunk::ChunkWriter,
    wire::{Context, Encoder},
};
use crate::{
    diagnose::Criteria,
    event::{Event, What},
};
use anyhow::{Context as _, Result, ensure};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::{
    io::{self, Write},
    mem,
    path::PathBuf,
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, JoinHandle},
};

/// The collector sends an event at each drain, so a chunk is on its way within a second.
const CHUNK_TIME: Nanos = Nanos::from_millis(900);
const CHUNK_BYTES: usize = 256 << 10;
/// How far the disk may fall behind: 32 MB, or two minutes.
const MAX_QUEUED_CHUNKS: usize = 128;

/// Makes the content of chunks. The first opens with the criteria; each then says whether it starts
/// with empty symbol tables, and holds events.
struct Chunker {
    encoder: Encoder,
    /// The time of the open chunk's first event.
    opened_at: Option<Timestamp>,
}

impl Chunker {
    fn new(criteria: Criteria) -> Self {
        let mut encoder = Encoder::default();
        encoder.put(&criteria);
        encoder.put(&true);
        Self { encoder, opened_at: None }
    }

    #[inline]
    fn push(&mut self, event: &Event) -> Option<Vec<u8>> {
        self.encoder.put(event);
        let due = event.at - *self.opened_at.get_or_insert(event.at) >= CHUNK_TIME
            || self.encoder.bytes.len() >= CHUNK_BYTES
            || self.encoder.symbols.is_full()
            || matches!(event.what, What::End(_));
        due.then(|| self.close())
    }

    fn close(&mut self) -> Vec<u8> {
        let room = Vec::with_capacity(self.encoder.bytes.len());
        let content = mem::replace(&mut self.encoder.bytes, room);
        (self.encoder.context, self.opened_at) = (Context::default(), None);
        let afresh = self.encoder.symbols.is_full();
        if afresh {
            self.encoder = Encoder::default();
        }
        self.encoder.put(&afresh);
        content
    }
}

/// Writes a whole recording, from `Start` to `End`, and waits for the disk.
pub fn write(
    out: impl Write,
    criteria: Criteria,
    events: impl IntoIterator<Item = Event>,
) -> io::Result<()> {
    let (mut chunker, mut out) = (Chunker::new(criteria), ChunkWriter::new(out)?);
    events.into_iter().filter_map(|event| chunker.push(&event)).try_for_each(|it| out.write(&it))
}

/// Records a live capture. Another thread compresses and writes, so the disk never holds it up.
pub struct Recorder {
    path: PathBuf,
    chunker: Chunker,
    /// None once the disk has failed or fallen too far behind.
    queue: Option<SyncSender<Vec<u8>>>,
    /// None once it has been waited for.
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl Recorder {
    pub fn start(file: NewFile, criteria: Criteria) -> Result<Self> {
        let (queue, chunks) = sync_channel::<Vec<u8>>(MAX_QUEUED_CHUNKS);
        let path = file.path().to_owned();
        let writer = thread::Builder::new().name("recorder".into()).spawn(move || {
            let mut out = ChunkWriter::new(file.file())?;
            chunks.iter().try_for_each(|content| out.write(&content))
        })?;
        Ok(Self { path, chunker: Chunker::new(criteria), queue: Some(queue), writer: Some(writer) })
    }

    #[inline]
    pub fn push(&mut self, event: &Event) {
        if let Some(queue) = &self.queue
            && let Some(content) = self.chunker.push(event)
            && queue.try_send(content).is_err()
        {
            log::warn!("recording to {} has stopped; the capture goes on", self.path.display());
            self.queue = None;
        }
    }

    /// Waits for the disk, and says whether everything reached it.
    pub fn finish(mut self) -> Result<()> {
        let kept_up = self.queue.is_some();
        let path = self.path.display().to_string();
        self.wait().with_context(|| format!("the recording {path} is cut short"))?;
        ensure!(
            kept_up,
            "the recording {path} is cut short: its disk is too slow; use a local one"
        );
        Ok(())
    }

    fn wait(&mut self) -> io::Result<()> {
        self.queue = None;
        let Some(writer) = self.writer.take() else { return Ok(()) };
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // Only a run that has already failed for another reason gets here with a writer.
        let _ = self.wait();
    }
}
