//! Events to a recording.

use super::format::{ChunkWriter, ContentWriter};
use crate::{
    event::{Criteria, Event, What},
    os::NewFile,
};
use anyhow::{Context as _, Result, ensure};
use gmp_probe_common::time::{Nanos, Timestamp};
use std::{
    io,
    io::Write,
    path::PathBuf,
    sync::mpsc::{SyncSender, sync_channel},
    thread,
    thread::JoinHandle,
};

/// The collector sends an event at each drain, so a chunk is on its way within a second.
const CHUNK_TIME: Nanos = Nanos::from_millis(900);
const CHUNK_BYTES: usize = 256 << 10;
/// How far the disk may fall behind: 32 MB, or two minutes.
const MAX_QUEUED_CHUNKS: usize = 128;

/// Decides where chunks end.
struct Chunker {
    content: ContentWriter,
    /// The time of the open chunk's first event.
    opened_at: Option<Timestamp>,
}

impl Chunker {
    fn new(criteria: Criteria) -> Self {
        Self { content: ContentWriter::new(criteria), opened_at: None }
    }

    #[inline]
    fn push(&mut self, event: &Event) -> Option<Vec<u8>> {
        self.content.push(event);
        let due = event.at - *self.opened_at.get_or_insert(event.at) >= CHUNK_TIME
            || self.content.len() >= CHUNK_BYTES
            || self.content.is_full()
            || matches!(event.what, What::End(_));
        self.opened_at.take_if(|_| due).map(|_| self.content.close_chunk())
    }
}

/// Takes a capture's events from `Start` to `End`, and waits for `W` whenever a chunk is full.
pub struct Writer<W> {
    chunker: Chunker,
    out: ChunkWriter<W>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, criteria: Criteria) -> io::Result<Self> {
        Ok(Self { chunker: Chunker::new(criteria), out: ChunkWriter::new(out)? })
    }

    #[inline]
    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        self.chunker.push(event).map_or(Ok(()), |content| self.out.write(&content))
    }

    pub fn into_inner(self) -> W {
        self.out.into_inner()
    }

    pub fn get_ref(&self) -> &W {
        self.out.get_ref()
    }
}

/// Writes a whole recording.
pub fn write(
    out: impl Write,
    criteria: Criteria,
    events: impl IntoIterator<Item = Event>,
) -> io::Result<()> {
    let mut writer = Writer::new(out, criteria)?;
    events.into_iter().try_for_each(|event| writer.push(&event))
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
