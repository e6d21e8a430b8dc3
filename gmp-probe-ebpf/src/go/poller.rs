//! Descriptors that are ready while nobody polls, from the kernel's own list of them.

use super::{runtime, sample};
use crate::{
    context::{Context, routine},
    kernel::{
        files::File,
        memory::{self, user},
        task::kernel,
    },
    maps::{self, STATES},
    meter,
};
use gmp_probe_common::{
    ids::{Address, Turn},
    layout::GoLayout,
    time::Timestamp,
};

/// Where goroutines are queued, their waits show a stall anyway.
const ITEMS_READ_WHILE_BUSY: usize = 4;
const MOST_ITEMS_READ: usize = 256;
/// `pollDesc.rg` and `wg` hold a goroutine or one of the small constants up to this.
const LAST_POLL_STATE: u64 = 2;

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
    let (first, sched) = (&context.scratch.sample.procs[0], &mut context.scratch.sample.sched);
    let may_be_only_work =
        crowded && sched.global_len == 0 && first.oldest.is_null() && first.runnext == Turn::NONE;
    (sched.unpolled, sched.descriptors_unread) = (Turn::NONE, false);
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
    for index in 0..MOST_ITEMS_READ {
        if link == list || index == ITEMS_READ_WHILE_BUSY && !may_be_only_work {
            break;
        }
        check_item(context, Address(link.wrapping_sub(kernel!(epitem_rdllink).into())));
        let sched = &mut context.scratch.sample.sched;
        if sched.unpolled != Turn::NONE {
            return;
        }
        link = memory::kernel(link, 0);
        sched.descriptors_unread = index == MOST_ITEMS_READ - 1 && link != list;
    }
    if crowded {
        *watch = Watch { list, last_item, slot };
    }
}

routine!(fn check_item(item) = note_waiter);

/// Notes the goroutine that polling this `epitem` would wake, if there is one.
#[inline(always)]
fn note_waiter(context: &mut Context, Address(item): Address) {
    let layout = context.layout();
    let data: u64 = memory::kernel(item, kernel!(epitem_data));
    if is_wake_up_descriptor(layout, data) {
        return;
    }
    let desc = Address(data >> (layout.poll.tag_bits & 63) << (layout.poll.align_bits & 63));
    let file = || File(memory::kernel(item, kernel!(epitem_file)));
    let mut waiter: Address = user(desc.field(layout.poll.rg));
    if !(waiter.0 > LAST_POLL_STATE && file().is_readable()) {
        waiter = user(desc.field(layout.poll.wg));
        if !(waiter.0 > LAST_POLL_STATE && file().is_writable()) {
            return;
        }
    }
    context.scratch.sample.sched.unpolled = runtime::turn(layout, waiter);
}

/// The runtime registers its own pipe or eventfd with the address of a global, not a `pollDesc`.
#[inline(always)]
fn is_wake_up_descriptor(layout: &GoLayout, data: u64) -> bool {
    const NEARBY: u64 = 1 << 20;
    data.wrapping_sub(layout.epfd.0).wrapping_add(NEARBY) < 2 * NEARBY
}
