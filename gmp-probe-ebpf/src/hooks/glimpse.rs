//! Looks at the holders of the Ps while no hook follows their switches.
//!
//! Only the process's own threads can read its memory. Those that run meet ticks. While every P is
//! held by a sleeper, sysmon still naps at least every 10 ms, and it looks as it sets its timer. A
//! holder's `task_struct` then says since when it has been away, and where.

use super::neighbours;
use crate::{
    context::{Context, routine, send},
    go::{reason, runtime, sample, stack},
    kernel::{
        arch::Registers,
        memory::user,
        sibling::Sibling,
        task::{Task, kernel},
    },
    maps::{self, STAND_IN},
    meter::Hit,
};
use gmp_probe_common::{
    ids::{Address, PId, Syscall, Tid},
    kinds::{Activity, Occasion, PStatus, RecordKind, Role, SleepReason},
    layout::P_HEAD_BYTES,
    records::{Glimpse, Identity, MAX_PROCS_PER_SAMPLE},
    rules,
    time::{Nanos, Timestamp},
};

/// Shorter waits for a CPU are only counted.
const NOTABLE_WAIT: Nanos = Nanos::from_millis(2);
/// A P that was in use at two glances this close together may be in use throughout.
const STILL_BUSY: Nanos = Nanos::from_millis(25);
/// A thread that sets timers one after another looks no more often than this.
const NAP_GAP: Nanos = Nanos::from_millis(2);
/// Between the reports of waits that are too short to be stalls, after a burst.
const BRIEF_WAIT_GAP: Nanos = Nanos::from_millis(50);
/// One tick in so many gets a sample and a stack in any case. It shares no factor with the meter's period.
const ROUTINE_TICKS: u64 = 16;
/// For the others, after a burst that is enough for a stall.
const STACK_GAP: Nanos = Nanos::from_millis(200);
/// And for code that may be keeping a P.
const SUSPECT_STACK_GAP: Nanos = Nanos::from_millis(50);
/// Newest first. An M that is further down the list has its P reported as of unknown use.
const MOST_MS_SEARCHED: usize = 64;

/// What the monotonic clock is ahead of the scheduler's, and when that was last worked out.
#[unsafe(no_mangle)]
static mut CLOCK_LEAD: [i64; 2] = [0; 2];

#[inline(always)]
fn clock_lead() -> &'static mut [i64; 2] {
    let lead = &raw mut CLOCK_LEAD;
    // SAFETY: a race between CPUs loses one estimate.
    unsafe { &mut *lead }
}

/// A task's stint is brought up to date only now and then, so each estimate is too high if
/// anything. The lowest holds, and rises as fast as two clocks can drift.
#[inline(always)]
fn compare_clocks(task: Task, Timestamp(now): Timestamp) {
    let [lead, at] = clock_lead();
    let estimate = now.wrapping_sub(task.last_arrival()).wrapping_sub(task.stint().0).cast_signed();
    let drifted = lead.wrapping_add(now.cast_signed().wrapping_sub(*at) >> 11);
    (*lead, *at) = (if *at == 0 { estimate } else { estimate.min(drifted) }, now.cast_signed());
}

#[inline(always)]
fn timestamp(scheduler_time: u64, now: Timestamp) -> Timestamp {
    Timestamp(scheduler_time.wrapping_add_signed(clock_lead()[0])).min(now)
}

/// Between samples while everything moves. A wait of three thresholds still spans two.
#[inline(always)]
fn routine_gap() -> Nanos {
    Nanos(kernel!(tick_period).0 << 1)
}

/// Whether to sample now. Each sample finds the caches cold, so a busy process gets them at the
/// routine pace, and at every tick only when there is reason to hurry.
#[inline(always)]
fn is_sample_due(context: &mut Context, is_urgent: bool) -> bool {
    let (now, state, quarter) = (context.now, &mut *context.state, kernel!(tick_period) / 4);
    let since = now - state.sampled_at;
    since >= quarter && state.routine_samples.allows(now, routine_gap())
        || since >= quarter * 3 && (is_urgent || state.is_held != 0)
}

