//! A look at the scheduler: its shared counters, one P of interest, and a few others in turn.

use super::{poller, runtime, runtime::G_RUNNABLE, stack, timers};
use crate::{
    context::{Context, routine, send},
    kernel::memory::user,
    maps,
    scratch::SampleRecord,
};
use gmp_probe_common::{
    ids::{Address, PId, Turn},
    kinds::{Occasion, PStatus, RecordKind},
    layout::{GoLayout, Offset, P_HEAD_BYTES, RUN_QUEUE_SLOTS},
    records::{MAX_PROCS_PER_SAMPLE, ProcRecord},
    rules,
    time::Nanos,
};

/// While a P is idle, work seldom waits, so fewer Ps are read.
const PROCS_WHILE_IDLE: usize = 3;
/// How many goroutines are no work.
const BACKGROUND_GOROUTINES: u32 = 2;

/// A queue of this length is a backlog.
const BACKLOG: u32 = 16;
const BACKLOG_STACK_GAP: Nanos = Nanos::from_millis(100);
/// A timer that is this late is no longer just passing.
const OVERDUE: Nanos = Nanos::from_millis(2);

/// Sends a sample that starts with the P at `focus`, unless that is null.
#[inline(always)]
pub fn take(context: &mut Context, focus: Address, occasion: Occasion) {
    context.scratch.sample.sched.occasion = occasion;
    // In turn, not nested: older kernels round each frame up to 32 bytes, and allow 512 in all.
    sample(context, focus);
    describe(context, focus);
}

routine!(fn sample(focus) = read_and_send);
routine!(fn describe(focus) = describe_waiters);
routine!(fn add_proc(p) = read_proc);

#[inline(always)]
fn read_and_send(context: &mut Context, focus: Address) {
    if !read_sched(context) {
        return;
    }
    let [all, gomaxprocs] = user::<[u64; 2]>(context.layout().allp);
    context.scratch.sample.sched.gomaxprocs = gomaxprocs as u16;
    context.scratch.count.set(0);
    context.scratch.timer_reads.set(timers::READS_PER_SAMPLE);
    for index in 0..MAX_PROCS_PER_SAMPLE {
        let p = if index == 0 {
            focus
        } else if index as u64 > gomaxprocs || (index >= PROCS_WHILE_IDLE && !crowded(context)) {
            break;
        } else {
            context.state.next_proc = context.state.next_proc.wrapping_add(1);
            let next = u64::from(context.state.next_proc).checked_rem(gomaxprocs).unwrap_or(0);
            user(Address(all).plus(next * 8))
        };
        if !p.is_null() && (index == 0 || p != focus) {
            add_proc(context, p);
            timers::search_buried(context, p);
        }
    }
    poller::find_unpolled(context);
    context.scratch.sample.header = context.header(RecordKind::Sample);
    let procs = context.scratch.count.get().min(MAX_PROCS_PER_SAMPLE);
    let bytes = core::mem::offset_of!(SampleRecord, procs) + procs * size_of::<ProcRecord>();
    send(context.state, &raw const context.scratch.sample.header, bytes);
    (context.state.sampled_at, context.state.crowded) = (context.now, crowded(context).into());
}

/// Whether new work would find no P.
#[inline(always)]
pub fn crowded(context: &Context) -> bool {
    let sched = &context.scratch.sample.sched;
    rules::is_crowded(sched.idle_procs.into(), sched.world_stopping)
}

#[inline(always)]
fn read_sched(context: &mut Context) -> bool {
    let layout = context.layout();
    let (at, block) = (&layout.sched, &mut context.scratch.block);
    if !block.fill(at.address, context.config.sched_bytes) {
        return false;
    }
    let sched = &mut context.scratch.sample.sched;
    sched.global_len = block.get(at.runq_len);
    sched.idle_procs = block.get::<u32>(at.npidle) as u16;
    sched.spinning = block.get::<u32>(at.nmspinning) as u16;
    sched.world_stopping = block.flag(at.gcwaiting);
    sched.polling = block.get::<u64>(at.lastpoll) == 0;
    sched.sysmon_asleep = block.flag(at.sysmonwait);
    sched.global_head = runtime::turn_of_work(layout, block.get(at.runq_head));
    if !still_waits(layout, context.state.followed) {
        context.state.followed = runtime::turn_of_work(layout, block.get(at.runq_tail));
    }
    sched.followed = context.state.followed;
    true
}

