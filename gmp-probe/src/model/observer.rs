//! What the model tells those who draw, count or judge.

use super::{Chain, Episode, Interval, Pause, ProcSpan, Thread, ThreadState};
use gmp_probe_common::ids::PId;

#[expect(unused_variables, reason = "an observer takes only what it needs")]
pub trait Observer {
    /// A thread has left `state`. Its spans come in order, without gap or overlap, and
    /// [`Thread::stack`] is still that of this one.
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {}

    /// A P's spans come in order too, a few tenths of a second after they end. A long one comes in
    /// pieces.
    fn proc_span(&mut self, p: PId, during: Interval, span: &ProcSpan) {}

    /// A woken thread has reached a CPU.
    fn wake(&mut self, chain: &Chain) {}

    fn pause(&mut self, pause: &Pause) {}

    /// Comes a few tenths of a second after the episode's end, when all the evidence is in.
    fn episode(&mut self, episode: &Episode) {}
}

impl Observer for () {}

/// Tells both.
pub struct Both<'a, A, B>(pub &'a mut A, pub &'a mut B);

impl<A: Observer, B: Observer> Observer for Both<'_, A, B> {
    #[inline]
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        self.0.thread_span(thread, during, state);
        self.1.thread_span(thread, during, state);
    }

    fn proc_span(&mut self, p: PId, during: Interval, span: &ProcSpan) {
        self.0.proc_span(p, during, span);
        self.1.proc_span(p, during, span);
    }

    #[inline]
    fn wake(&mut self, chain: &Chain) {
        self.0.wake(chain);
        self.1.wake(chain);
    }

    fn pause(&mut self, pause: &Pause) {
        self.0.pause(pause);
        self.1.pause(pause);
    }

    fn episode(&mut self, episode: &Episode) {
        self.0.episode(episode);
        self.1.episode(episode);
    }
}