#[inline(always)]
pub fn on_timed_sleep(hit: &Hit, task: Task) {
    let Some(nap) = neighbours::last_nap(task) else { return };
    let has_slept = hit.now - core::mem::replace(&mut nap.began_at, hit.now) >= NAP_GAP;
    // While it takes Ps from calls, sysmon sets ten thousand timers a second.
    if !has_slept && hit.now < nap.next_look {
        return;
    }
    nap.next_look = hit.now + NAP_GAP;
    let Some(mut context) = Context::of(hit, task) else { return };
    if !(context.is_glimpsing() && context.layout_holds()) {
        return;
    }
    let is_sysmon = runtime::own_role(&mut context) == Role::Sysmon;
    look_at_self(&mut context);
    // After a long nap, sysmon's look may be the only one in a hold.
    let is_urgent = is_sysmon && has_slept;
    let ends_a_hold =
        context.state.is_held != 0 && context.state.away.contains(&context.thread.inner_tid);
    if may_be_stalled(&mut context, has_slept)
        && (ends_a_hold || is_sample_due(&mut context, is_urgent))
    {
        look_at_holders(&mut context, false);
        let held_p = context.scratch.held_p;
        sample::take(&mut context, held_p, Occasion::SwitchOut);
    }
    if is_sysmon && context.state.is_held == 0 {
        nap.next_look = hit.now + routine_gap();
    }
}

/// What a tick reads, beside what its own thread is doing.
pub struct Depth {
    pub sample: bool,
    pub stack: bool,
}

/// With the caches as cold as a tick finds them, a sample or a stack at each would break the budget.
/// Expects `scratch.own`, and leaves it.
#[inline(always)]
pub fn depth_of_tick(hit: &Hit, context: &mut Context) -> Depth {
    let (now, own, is_crowded) = (context.now, &context.scratch.own, idle_procs(context) == 0);
    let goes_on = core::mem::replace(&mut context.thread.last_turn, own.turn) == own.turn;
    let is_stubborn = goes_on && (own.preempt_requested || is_crowded)
        || own.activity != Activity::Goroutine
            && (goes_on || own.activity == Activity::Scheduler && !own.goroutine.is_null());
    let is_telling = is_crowded || context.state.crowded != 0 || goes_on;
    let is_due = is_telling && is_sample_due(context, goes_on && is_crowded);
    let state = &mut *context.state;
    Depth {
        sample: is_due || hit.is_one_in(ROUTINE_TICKS),
        stack: hit.is_one_in(ROUTINE_TICKS)
            || is_stubborn && state.stubborn_stacks.allows(now, SUSPECT_STACK_GAP)
            || state.tick_stacks.allows(now, STACK_GAP),
    }
}

#[inline(always)]
pub fn on_tick(context: &mut Context, takes_sample: bool) {
    look_at_self(context);
    if takes_sample {
        look_at_holders(context, true);
    }
}

#[inline(always)]
fn idle_procs(context: &Context) -> u64 {
    let sched = &context.layout().sched;
    user::<u32>(sched.address.field(sched.npidle)).into()
}

/// Most timed sleeps are those of a process with a P to spare, and this is all that they cost.
#[inline(always)]
fn may_be_stalled(context: &mut Context, has_slept: bool) -> bool {
    let (now, idle, layout, state) =
        (context.now, idle_procs(context), context.layout(), &mut *context.state);
    let is_busy = idle < user(layout.allp.plus(8));
    let is_quiet = now - core::mem::replace(&mut state.stirred_at, now) >= NAP_GAP && has_slept;
    // With a P free, only a lost wake keeps work waiting, and any traffic would make up for it.
    let may_have_lost_a_wake = is_busy && is_quiet && now - state.busy_at <= STILL_BUSY;
    state.busy_at = if is_busy { now } else { Timestamp::NEVER };
    idle == 0 || may_have_lost_a_wake || state.crowded != 0 || state.away[0] != 0
}

