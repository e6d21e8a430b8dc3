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
const MAX_FRAMES_WALKED: usize = 512;
const FRAMES_AT_A_TIME: usize = 16;
const SEARCHED_BLOCKS: usize = 3;
const LARGEST_FRAME: u64 = 1 << 17;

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
            let bytes = readable_bytes(fp);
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
    record.head = StackHead {
        goroutine: Address::NULL,
        searched_bytes: 0,
        leaf_return: registers.leaf_return(),
    };
    record.pcs[0] = registers.pc();

    let (sp, mut fp, mut len) = (registers.sp(), registers.fp(), 1);
    let on_goroutine = |fp: Address| fp.0.wrapping_sub(low.0) < high.0.wrapping_sub(low.0);
    if on_goroutine(sp) {
        context.scratch.count.set(len);
        if !(on_goroutine(fp) && layout.text.contains(window.link(fp).return_address)) {
            search(context, sp);
            fp = match context.scratch.stack.head.searched_bytes {
                0 => Address::NULL,
                bytes => sp.plus(bytes - 8),
            };
        }
        return finish(context, fp);
    }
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

routine! {
    /// Assembly such as SHA-512's saves the frame pointer and then uses its register. This looks for
    /// the saved link: a pointer a little further up the stack, next to an address of Go code.
    fn search(sp) = search_for_link
}

#[inline(always)]
fn search_for_link(context: &mut Context, mut at: Address) {
    let (text, scratch, sp) = (&context.layout().text, &mut *context.scratch, at);
    for _ in 0..SEARCHED_BLOCKS {
        let bytes = readable_bytes(at);
        if !scratch.block.fill(at, bytes as u32) {
            return;
        }
        for offset in (0..BLOCK_BYTES as u16 - 8).step_by(8) {
            let (caller, return_address) = (
                scratch.block.get::<Address>(Offset(offset)),
                scratch.block.get(Offset(offset + 8)),
            );
            let end = u64::from(offset) + 8;
            if text.contains(return_address)
                && caller.0.wrapping_sub(at.plus(end).0) < LARGEST_FRAME
                && end < bytes
            {
                scratch.stack.head.searched_bytes = at.plus(end).0.wrapping_sub(sp.0);
                return;
            }
        }
        at = at.plus(bytes - 8);
    }
}

/// The next page may not be there.
#[inline(always)]
fn readable_bytes(at: Address) -> u64 {
    (PAGE_BYTES - at.0 % PAGE_BYTES).clamp(16, BLOCK_BYTES as u64)
}

/// Sends the stack of a goroutine that is not running: a waiter's under its own address, or, if
/// `subject` is null, as the current thread's.
#[inline(always)]
pub fn send_parked(context: &mut Context, goroutine: Address, subject: Address) {
    let (layout, scratch) = (context.layout(), &mut *context.scratch);
    scratch.stack.head =
        StackHead { goroutine: subject, searched_bytes: 0, leaf_return: Address::NULL };
    scratch.stack.pcs[0] = user(goroutine.field(layout.g.sched_pc));
    scratch.count.set(1);
    finish(context, user(goroutine.field(layout.g.sched_bp)));
}

routine! {
    /// Adds the frames from `fp` on to the `scratch.count` that are there, and sends the record.
    fn finish(fp) = walk_and_send
}

#[inline(always)]
fn walk_and_send(context: &mut Context, fp: Address) {
    context.scratch.stack.header = context.header(RecordKind::Stack);
    context.scratch.window.clear();
    context.scratch.next_frame = fp;
    for _ in 0..MAX_FRAMES_WALKED / FRAMES_AT_A_TIME {
        if context.scratch.next_frame.is_null() {
            break;
        }
        walk_on(context);
    }
    let frames = context.scratch.count.get().min(MAX_FRAMES);
    let bytes = core::mem::offset_of!(StackRecord, pcs) + frames * size_of::<Address>();
    send(context.state, &raw const context.scratch.stack.header, bytes);
}

routine!(fn walk_on() = add_frames);

/// A recursion is kept once, so that the program's own frame below a deep one still fits.
#[inline(always)]
fn add_frames(context: &mut Context) {
    let scratch = &mut *context.scratch;
    for _ in 0..FRAMES_AT_A_TIME {
        let (link, len) = (scratch.window.link(scratch.next_frame), scratch.count.get());
        scratch.next_frame = if len < MAX_FRAMES { link.caller } else { Address::NULL };
        let pcs = &mut scratch.stack.pcs;
        let is_it = |back: usize| {
            pcs[len.wrapping_sub(back) % MAX_FRAMES] == link.return_address && back < len
        };
        if link.return_address.is_null() || len >= MAX_FRAMES {
            break;
        }
        if !(is_it(1) || is_it(2) || is_it(3)) {
            pcs[len % MAX_FRAMES] = link.return_address;
            scratch.count.set(len + 1);
        }
    }
}
