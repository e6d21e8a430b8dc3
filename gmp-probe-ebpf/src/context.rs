//! Everything that a program needs to report on one thread, and the way out to the collector.

use crate::{
    kernel::{atomic, task::Task},
    maps,
    maps::{CONFIGS, PROCESSES, RECORDS, SCRATCH, STATES, THREADS},
    meter::Hit,
    scratch::Scratch,
};
use aya_ebpf::{
    bindings::{BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::generated::bpf_ringbuf_output,
};
use aya_log_ebpf::warn;
use gmp_probe_common::{
    ids::{PId, Tid},
    kinds::RecordKind,
    layout::GoLayout,
    maps::{BACKLOG_BYTES, Slot, TargetConfig, TargetState, ThreadTrace},
    records::{Header, Lost, Record},
    time::{Nanos, Timestamp},
};

pub struct Context {
    pub now: Timestamp,
    pub task: Task,
    pub thread: &'static mut ThreadTrace,
    pub config: &'static TargetConfig,
    pub state: &'static mut TargetState,
    pub scratch: &'static mut Scratch,
}

impl Context {
    /// None if the task turns out to be a bystander.
    #[inline(always)]
    pub fn of(hit: &Hit, task: Task) -> Option<Self> {
        let key = task.kernel_tid();
        // One without an id is being adopted by the program that this one has interrupted.
        let thread = match maps::value(THREADS.get_ptr_mut(&key)) {
            Some(known) if known.tid != Tid::NONE => known,
            _ if adopt(task, hit.now) => maps::value(THREADS.get_ptr_mut(&key))?,
            _ => return None,
        };
        let context = Self::with(hit, task, thread)?;
        let (epoch, thread) = (context.config.sampling.epoch as u32, &mut *context.thread);
        if thread.epoch != epoch {
            // It has slept and woken unseen.
            (thread.epoch, thread.off_cpu, thread.glimpsed_at) = (epoch, false, Timestamp::NEVER);
            thread.voluntary_switches = ThreadTrace::SWITCHES_UNKNOWN;
            (thread.absence.runnable_at, thread.absence.p) = (Timestamp::NEVER, PId::NONE);
        }
        Some(context)
    }

    /// As [`Self::of`], for the hooks on switches and wakes. They come and go one by one, so they
    /// count only while all are there.
    #[inline(always)]
    pub fn while_hooked(hit: &Hit, task: Task) -> Option<Self> {
        Self::of(hit, task).filter(|context| !context.is_glimpsing())
    }

    /// No hook follows the switches.
    #[inline(always)]
    pub fn is_glimpsing(&self) -> bool {
        self.config.sampling.epoch & 1 != 0
    }

    #[inline(always)]
    pub fn with(hit: &Hit, task: Task, thread: &'static mut ThreadTrace) -> Option<Self> {
        let slot = u32::from(thread.slot.0);
        Some(Self {
            now: hit.now,
            task,
            thread,
            config: CONFIGS.get(slot)?,
            state: maps::value(STATES.get_ptr_mut(slot))?,
            scratch: maps::value(SCRATCH.get_ptr_mut(hit.hook as u32))?,
        })
    }

    #[inline(always)]
    pub fn layout(&self) -> &'static GoLayout {
        &self.config.layout
    }

    /// False from an exec until the collector has read the new program.
    #[inline(always)]
    pub fn layout_holds(&self) -> bool {
        self.config.generation == self.state.execs.wrapping_add(1)
    }

    #[inline(always)]
    pub fn is_summing(&self) -> bool {
        self.config.sampling.sum_below != Nanos::ZERO
    }

    #[inline(always)]
    pub fn header(&self, kind: RecordKind) -> Header {
        Header { at: self.now, tid: self.thread.tid, slot: self.thread.slot, kind, urgent: false }
    }

    #[inline(always)]
    pub fn emit<Body>(&mut self, kind: RecordKind, body: Body) {
        let record = Record { header: self.header(kind), body };
        send(self.state, (&raw const record).cast(), size_of::<Record<Body>>());
    }
}