routine!(fn look_at_self() = report_own_wait);

/// The kernel only adds up the waits for a CPU, so one is told only if little else can be in the sum.
#[inline(always)]
fn report_own_wait(context: &mut Context) {
    let (now, totals, thread) = (context.now, context.task.totals(), &mut *context.thread);
    compare_clocks(context.task, now);
    let waited = totals.run_queue - core::mem::replace(&mut thread.run_queue, totals.run_queue);
    let arrivals =
        totals.arrivals.wrapping_sub(core::mem::replace(&mut thread.arrivals, totals.arrivals));
    let since = core::mem::replace(&mut thread.glimpsed_at, now);
    let is_one_wait = arrivals <= 2 || (now - since - waited) / 3 <= kernel!(tick_period);
    if waited < NOTABLE_WAIT || since == Timestamp::NEVER || !is_one_wait {
        return;
    }
    if waited < kernel!(tick_period) && !context.state.brief_waits.allows(now, BRIEF_WAIT_GAP) {
        return;
    }
    context.scratch.glimpse.body = Glimpse {
        arrivals: totals.arrivals,
        arrived_at: timestamp(context.task.last_arrival(), now),
        recent_wait: waited,
        p: PId::NONE,
        ..Glimpse::default()
    };
    // Nobody is blamed for sysmon's waits.
    if context.thread.identity.role != Role::Sysmon {
        neighbours::report(context, None);
    }
    send_glimpse(context);
}

#[inline(always)]
fn send_glimpse(context: &mut Context) {
    context.scratch.glimpse.header = context.header(RecordKind::Glimpse);
    send(
        context.state,
        &raw const context.scratch.glimpse.header,
        size_of_val(&context.scratch.glimpse),
    );
}

/// Those that were away last time, and then those of the Ps that the next sample reads.
#[inline(always)]
fn look_at_holders(context: &mut Context, in_interrupt: bool) {
    let Some(stand_in) = maps::value(STAND_IN.get_ptr_mut(in_interrupt.into())) else { return };
    let own_m = runtime::own_m(context);
    (stand_in.slot, stand_in.generation) = (context.thread.slot, context.config.generation);
    (context.scratch.held_p, context.state.is_held) = (Address::NULL, 0);
    let own = core::mem::replace(&mut context.thread, stand_in);
    for index in 0..MAX_PROCS_PER_SAMPLE {
        let Some(away) = maps::element(&mut context.state.away, index) else { break };
        context.thread.inner_tid = core::mem::take(away);
        if context.thread.inner_tid == 0 {
            break;
        }
        look_at_sibling(context, Address::NULL);
    }
    let [all, gomaxprocs] = user::<[u64; 2]>(context.layout().allp);
    for index in 1..MAX_PROCS_PER_SAMPLE as u64 {
        if index > gomaxprocs {
            break;
        }
        let next =
            (u64::from(context.state.next_proc) + index).checked_rem(gomaxprocs).unwrap_or(0);
        let p = user(Address(all).plus(next * 8));
        find_holder(context, p);
        let m = context.thread.identity.m;
        if !m.is_null() && m != own_m {
            context.thread.inner_tid = user(m.field(context.layout().m.procid));
            look_at_sibling(context, p);
        }
    }
    context.thread = own;
}

routine!(fn find_holder(p) = note_holder);

