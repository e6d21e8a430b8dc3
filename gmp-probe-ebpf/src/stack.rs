//! Frame-pointer walks of the current process's stacks.

use crate::{
    context::{Context, routine, send},
    memory::{Block, PAGE_BYTES, user},
};
use gmp_probe_common::{
    ids::Address,
    kinds::RecordKind,
    layout::{BLOCK_BYTES, Offset},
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
pub struct Link {
    pub caller: Address,
    pub return_address: Address,
}

/// A piece of a stack. A read costs the same for this as for one frame, so a walk makes few.
pub struct Window {
    start: Address,
    /// The offsets below this hold a whole link.
    end: u64,
    block: Block,
}

impl Window {
    /// Before each walk.
    #[inline(always)]
    pub fn clear(&mut self) -> &mut Self {
        self.end = 0;
        self
    }

    #[inline(always)]
    pub fn link(&mut self, fp: Address) -> Link {
        if fp.0.wrapping_sub(self.start.0) >= self.end {
            // The next page may not be there.
            let bytes = (PAGE_BYTES - fp.0 % PAGE_BYTES).clamp(16, BLOCK_BYTES as u64);
            if fp.0 < PAGE_BYTES || !self.block.fill(fp, bytes as u32) {
                return Link { caller: Address::NULL, return_address: Address::NULL };
            }
            (self.start, self.end) = (fp, bytes - 8);
        }
        let at = fp.0.wrapping_sub(core::hint::black_box(&*self).start.0) as u16;
        Link {
            caller: self.block.get(Offset(at)),
            return_address: self.block.get(Offset(at.wrapping_add(8))),
        }
    }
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
    let (record, window) = (&mut context.scratch.stack, context.scratch.window.clear());
    record.head = StackHead { goroutine: Address::NULL, leaf_return: registers.leaf_return() };
    record.pcs[0] = registers.pc();

    let (sp, mut fp, mut len) = (registers.sp(), registers.fp(), 1);
    let on_goroutine = |fp: Address| fp.0.wrapping_sub(low.0) < high.0.wrapping_sub(low.0);
    // arm64 keeps the link just below the stack pointer.
    let on_system_stack =
        |fp: Address| fp.0.wrapping_add(8).wrapping_sub(sp.0) < MAX_SYSTEM_STACK_BYTES;
    while len < MAX_SYSTEM_FRAMES && !on_goroutine(fp) && on_system_stack(fp) {
        let link = window.link(fp);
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
    scratch.window.clear();
    for _ in MAX_SYSTEM_FRAMES..MAX_FRAMES {
        if fp.is_null() {
            break;
        }
        let link = scratch.window.link(fp);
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