/// Defines `$name(context)` or `$name(context, address)`, which runs `$body` for the current thread in a global BPF
/// function. The verifier checks such a function once. It checks any other again for each path that
/// leads to it, which for these would take seconds.
macro_rules! routine {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident)?) = $body:ident) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name(context: &mut Context $(, $argument: Address)?) {
            use $crate::{kernel::task::Task, scratch::Scratch};
            use gmp_probe_common::maps::{TargetConfig, TargetState, ThreadTrace};

            #[unsafe(export_name = stringify!($body))]
            #[inline(never)]
            extern "C" fn $name(
                thread: *mut ThreadTrace,
                config: *const TargetConfig,
                state: *mut TargetState,
                scratch: *mut Scratch,
                $($argument: u64,)?
            ) -> i32 {
                // SAFETY: these are the caller's references. The verifier takes them for nullable.
                let parts = unsafe { (thread.as_mut(), config.as_ref(), state.as_mut(), scratch.as_mut()) };
                if let (Some(thread), Some(config), Some(state), Some(scratch)) = parts {
                    let (now, task) = (scratch.now, Task::current());
                    $body(&mut Context { now, task, thread, config, state, scratch } $(, Address($argument))?);
                }
                0
            }

            context.scratch.now = context.now;
            $name(context.thread, context.config, context.state, context.scratch $(, $argument.0)?);
        }
    };
}
pub(crate) use routine;

/// Sends the `bytes` that start with `header`, or counts them as lost.
#[inline(never)]
pub fn send(state: &mut TargetState, header: *const Header, bytes: usize) {
    // SAFETY: every caller passes a whole record.
    let own = unsafe { *header };
    if state.lost != state.lost_reported {
        let body = Lost { since: state.lost_since, total: state.lost };
        let marker = Record { header: Header { kind: RecordKind::Lost, ..own }, body };
        if !output((&raw const marker).cast(), size_of_val(&marker), BPF_RB_FORCE_WAKEUP) {
            return count_loss(state, own.at);
        }
        state.lost_reported = body.total;
    }
    // The collector drains on a timer. Waking it costs microseconds, so only a backlog does.
    let urgent =
        RECORDS.query(BPF_RB_AVAIL_DATA.into()) / 1024 == BACKLOG_BYTES / 1024 || own.urgent;
    if !output(header, bytes, if urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }) {
        count_loss(state, own.at);
    }
}

/// Wakes the collector.
#[inline(always)]
pub fn raise_alarm(at: Timestamp) {
    let header =
        Header { at, tid: Tid::NONE, slot: Slot(u16::MAX), kind: RecordKind::Alarm, urgent: true };
    output(&raw const header, size_of::<Header>(), BPF_RB_FORCE_WAKEUP);
}

#[inline(always)]
fn output(header: *const Header, bytes: usize, flags: u32) -> bool {
    let ring = (&raw const RECORDS).cast_mut().cast();
    // SAFETY: the verifier checks that `bytes` can be read at `header`.
    unsafe { bpf_ringbuf_output(ring, header.cast_mut().cast(), bytes as u64, flags.into()) == 0 }
}

#[inline(always)]
fn count_loss(state: &mut TargetState, now: Timestamp) {
    if state.lost == state.lost_reported {
        state.lost_since = now;
    }
    atomic::increment(&mut state.lost);
}

// SAFETY: zero is a valid value of every field.
static BLANK: ThreadTrace = unsafe { core::mem::zeroed() };

/// Starts keeping state for a thread of a watched process; returns whether there is any now.
#[inline(never)]
fn adopt(task: Task, now: Timestamp) -> bool {
    if task.is_exiting() {
        return false;
    }
    let Some(&mut slot) = maps::value(PROCESSES.get_ptr_mut(&task.process().0)) else {
        return false;
    };
    let key = task.kernel_tid();
    // This fails if another CPU got there first, which the look-up makes good.
    let _ = THREADS.insert(&key, &BLANK, BPF_NOEXIST.into());
    let Some(thread) = maps::value(THREADS.get_ptr_mut(&key)) else {
        warn!(&(), "no room for the state of thread {}", key);
        if let Some(state) = maps::value(STATES.get_ptr_mut(slot.0.into())) {
            count_loss(state, now);
        }
        return false;
    };
    thread.slot = slot;
    thread.inner_tid = task.thread().innermost();
    thread.absence.kernel_tid = key;
    thread.absence.p = PId::NONE;
    thread.voluntary_switches = ThreadTrace::SWITCHES_UNKNOWN;
    thread.tid = task.thread().tid();
    true
}
