//! Frame-pointer walks of the current process's stacks.

use crate::{
    context::{Context, routine, send},
    memory::user,
};
use bytemuck::{Pod, Zeroable};
use gmp_probe_common::{
    ids::Address,
    kinds::RecordKind,
    records::{Header, MAX_FRAMES, StackHead},
};

/// Leaves room for the goroutine's frames under deep C code.
const MAX_SYSTEM_FRAMES: usize = 16;
const MAX_SYSTEM_STACK_BYTES: u64 = 8 << 20;

#[repr(C)]
pub struct StackRecord {
    header: Header,
    head: StackHead,
    pcs: [Address; MAX_FRAMES],
}

/// What a frame pointer points to.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Link {
    pub caller: Address,
    pub return_address: Address,
}

routine! {
    /// Sends the current thread's stack. Expects `scratch.own`.
    pub fn send_own() = walk_own
}

#[inline(always)]
fn walk_own(context: &mut Context) {
    let (layout, registers) = (context.layout(), context.task.registers());
    let goroutine = context.scratch.own.goroutine;
    let [low, high] = user::<[Address; 2]>(goroutine.field(layout.g.stack_lo));
    let record = &mut context.scratch.stack;
    record.head = StackHead { goroutine: Address::NULL, leaf_return: registers.leaf_return() };
    record.pcs[0] = registers.pc();

    let (sp, mut fp, mut len) = (registers.sp(), registers.fp(), 1);
    let on_goroutine = |fp: Address| fp.0.wrapping_sub(low.0) < high.0.wrapping_sub(low.0);
    // arm64 keeps the link just below the stack pointer.
    let on_system_stack =
        |fp: Address| fp.0.wrapping_add(8).wrapping_sub(sp.0) < MAX_SYSTEM_STACK_BYTES;
    while len < MAX_SYSTEM_FRAMES && !on_goroutine(fp) && on_system_stack(fp) {
        let link: Link = user(fp);
        record.pcs[len] = link.return_address;
        (fp, len) = (link.caller, len + 1);
    }
    context.scratch.count.set(len);
    // C code and older Go break the chain; the goroutine saved its place when it switched stacks.
    if !on_goroutine(fp) {
        fp = user(goroutine.field(layout.g.sched_bp));
    }
    finish(context, fp);
}

/// Sends the stack of a goroutine that is not running: a waiter's under its own address, or, if
/// `subject` is null, as the current thread's.
#[inline(always)]
pub fn send_parked(context: &mut Context, goroutine: Address, subject: Address) {
    let (layout, scratch) = (context.layout(), &mut *context.scratch);
    scratch.stack.head = StackHead { goroutine: subject, leaf_return: Address::NULL };
    scratch.stack.pcs[0] = user(goroutine.field(layout.g.sched_pc));
    scratch.count.set(1);
    finish(context, user(goroutine.field(layout.g.sched_bp)));
}

routine! {
    /// Adds the frames from `fp` on to the `scratch.count` that are there, and sends the record.
    fn finish(fp) = walk_and_send
}

#[inline(always)]
fn walk_and_send(context: &mut Context, mut fp: Address) {
    let header = context.header(RecordKind::Stack);
    let scratch = &mut *context.scratch;
    scratch.stack.header = header;
    for _ in MAX_SYSTEM_FRAMES..MAX_FRAMES {
        if fp.is_null() {
            break;
        }
        let link: Link = user(fp);
        let len = scratch.count.get();
        let Some(pc) = scratch.stack.pcs.get_mut(len) else { break };
        *pc = link.return_address;
        scratch.count.set(len + 1);
        fp = link.caller;
    }
    let frames = scratch.count.get().min(MAX_FRAMES);
    let bytes = core::mem::offset_of!(StackRecord, pcs) + frames * size_of::<Address>();
    send(context.state, &raw const scratch.stack.header, bytes);
}
