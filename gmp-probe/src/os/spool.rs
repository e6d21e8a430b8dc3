//! Writes on a thread of its own, so that a slow reader holds up nobody else.

use std::{
    io::{self, Write},
    mem,
    sync::mpsc::{SyncSender, TrySendError, sync_channel},
    thread::{self, JoinHandle},
};

pub struct Spool<W> {
    queue: SyncSender<Vec<u8>>,
    writer: JoinHandle<io::Result<W>>,
}

impl<W: Write + Send + 'static> Spool<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        let (queue, chunks) = sync_channel::<Vec<u8>>(1);
        let writer = thread::Builder::new().name("output".into()).spawn(move || {
            chunks.iter().try_for_each(|chunk| out.write_all(&chunk).and_then(|()| out.flush()))?;
            Ok(out)
        })?;
        Ok(Self { queue, writer })
    }

    /// Takes the bytes, unless the writer is behind.
    pub fn offer(&self, bytes: &mut Vec<u8>) {
        if let Err(TrySendError::Full(refused)) = self.queue.try_send(mem::take(bytes)) {
            *bytes = refused;
        }
    }

    /// Takes the bytes, and waits for the writer if need be.
    pub fn send(&self, bytes: &mut Vec<u8>) {
        // A failure is for `finish` to tell.
        _ = self.queue.send(mem::take(bytes));
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Waits until all is written.
    pub fn finish(self) -> io::Result<W> {
        drop(self.queue);
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
