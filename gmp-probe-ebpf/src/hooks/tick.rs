//! The look at running code, which makes no scheduler event of its own.

use super::{neighbours, switch};
use crate::{
    go::{runtime, sample, stack},
    kernel::task::Task,
    meter,
    meter::Run,
};
use gmp_probe_common::{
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
    let own = context.scratch.own;
    sample::take(&mut context, own.p_address, Occasion::Tick);
    stack::send_own(&mut context);
    let own = &context.scratch.own;
    let (turn, p, activity, preempt_requested) =
        (own.turn, own.p, own.activity, own.preempt_requested);
    context.emit(RecordKind::Tick, Tick { turn, p, activity, preempt_requested, reserved: [0; 4] });
}
