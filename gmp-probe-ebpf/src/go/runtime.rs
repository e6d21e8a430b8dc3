//! The current thread's M, goroutine and P.

use crate::{
    context::{Context, routine},
    kernel::memory::user,
    scratch::Own,
};
use aya_log_ebpf::debug;
use gmp_probe_common::{
    ids::{Address, MId, PId, Turn},
    kinds::{Activity, RecordKind, Role},
    layout::{G_SCAN, GoLayout},
    records::Identity,
    rules,
};

pub const G_RUNNABLE: u32 = 1;
const G_SYSCALL: u32 = 3;

/// The current thread's M, or null. A C thread can gain and lose one, so only others are cached.
#[inline(always)]
pub fn own_m(context: &mut Context) -> Address {
    let settled = !matches!(context.thread.identity.role, Role::CThread | Role::Extra);
    if !(settled && context.thread.generation == context.config.generation) {
        read_own(context);
    }
    context.thread.identity.m
}

#[inline(always)]
pub fn own_role(context: &mut Context) -> Role {
    own_m(context);
    context.thread.identity.role
}

routine! {
    /// Fills `scratch.own`, and reports the thread's identity if that has changed.
    pub fn read_own() = read_and_identify
}

#[inline(always)]
fn read_and_identify(context: &mut Context) {
    context.scratch.own = Own::NOTHING;
    let identity = read_m(context);
    let known = context.thread.identity;
    context.thread.generation = context.config.generation;
    if (identity.m, identity.role) != (known.m, known.role) {
        context.thread.identity = identity;
        context.emit(RecordKind::Identity, identity);
    }
}

#[inline(always)]
fn read_m(context: &mut Context) -> Identity {
    let layout = context.layout();
    let no_m = Identity { m: Address::NULL, m_id: MId(0), role: Role::CThread, reserved: [0; 3] };
    let known = context.thread.identity;
    let cached =
        context.thread.generation == context.config.generation && known.role != Role::Extra;
    let m = if cached && !known.m.is_null() { known.m } else { find_m(context) };
    let block = &mut context.scratch.block;
    if m.is_null() || !block.fill(m, context.config.m_bytes) {
        return no_m;
    }
    let procid = block.get::<u64>(layout.m.procid);
    if procid != u64::from(context.thread.inner_tid) {
        debug!(&(), "thread {} leads to the M of thread {}", context.thread.inner_tid, procid);
        return no_m;
    }
    let m_id = MId(block.get::<u64>(layout.m.id) as u32);
    let own = &mut context.scratch.own;
    own.locked_goroutine = block.get(layout.m.lockedg);
    own.goroutine = block.get(layout.m.curg);
    own.p_address = block.get(layout.m.p);
    let runs_goroutines = cached && matches!(known.role, Role::Worker | Role::Locked);
    let start: Address =
        user(if runs_goroutines { Address::NULL } else { block.get(layout.m.mstartfn) });
    let is_extra = layout.m.isextra.is_present() && block.flag(layout.m.isextra);
    let role = layout.code.role(start, is_extra, !own.locked_goroutine.is_null());
    context.scratch.identity = Identity { m, m_id, role, reserved: [0; 3] };
    follow_m(context, m);
    context.scratch.identity
}

#[inline(always)]
fn find_m(context: &Context) -> Address {
    let (layout, registers) = (context.layout(), context.task.registers());
    let g = match layout.g_slot {
        0 => registers.g(),
        slot => user(context.task.thread_pointer().plus(slot.cast_unsigned())),
    };
    if g.is_null() { g } else { user(g.field(layout.g.m)) }
}

routine! {
    /// Expects the M in the scratch block.
    fn follow_m(m) = read_goroutine_and_p
}

#[inline(always)]
fn read_goroutine_and_p(context: &mut Context, m: Address) {
    let layout = context.layout();
    let (block, own) = (&mut context.scratch.block, &mut context.scratch.own);
    let (in_c, old_p) = (block.flag(layout.m.incgo), block.get::<Address>(layout.m.oldp));
    own.activity =
        if block.flag(layout.m.spinning) { Activity::Spinning } else { Activity::Scheduler };
    if !own.goroutine.is_null() && block.fill(own.goroutine, context.config.g_bytes) {
        let in_syscall = block.get::<u32>(layout.g.atomicstatus) & !G_SCAN == G_SYSCALL;
        own.activity = if in_syscall { Activity::Syscall } else { Activity::Goroutine };
        own.turn = Turn::new(own.goroutine, block.get(layout.g.tracking_seq));
        own.preempt_requested = block.flag(layout.g.preempt);
    }
    if in_c {
        own.activity = Activity::Cgo;
    }
    if own.p_address.is_null() && !old_p.is_null() && rules::still_holds(layout, m, old_p, user) {
        own.p_address = old_p;
    }
    own.p = p_id(layout, own.p_address);
}

#[inline(always)]
pub fn p_id(layout: &GoLayout, p: Address) -> PId {
    if p.is_null() { PId::NONE } else { PId(user(p.field(layout.p.id))) }
}

#[inline(always)]
pub fn turn(layout: &GoLayout, goroutine: Address) -> Turn {
    if goroutine.is_null() {
        return Turn::NONE;
    }
    Turn::new(goroutine, user(goroutine.field(layout.g.tracking_seq)))
}

/// The sweeper and the scavenger stage aside for any other goroutine, so their waits harm nobody.
#[inline(always)]
pub fn is_work(layout: &GoLayout, goroutine: Address) -> bool {
    !layout.code.gcenable.contains(user(goroutine.field(layout.g.gopc)))
}

#[inline(always)]
pub fn turn_of_work(layout: &GoLayout, goroutine: Address) -> Turn {
    if is_work(layout, goroutine) { turn(layout, goroutine) } else { Turn::NONE }
}

#[inline(always)]
pub fn status(layout: &GoLayout, goroutine: Address) -> u32 {
    user::<u32>(goroutine.field(layout.g.atomicstatus)) & !G_SCAN
}
