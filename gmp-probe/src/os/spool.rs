//! Writes on a thread of its own, so that a slow reader holds up nobody else.

use std::{
    io::{self, Write},
    mem,
    sync::mpsc::{SyncSender, TrySendError, sync_channel},
    thread::{self, JoinHandle},
};

pub struct Spool<W> {
    queue: SyncSender<Vec<u8>>,
    /// Until there is something to write. A run that fails before then drops it here and now, and
    /// so cleans up before the process ends.
    unused: Option<(W, SyncSender<W>)>,
    writer: JoinHandle<io::Result<W>>,
}

impl<W: Write + Send + 'static> Spool<W> {
    pub fn start(out: W) -> io::Result<Self> {
        let ((queue, chunks), (hand_over, handed)) =
            (sync_channel::<Vec<u8>>(1), sync_channel::<W>(1));
        let writer = thread::Builder::new().name("output".into()).spawn(move || {
            let mut out = handed.recv().map_err(io::Error::other)?;
            chunks.iter().try_for_each(|chunk| out.write_all(&chunk).and_then(|()| out.flush()))?;
            Ok(out)
        })?;
        Ok(Self { queue, unused: Some((out, hand_over)), writer })
    }

    fn queue(&mut self) -> &SyncSender<Vec<u8>> {
        if let Some((out, hand_over)) = self.unused.take() {
            _ = hand_over.send(out);
        }
        &self.queue
    }

    /// Takes the bytes, unless the writer is behind.
    pub fn offer(&mut self, bytes: &mut Vec<u8>) {
        if let Err(TrySendError::Full(refused)) = self.queue().try_send(mem::take(bytes)) {
            *bytes = refused;
        }
    }

    /// Takes the bytes, and waits for the writer if need be.
    pub fn send(&mut self, bytes: &mut Vec<u8>) {
        // A failure is for `finish` to tell.
        _ = self.queue().send(mem::take(bytes));
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Waits until all is written.
    pub fn finish(self) -> io::Result<W> {
        if let Some((out, _)) = self.unused {
            return Ok(out);
        }
        drop(self.queue);
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
