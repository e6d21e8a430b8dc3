//! Frame-pointer walks of the current process's stacks.

use crate::{
    context::{Context, routine, send},
    kernel::{
        arch::Registers,
        memory::{PAGE_BYTES, user},
    },
    scratch::{Leaf, StackRecord, Window},
};
use gmp_probe_common::{
    ids::Address,
    kinds::RecordKind,
    layout::{BLOCK_BYTES, Offset},
    records::{MAX_FRAMES, StackHead},
};

/// Leaves room for the goroutine's frames under deep C code.
const MAX_SYSTEM_FRAMES: usize = 16;
const MAX_SYSTEM_STACK_BYTES: u64 = 8 << 20;
const MAX_FRAMES_WALKED: usize = 512;
const FRAMES_AT_A_TIME: usize = 16;
const SEARCHED_BLOCKS: usize = 3;
const LARGEST_FRAME: u64 = 1 << 17;

/// What a frame pointer points to.
pub struct Link {
    pub caller: Address,
    pub return_address: Address,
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

/// Sends the current thread's stack. Expects `scratch.own`.
#[inline(always)]
pub fn send_own(context: &mut Context) {
    send_from(context, context.task.registers());
}

/// The same for the thread that has these registers.
#[inline(always)]
pub fn send_from(context: &mut Context, registers: Registers) {
    let (pc, sp, fp) = (registers.pc(), registers.sp(), registers.fp());
    context.scratch.leaf = Leaf { pc, sp, fp, return_address: registers.leaf_return() };
    send_from_leaf(context);
}

routine!(fn send_from_leaf() = walk_own);

#[inline(always)]
fn walk_own(context: &mut Context) {
    let (layout, goroutine) = (context.layout(), context.scratch.own.goroutine);
    let [low, high] = user::<[Address; 2]>(goroutine.field(layout.g.stack_lo));
    let (record, window) = (&mut context.scratch.stack, context.scratch.window.clear());
    record.head = StackHead {
        goroutine: Address::NULL,
        searched_bytes: 0,
        leaf_return: context.scratch.leaf.return_address,
        created_at: user(goroutine.field(layout.g.gopc)),
    };
    record.pcs[0] = context.scratch.leaf.pc;

    let (sp, mut fp, mut len) = (context.scratch.leaf.sp, context.scratch.leaf.fp, 1);
    let on_goroutine = |fp: Address| fp.0.wrapping_sub(low.0) < high.0.wrapping_sub(low.0);
    if on_goroutine(sp) {
        context.scratch.count.set(len);
        let is_link = |Link { caller, return_address }| {
            // A plugin's code lies outside the text.
            let leads_up = caller > fp && on_goroutine(caller) && !on_goroutine(return_address);
            layout.text.contains(return_address) || leads_up && return_address > layout.text.start
        };
        if !(on_goroutine(fp) && is_link(window.link(fp))) {
            fp = search(context, sp);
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
        // A callback that has returned to C leaves its own frame pointer there, below the saved place.
        let saved_sp: Address = user(goroutine.field(layout.g.sched_sp));
        if fp.plus(8) < saved_sp {
            fp = Some(search(context, saved_sp)).filter(|fp| on_goroutine(*fp)).unwrap_or_default();
        }
    }
    finish(context, fp);
}

/// Assembly such as SHA-512's saves the frame pointer and then uses its register. This looks for the
/// saved link: a pointer a little further up the stack, next to an address of Go code. Null if none.
#[inline(always)]
fn search(context: &mut Context, sp: Address) -> Address {
    context.scratch.next_frame = sp;
    for _ in 0..SEARCHED_BLOCKS {
        search_on(context, sp);
    }
    match context.scratch.stack.head.searched_bytes {
        0 => Address::NULL,
        bytes => sp.plus(bytes - 8),
    }
}

routine!(fn search_on(sp) = search_block);

#[inline(always)]
fn search_block(context: &mut Context, sp: Address) {
    let (text, scratch) = (&context.layout().text, &mut *context.scratch);
    let at = scratch.next_frame;
    if scratch.stack.head.searched_bytes != 0 || !scratch.block.fill(at, readable_bytes(at) as u32)
    {
        return;
    }
    scratch.next_frame = at.plus(readable_bytes(at) - 8);
    for offset in (8..BLOCK_BYTES as u16).step_by(8) {
        let here = at.plus(offset.into());
        let caller: Address = scratch.block.get(Offset(offset - 8));
        if text.contains(scratch.block.get(Offset(offset)))
            && caller.0.wrapping_sub(here.0) < LARGEST_FRAME
        {
            // Beyond what was read, the block holds an earlier read's bytes.
            if here <= core::hint::black_box(&*scratch).next_frame {
                scratch.stack.head.searched_bytes = here.0.wrapping_sub(sp.0);
            }
            return;
        }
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
    scratch.stack.head = StackHead {
        goroutine: subject,
        searched_bytes: 0,
        leaf_return: Address::NULL,
        created_at: user(goroutine.field(layout.g.gopc)),
    };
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
