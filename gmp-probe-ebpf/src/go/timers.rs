//! The earliest timer of a P that somebody waits for.

use super::sample::crowded;
use crate::{
    context::{Context, routine},
    kernel::memory::user,
    maps,
};
use gmp_probe_common::{
    ids::Address,
    kinds::Occasion,
    layout::TimerLayout,
    maps::{TargetConfig, TimerSearch},
    records::ProcRecord,
    time::{Nanos, Timestamp},
};

/// The runtime's heap has four children to a node.
const CHILDREN: u64 = 4;
/// The root of the heap and its children, which usually hold a live timer.
const TOP_ENTRIES: u64 = 1 + CHILDREN;
/// About 75 us with interrupts off, and only during a stall. The next sample goes on from there.
pub const READS_PER_SAMPLE: usize = 512;
/// Before the first deadline has passed, most sleeps with a P turn out harmless.
const READS_IN_ADVANCE: usize = 32;
/// Within this, sysmon wakes and another sample follows.
const NEAR: Nanos = Nanos::from_millis(20);
/// A P that runs its timers is never this late to clear a stopped one.
const LATE: Nanos = Nanos::from_millis(1);

/// Fills in the timer fields of `proc`. A deadline still to come matters only if no P is free.
#[inline(never)]
pub fn find_earliest(
    config: &TargetConfig,
    p: Address,
    now: Timestamp,
    crowded: bool,
    proc: &mut ProcRecord,
) {
    let layout = &config.layout;
    (proc.timer, proc.timer_goroutine) = (Timestamp::NEVER, Address::NULL);
    (proc.buried_timer, proc.timers_unread) = (Timestamp::NEVER, false);
    // Zero means "none"; less one, it sorts last.
    let in_heap = user::<u64>(p.field(layout.p.earliest_timer)).wrapping_sub(1);
    let modified = user::<u64>(p.field(layout.p.earliest_modified_timer)).wrapping_sub(1);
    let earliest = in_heap.min(modified);
    if earliest == u64::MAX || !(crowded || to_host(config, earliest) < now) {
        return;
    }
    let [entries, len] = user::<[u64; 2]>(p.field(layout.p.timer_heap));
    for index in 0..TOP_ENTRIES {
        let entry = Address(entries).plus(index * u64::from(layout.timer.entry_bytes));
        if index >= len || consider(config, user(entry), proc) <= earliest.wrapping_add(1) {
            return;
        }
    }
    let due = to_host(config, earliest.wrapping_add(1));
    // Where goroutines are queued, their waits show a stall anyway.
    let nothing_queued = proc.oldest.is_null() && proc.runnext.known().is_none();
    if len > TOP_ENTRIES && due < now + NEAR && nothing_queued {
        (proc.buried_timer, proc.timers_unread) = (due, true);
    }
}

/// Looks under the stopped timers of the P that was last added to the sample, if it has any.
#[inline(always)]
pub fn search_buried(context: &mut Context, p: Address) {
    if last_added(context).is_some_and(|(proc, _)| proc.timers_unread) {
        search(context, p);
    }
}

#[inline(always)]
fn last_added(context: &mut Context) -> Option<(&mut ProcRecord, &mut TimerSearch)> {
    let index = context.scratch.count.get().wrapping_sub(1);
    let proc = maps::element(&mut context.scratch.sample.procs, index)?;
    let searches = &mut context.state.timer_searches;
    let search = maps::element(searches, usize::from(proc.id.0) % searches.len())?;
    Some((proc, search))
}

routine!(fn search(p) = search_heap);
routine!(fn read_next(entries) = read_next_entry);