#[inline(always)]
fn still_waits(layout: &GoLayout, turn: Turn) -> bool {
    turn != Turn::NONE
        && runtime::turn(layout, turn.goroutine()) == turn
        && runtime::status(layout, turn.goroutine()) == G_RUNNABLE
}

#[inline(always)]
fn read_proc(context: &mut Context, p: Address) {
    let (layout, crowded) = (context.layout(), crowded(context));
    let scratch = &mut *context.scratch;
    let count = scratch.count.get();
    let Some(proc) = scratch.sample.procs.get_mut(count) else { return };
    let block = &mut scratch.block;
    if !block.fill(p, P_HEAD_BYTES as u32) {
        return;
    }
    scratch.count.set(count + 1);
    proc.id = PId(block.get(layout.p.id));
    // SAFETY: the variants are numbered from zero without gaps, and `Dead` is the last.
    proc.status = unsafe {
        core::mem::transmute::<u8, PStatus>(
            block.get::<u8>(layout.p.status).min(PStatus::Dead as u8),
        )
    };
    proc.m = block.get(layout.p.m);
    proc.schedtick = block.get(layout.p.schedtick);
    proc.syscalltick = block.get(layout.p.syscalltick);
    [proc.queue_head, proc.queue_tail] = user(p.field(layout.p.runqhead));
    proc.oldest = Address::NULL;
    for place in 0..proc.queue_tail.wrapping_sub(proc.queue_head).min(BACKGROUND_GOROUTINES + 1) {
        let slot = Offset((proc.queue_head.wrapping_add(place) % RUN_QUEUE_SLOTS * 8) as u16);
        let goroutine = user(p.field(layout.p.runq).field(slot));
        if runtime::is_work(layout, goroutine) {
            proc.oldest = goroutine;
            break;
        }
    }
    proc.runnext = runtime::turn_of_work(layout, user(p.field(layout.p.runnext)));
    timers::find_earliest(context.config, p, context.now, crowded, proc);
}

/// Sends the stacks of the goroutines that are likeliest to be waiting. In a busy process most are
/// just passing, so unless a P is being held that waits for a second sighting.
#[inline(always)]
fn describe_waiters(context: &mut Context, focus: Address) {
    let sent = context.state.sampled_at == context.now;
    if !(sent && crowded(context)) {
        return;
    }
    let held = !focus.is_null() && context.scratch.sample.sched.occasion != Occasion::Tick;
    find_overdue(context);
    for index in 0..4 {
        let SampleRecord { sched, procs: [first, ..], .. } = &context.scratch.sample;
        // In a backlog no goroutine is at the head twice, so some of the samples name one.
        let is_backlog = first.queue_tail.wrapping_sub(first.queue_head) >= BACKLOG;
        let (goroutine, has_waited) = match index {
            0 if first.oldest.is_null() => (first.runnext.goroutine(), held),
            0 if is_backlog && !held => {
                (first.oldest, context.state.backlog_stacks.allows(context.now, BACKLOG_STACK_GAP))
            }
            0 => (first.oldest, held),
            1 if context.scratch.overdue_sleeper.is_null() => (first.timer_goroutine, held),
            1 => (context.scratch.overdue_sleeper, true),
            2 => (sched.global_head.goroutine(), held),
            _ => (sched.unpolled.goroutine(), held),
        };
        // A `g` is reused, and a goroutine waits in many places, so a stack holds for one turn.
        let turn = runtime::turn(context.layout(), goroutine);
        let Some(described) = maps::element(&mut context.state.described, index) else { return };
        let (again, bit) = (core::mem::replace(described, turn) == turn, 1 << index);
        if !again {
            context.state.stacks_sent &= !bit;
        }
        if !goroutine.is_null() && (again || has_waited) && context.state.stacks_sent & bit == 0 {
            context.state.stacks_sent |= bit;
            // One that has just begun to run has no saved stack.
            if !user::<Address>(goroutine.field(context.layout().g.sched_sp)).is_null() {
                stack::send_parked(context, goroutine, goroutine);
            }
        }
    }
}

routine!(fn find_overdue() = note_most_overdue);

/// Of all the Ps in the sample.
#[inline(always)]
fn note_most_overdue(context: &mut Context) {
    let (mut earliest, scratch) = (context.now - OVERDUE, &mut *context.scratch);
    scratch.overdue_sleeper = Address::NULL;
    for proc in scratch.sample.procs.iter().take(scratch.count.get()) {
        if !proc.timer_goroutine.is_null() && proc.timer < earliest {
            (earliest, scratch.overdue_sleeper) = (proc.timer, proc.timer_goroutine);
        }
    }
}
