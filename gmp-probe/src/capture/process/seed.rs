//! The threads as they are at attach. Most threads of a large process never make an event.

use super::stacks::Stacks;
use crate::{
    event::{M, Sleep, What},
    target::{Target, snapshot::Snapshot},
};

pub fn threads(target: &Target, stacks: &mut Stacks, mut send: impl FnMut(What)) {
    let snapshot = match Snapshot::take(target) {
        Ok(snapshot) => snapshot,
        Err(_) if !target.process().is_alive() => return,
        Err(error) => {
            return log::warn!(
                "{error:#}; threads that stay asleep will be missing from the report"
            );
        }
    };
    for thread in &snapshot.threads {
        let (tid, m) = (thread.tid, thread.m.as_ref().map(|m| M { id: m.id, address: m.address }));
        send(What::Thread { tid, m, role: thread.role() });
        if let Some(sleep) = thread.sleep {
            let stack = stacks.symbolise(&thread.stack.raw());
            let (reason, syscall) = (sleep.reason, sleep.syscall);
            send(What::AsleepAtStart(Sleep { tid, reason, syscall, p: thread.p(), stack }));
        }
    }
}