#[inline(always)]
fn search_heap(context: &mut Context, p: Address) {
    let (config, layout, now) = (context.config, context.layout(), context.now);
    let takes_p_to_sleep = crowded(context)
        && context.scratch.sample.sched.occasion == Occasion::SwitchOut
        && context.scratch.own.p_address == p;
    let [entries, len] = user::<[u64; 2]>(p.field(layout.p.timer_heap));
    let reset: u64 = user(p.field(layout.p.earliest_modified_timer));
    let Some((proc, search)) = last_added(context) else { return };
    let heap = proc.buried_timer.0 ^ p.0.rotate_left(16) ^ len.rotate_left(48);
    let is_outdated =
        search.next >= search.end && search.earliest_live.is_null() && now > search.horizon;
    if search.heap != heap || is_outdated {
        // A timer that was reset to an earlier time keeps its old place, anywhere in the heap.
        let end = if reset != 0 && to_host(config, reset) < now { len } else { TOP_ENTRIES };
        *search =
            TimerSearch { heap, horizon: now + NEAR, next: 0, end, earliest_live: Address::NULL };
    }
    if !search.earliest_live.is_null() {
        consider(config, search.earliest_live, proc);
    }
    if proc.buried_timer + LATE > now {
        if !takes_p_to_sleep {
            return;
        }
        context.scratch.timer_reads.set(READS_IN_ADVANCE);
    }
    for _ in 0..READS_PER_SAMPLE {
        let reads_left = context.scratch.timer_reads.get();
        if reads_left == 0 || !is_unfinished(context, len) {
            break;
        }
        context.scratch.timer_reads.set(reads_left - 1);
        read_next(context, Address(entries));
    }
    let unread = is_unfinished(context, len);
    if let Some((proc, _)) = last_added(context) {
        proc.timers_unread = unread;
    }
}

#[inline(always)]
fn is_unfinished(context: &mut Context, len: u64) -> bool {
    last_added(context).is_some_and(|(_, search)| search.next < search.end.min(len))
}

#[inline(always)]
fn read_next_entry(context: &mut Context, entries: Address) {
    let (config, at) = (context.config, &context.layout().timer);
    let Some((proc, search)) = last_added(context) else { return };
    let entry = entries.plus(search.next.wrapping_mul(at.entry_bytes.into()));
    let timer: Address = user(entry);
    // From Go 1.23 an entry holds the deadline that the heap is ordered by.
    let ordered_by = if at.entry_bytes > 8 { entry.plus(8) } else { timer.field(at.when) };
    search.next = search.next.wrapping_add(1);
    // A timer that is not near has no children that are.
    if to_host(config, user(ordered_by)) <= search.horizon {
        search.end = search.end.max(search.next.wrapping_mul(CHILDREN).wrapping_add(1));
    }
    if consider(config, timer, proc) != u64::MAX && proc.timer <= search.horizon {
        search.earliest_live = timer;
    }
}

/// Keeps the timer if it is live and the earliest so far, and then returns its deadline.
#[inline(never)]
fn consider(config: &TargetConfig, timer: Address, proc: &mut ProcRecord) -> u64 {
    let (at, code) = (&config.layout.timer, &config.layout.code);
    let when = deadline(at, timer);
    let due = to_host(config, when);
    if when == 0 || due.0 > proc.timer.0.wrapping_sub(1) {
        return u64::MAX;
    }
    let callback: Address = user(user(timer.field(at.f)));
    let argument: Address = user(timer.field(at.arg_data));
    let mut goroutine = Address::NULL;
    if code.wake_scavenger.contains(callback) {
        return u64::MAX;
    } else if code.goroutine_ready.contains(callback) {
        goroutine = argument;
    } else if code.send_time.contains(callback) {
        // Before Go 1.23 an abandoned `time.After` stays in the heap with nobody receiving.
        goroutine = user(user(argument.field(at.channel_receiver)));
        if goroutine.is_null() {
            return u64::MAX;
        }
    }
    (proc.timer, proc.timer_goroutine) = (due, goroutine);
    when
}

/// Zero if the timer will not fire.
#[inline(always)]
fn deadline(at: &TimerLayout, timer: Address) -> u64 {
    let state = 1 << (user::<u8>(timer.field(at.state)) % 32);
    if (at.fires_at_when | at.fires_at_nextwhen) & state == 0 {
        return 0;
    }
    user(timer.field(if at.fires_at_when & state != 0 { at.when } else { at.nextwhen }))
}

#[inline(always)]
fn to_host(config: &TargetConfig, when: u64) -> Timestamp {
    Timestamp(when.wrapping_sub(config.clock_offset.cast_unsigned()))
}
