//! Descriptors that are ready while nobody polls, from the kernel's own list of them.

use crate::{
    context::{Context, routine},
    maps::{self, STATES},
    memory::{self, user},
    meter, runtime, sample,
    task::kernel,
};
use gmp_probe_common::{ids::Address, layout::GoLayout, records::Turn, time::Timestamp};

const ITEMS_READ: usize = 4;
/// `pollDesc.rg` and `wg` hold a goroutine or one of the small constants up to this.
const LAST_POLL_STATE: u64 = 2;
const FILE_TYPE: u16 = 0o170000;
const SOCKET: u16 = 0o140000;
const TCP_ESTABLISHED: u8 = 1;

/// A ready list that no thread is polling. While all its process's threads sleep, none of them can
/// see it change, so other tasks' hooks glance at it. One process is watched at a time.
struct Watch {
    list: u64,
    last_item: u64,
    slot: u32,
}

// Exported, or LLVM splits it into fields that each keep the whole type, and Linux 6.1 rejects the BTF.
#[unsafe(no_mangle)]
static mut WATCH: Watch = Watch { list: 0, last_item: 0, slot: 0 };

#[inline(always)]
fn watch() -> &'static mut Watch {
    let watch = &raw mut WATCH;
    // SAFETY: a race between CPUs costs one hint, and the list is only read with a safe helper.
    unsafe { &mut *watch }
}

/// Notes the time if the watched list has gained an item.
#[inline(always)]
pub fn glance() {
    if watch().list != 0 {
        check_watched_list();
    }
}

#[inline(never)]
fn check_watched_list() {
    let watch = watch();
    let last_item = memory::kernel(watch.list, 8);
    if last_item != watch.last_item && last_item != watch.list {
        watch.list = 0;
        if let Some(state) = maps::value(STATES.get_ptr_mut(watch.slot)) {
            state.descriptor_ready_at = meter::now();
        }
    }
    watch.last_item = last_item;
}

routine! {
    /// Fills in the poller's part of the sample in progress.
    pub fn find_unpolled() = read_ready_list
}

#[inline(always)]
fn read_ready_list(context: &mut Context) {
    let (layout, slot, watch) = (context.layout(), u32::from(context.thread.slot.0), watch());
    let crowded = sample::crowded(context);
    let sched = &mut context.scratch.sample.sched;
    sched.unpolled = Turn::NONE;
    sched.descriptor_ready_at =
        core::mem::replace(&mut context.state.descriptor_ready_at, Timestamp::NEVER);
    if watch.slot == slot {
        watch.list = 0;
    }
    if sched.polling {
        return;
    }
    let file = context.task.file(user(layout.epfd));
    if file == 0 {
        return;
    }
    let list = memory::kernel::<u64>(file, kernel!(file_private_data))
        .wrapping_add(kernel!(eventpoll_rdllist).into());
    let [mut link, last_item] = memory::kernel::<[u64; 2]>(list, 0);
    for _ in 0..ITEMS_READ {
        if link == list {
            break;
        }
        let goroutine = waiter(layout, link.wrapping_sub(kernel!(epitem_rdllink).into()));
        if !goroutine.is_null() {
            sched.unpolled = runtime::turn(layout, goroutine);
            return;
        }
        link = memory::kernel(link, 0);
    }
    if crowded {
        *watch = Watch { list, last_item, slot };
    }
}

/// The goroutine that polling this `epitem` would wake; null if none.
#[inline(never)]
fn waiter(layout: &GoLayout, item: u64) -> Address {
    let data: u64 = memory::kernel(item, kernel!(epitem_data));
    let desc = Address(data >> (layout.poll.tag_bits & 63) << (layout.poll.align_bits & 63));
    if is_wake_up_descriptor(layout, data) {
        return Address::NULL;
    }
    let reader: Address = user(desc.field(layout.poll.rg));
    if reader.0 > LAST_POLL_STATE && is_readable(memory::kernel(item, kernel!(epitem_file))) {
        return reader;
    }
    let writer: Address = user(desc.field(layout.poll.wg));
    if writer.0 > LAST_POLL_STATE { writer } else { Address::NULL }
}

/// The runtime registers its own pipe or eventfd with the address of a global, not a `pollDesc`.
#[inline(always)]
fn is_wake_up_descriptor(layout: &GoLayout, data: u64) -> bool {
    const NEARBY: u64 = 1 << 20;
    data.wrapping_sub(layout.epfd.0).wrapping_add(NEARBY) < 2 * NEARBY
}

/// A socket stays on the list after its data was read without polling, and a new one is on it for
/// being writable. Neither would give a reader anything.
#[inline(always)]
fn is_readable(file: u64) -> bool {
    let mode: u16 = memory::kernel(memory::kernel(file, kernel!(file_inode)), kernel!(inode_mode));
    if mode & FILE_TYPE != SOCKET {
        return true;
    }
    let sock = memory::kernel(memory::kernel(file, kernel!(file_private_data)), kernel!(socket_sk));
    memory::kernel::<u32>(sock, kernel!(sock_receive_queue_len)) != 0
        || memory::kernel::<u8>(sock, kernel!(sock_state)) != TCP_ESTABLISHED
}
