//! The earliest timer of a P that somebody waits for.

use crate::memory::user;
use gmp_probe_common::{
    ids::Address, layout::TimerLayout, maps::TargetConfig, records::Proc, time::Timestamp,
};

/// The root of the heap and its children. A live timer under two dead ones goes unseen.
const ENTRIES_READ: u64 = 5;

/// Fills in the timer fields of `proc`. A deadline still to come matters only if no P is free.
#[inline(never)]
pub fn find_earliest(
    config: &TargetConfig,
    p: Address,
    now: Timestamp,
    crowded: bool,
    proc: &mut Proc,
) {
    let layout = &config.layout;
    (proc.timer, proc.timer_goroutine) = (Timestamp::NEVER, Address::NULL);
    // Zero means "none"; less one, it sorts last.
    let in_heap = user::<u64>(p.field(layout.p.earliest_timer)).wrapping_sub(1);
    let modified = user::<u64>(p.field(layout.p.earliest_modified_timer)).wrapping_sub(1);
    let earliest = in_heap.min(modified);
    if earliest == u64::MAX || !(crowded || to_host(config, earliest) < now) {
        return;
    }
    let [entries, len] = user::<[u64; 2]>(p.field(layout.p.timer_heap));
    for index in 0..ENTRIES_READ {
        if index >= len {
            break;
        }
        let entry = Address(entries).plus(index * u64::from(layout.timer.entry_bytes));
        if consider(config, user(entry), proc) <= earliest.wrapping_add(1) {
            break;
        }
    }
}

/// Keeps the timer if it is live and the earliest so far, and then returns its deadline.
#[inline(never)]
fn consider(config: &TargetConfig, timer: Address, proc: &mut Proc) -> u64 {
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
