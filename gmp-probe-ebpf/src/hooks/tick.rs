//! The look at running code, which makes no scheduler event of its own.

use super::{
    glimpse::{self, Depth},
    neighbours, switch,
};
use crate::{
    go::{runtime, sample, stack},
    kernel::task::Task,
    meter,
    meter::Run,
    scratch::Own,
};
use gmp_probe_common::{
    ids::{Address, PId},
    kinds::{Occasion, RecordKind},
    records::Tick,
};

#[inline(always)]
pub fn on_timer(run: Run) {
    let (task, now) = (Task::current(), meter::now());
    if !(neighbours::note_tick(task, now) && task.may_be_watched()) {
        return;
    }
    let hit = run.hit_at(now);
    let Some(mut context) = switch::on_cpu(&hit, task) else { return };
    if !context.layout_holds() {
        return;
    }
    runtime::read_own(&mut context);
    let mut depth = Depth { sample: true, stack: true };
    if context.is_glimpsing() {
        depth = glimpse::depth_of_tick(&hit, &mut context);
        glimpse::on_tick(&mut context, depth.sample);
        if !context.scratch.held_p.is_null() || context.scratch.own.p == PId::NONE {
            // The look at a holder may have put that thread's state in its place.
            runtime::read_own(&mut context);
        }
    }
    let p = context.scratch.own.p_address;
    if depth.sample {
        sample::take(&mut context, p, Occasion::Tick);
    }
    let Own { goroutine, locked_goroutine, .. } = context.scratch.own;
    if context.is_glimpsing() && goroutine.is_null() && !locked_goroutine.is_null() {
        // No sleep tells whose thread is being handed back and forth.
        stack::send_parked(&mut context, locked_goroutine, Address::NULL);
    } else if depth.stack {
        stack::send_own(&mut context);
    }
    let own = &context.scratch.own;
    let (turn, p, activity, preempt_requested) =
        (own.turn, own.p, own.activity, own.preempt_requested);
    context.emit(
        RecordKind::Tick,
        Tick {
            turn,
            p,
            activity,
            preempt_requested,
            stack_skipped: !depth.stack,
            reserved: [0; 3],
        },
    );
}
