//! Where in the kernel a thread has slept long.

use crate::{
    context::{Context, send},
    scratch::KERNEL_FRAMES,
};
use aya_ebpf::helpers::generated::{bpf_get_task_stack, bpf_snprintf};
use gmp_probe_common::{kinds::RecordKind, records::KERNEL_STACK_BYTES, time::Nanos};

const LONG: Nanos = Nanos::from_millis(2);
/// One takes about 15 us.
const GAP: Nanos = Nanos::from_millis(50);
/// The kernel names its own functions, so the collector needs no access to its symbols or addresses.
static NAMES: [u8; 4 * KERNEL_FRAMES] = *b"%ps %ps %ps %ps %ps %ps %ps %ps %ps %ps %ps %ps\0";

/// Call it as the thread is about to be switched in, when its stack is still that of the sleep.
#[inline(always)]
pub fn report_if_long(context: &mut Context) {
    let (now, absence) = (context.now, &context.thread.absence);
    let is_long = context.thread.off_cpu && absence.runnable_at - absence.left_at >= LONG;
    if !(is_long && context.state.kernel_stacks.allows(now, GAP)) {
        return;
    }
    context.scratch.kernel_stack.header = context.header(RecordKind::KernelStack);
    let (frames, record) = (&mut context.scratch.kernel_frames, &mut context.scratch.kernel_stack);
    let (frames_bytes, frames) = (size_of_val(frames) as u32, frames.as_mut_ptr());
    // SAFETY: each buffer has the size that is passed with it.
    let named = unsafe {
        bpf_get_task_stack(context.task.0.cast_mut().cast(), frames.cast(), frames_bytes, 0) > 0
            && bpf_snprintf(
                record.body.as_mut_ptr().cast(),
                KERNEL_STACK_BYTES as u32,
                NAMES.as_ptr().cast(),
                frames,
                frames_bytes,
            ) > 0
    };
    if named {
        send(context.state, &raw const record.header, size_of_val(record));
    }
}