/// Leaves the M in the stand-in's identity.
#[inline(always)]
fn note_holder(context: &mut Context, p: Address) {
    let (layout, block) = (context.layout(), &mut context.scratch.block);
    let Identity { m, role, .. } = &mut context.thread.identity;
    (*m, *role) = (Address::NULL, Role::Worker);
    if !block.fill(p, P_HEAD_BYTES as u32) {
        return;
    }
    *m = block.get(layout.p.m);
    // Before Go 1.26 a P forgets its M during a call.
    if block.get::<u32>(layout.p.status) != PStatus::Syscall as u32 {
        return;
    }
    let mut candidate: Address = user(layout.allm);
    for _ in 0..MOST_MS_SEARCHED {
        if candidate.is_null() {
            return;
        }
        if user::<Address>(candidate.field(layout.m.oldp)) == p
            && rules::still_holds(layout, candidate, p, user)
        {
            *m = candidate;
            return;
        }
        candidate = user(candidate.field(layout.m.alllink));
    }
}

/// The stand-in's thread, which holds `p` unless that is null.
#[inline(always)]
fn look_at_sibling(context: &mut Context, p: Address) {
    // In turn, not nested: older kernels allow 512 bytes of stack in all.
    read_sibling(context, p);
    if context.scratch.sibling == 0 {
        return;
    }
    // sysmon has often just woken it with a signal, but its registers still say where it slept.
    let Glimpse { p: held, left_at, queued_at, .. } = context.scratch.glimpse.body;
    if held != PId::NONE && (queued_at == Timestamp::NEVER || queued_at - left_at >= NOTABLE_WAIT) {
        reason::classify_sibling(context);
        let (glimpse, absence) = (&mut context.scratch.glimpse.body, &context.thread.absence);
        (glimpse.reason, glimpse.syscall, glimpse.p) =
            (absence.reason, absence.syscall, context.scratch.own.p);
        if glimpse.p != PId::NONE {
            let (now, state) = (context.now, &mut *context.state);
            let has_lasted = now - left_at >= NOTABLE_WAIT;
            state.is_held |= u64::from(has_lasted);
            // A busy server always has a holder in some brief call, and work that passes through.
            if has_lasted || state.sleep_stacks.allows(now, SUSPECT_STACK_GAP) {
                context.scratch.held_p = p;
            }
            stack::send_from(context, Registers(context.scratch.registers.as_ptr().cast()));
        }
    }
    send_glimpse(context);
}

routine!(fn read_sibling(p) = fill_glimpse);

/// Leaves `scratch.sibling` zero if there is nothing to tell.
#[inline(always)]
fn fill_glimpse(context: &mut Context, p: Address) {
    context.scratch.sibling = 0;
    let Some(sibling) = Sibling::find(context.task, context.thread.inner_tid) else { return };
    let (now, is_away) = (context.now, !sibling.is_on_cpu());
    // It loses its id as it exits.
    context.thread.tid = if is_away || p.is_null() { sibling.tid() } else { Tid::NONE };
    if context.thread.tid == Tid::NONE {
        return;
    }
    context.scratch.sibling = sibling.0;
    let glimpse = &mut context.scratch.glimpse.body;
    (glimpse.arrivals, glimpse.arrived_at) =
        (sibling.arrivals(), timestamp(sibling.last_arrival(), now));
    (glimpse.left_at, glimpse.queued_at, glimpse.recent_wait) = Default::default();
    (glimpse.p, glimpse.syscall, glimpse.reason) =
        (runtime::p_id(&context.config.layout, p), Syscall::NONE, SleepReason::Unknown);
    if is_away {
        glimpse.left_at = (glimpse.arrived_at + sibling.stint()).min(now);
        glimpse.queued_at = match sibling.last_queued() {
            0 => Timestamp::NEVER,
            queued => timestamp(queued, now),
        };
    }
    let has_met_a_tick = now - glimpse.queued_at.known().unwrap_or(now) >= kernel!(tick_period);
    if !is_away || has_met_a_tick && !p.is_null() {
        neighbours::report(context, Some(sibling.cpu()));
    }
    if !p.is_null() {
        sibling.copy_registers(context.task, &mut context.scratch.registers);
        if let Some(free) = context.state.away.iter_mut().find(|it| **it == 0) {
            *free = context.thread.inner_tid;
        }
    }
}
