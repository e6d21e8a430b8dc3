//! What the model tells those who draw, count or judge.

use super::{
    Chain, Interval, Model, Pause, ProcSpan, Stall, Thread, ThreadState, goroutines::Holdup,
};
use crate::event::Event;
use gmp_probe_common::{ids::PId, sums::Sums};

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

    /// Comes a few tenths of a second after the stall's end, when all the evidence is in.
    fn stall(&mut self, stall: &Stall) {}

    /// What held goroutines up in one sample of them, which may be nothing.
    fn holdups(&mut self, holdups: &[Holdup]) {}

    /// Short absences of a thread that make no spans and no wakes, since the kernel added them up.
    fn sums(&mut self, thread: &Thread, sums: &Sums) {}

    /// Each event, after all that the model had to tell of it.
    fn event(&mut self, event: &Event, model: &Model) {}
}

impl Observer for () {}

/// Implements every method by calling it on each of the optional observers listed.
macro_rules! forward {
    (|$this:ident| $($parts:expr),+) => {
        $crate::model::forward!(@methods $this [$($parts),+]
            thread_span(thread: &$crate::model::Thread, during: $crate::model::Interval, state: $crate::model::ThreadState)
            proc_span(p: gmp_probe_common::ids::PId, during: $crate::model::Interval, span: &$crate::model::ProcSpan)
            wake(chain: &$crate::model::Chain)
            pause(pause: &$crate::model::Pause)
            stall(stall: &$crate::model::Stall)
            holdups(holdups: &[$crate::model::goroutines::Holdup])
            sums(thread: &$crate::model::Thread, sums: &gmp_probe_common::sums::Sums)
            event(event: &$crate::event::Event, model: &$crate::model::Model)
        );
    };
    (@methods $this:ident $parts:tt $($method:ident($($name:ident: $type:ty),+))+) => {$(
        #[inline]
        fn $method(&mut self, $($name: $type),+) {
            let $this = self;
            $crate::model::forward!(@call $parts $method($($name),+));
        }
    )+};
    (@call [$($part:expr),+] $method:ident $arguments:tt) => {
        $(if let Some(observer) = $part {
            observer.$method $arguments;
        })+
    };
}
pub(crate) use forward;

impl<A: Observer, B: Observer> Observer for (A, B) {
    forward!(|pair| Some(&mut pair.0), Some(&mut pair.1));
}

impl<O: Observer> Observer for Option<O> {
    forward!(|option| option);
}

impl<O: Observer> Observer for &mut O {
    forward!(|borrowed| Some(&mut **borrowed));
}
