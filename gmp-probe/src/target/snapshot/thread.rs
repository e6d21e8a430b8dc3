//! Joins each kernel thread with its M.

use super::{GStatus, Machine, Reader, Stack, StackEnd, sleeper::Asleep};
use crate::target::process::{KernelWait, Task, TaskState};
use anyhow::Result;
use gmp_probe_common::{
    ids::{Address, MId, PId, Syscall, Tid},
    kinds::{Role, SleepReason},
    rules::Sleeper,
};

#[derive(Clone, Debug)]
pub struct ThreadSnapshot {
    pub tid: Tid,
    /// `None` for a C thread.
    pub m: Option<Machine>,
    /// `None` while it runs or waits for a CPU.
    pub sleep: Option<Sleep>,
    /// Read only for a thread that is in a syscall or C call, or asleep with a P.
    pub stack: Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sleep {
    pub reason: SleepReason,
    pub syscall: Option<Syscall>,
}

impl ThreadSnapshot {
    pub fn m_id(&self) -> Option<MId> {
        self.m.as_ref().map(|m| m.id)
    }

    pub fn role(&self) -> Role {
        self.m.as_ref().map_or(Role::CThread, |m| m.role)
    }

    pub fn p(&self) -> Option<PId> {
        self.m.as_ref()?.p
    }
}

impl Reader<'_> {
    pub(super) fn threads(&self) -> Result<Vec<ThreadSnapshot>> {
        let process = self.target.process();
        let mut threads = process.threads()?;
        threads.sort_by_key(|thread| thread.tid);
        if process.is_frozen() {
            threads.iter_mut().for_each(|thread| thread.state = TaskState::Stopped);
        }
        let machines = self.machine_addresses(threads.len())?;
        let m_of = |thread: &Task| machines.get(&thread.inner_tid.into()).copied();
        threads.iter().map(|thread| self.observe(thread, m_of(thread))).collect()
    }

    /// A fresh look at one thread. `None` if it has exited.
    pub fn observe_again(&self, earlier: &ThreadSnapshot) -> Result<Option<ThreadSnapshot>> {
        let thread = self.target.process().thread(earlier.tid);
        thread
            .map(|thread| self.observe(&thread, earlier.m.as_ref().map(|m| m.address)))
            .transpose()
    }

    fn observe(&self, thread: &Task, m: Option<Address>) -> Result<ThreadSnapshot> {
        let process = self.target.process();
        let wait = process.kernel_wait(thread.tid)?;
        let mut m = m.and_then(|m| self.machine(m));
        let sleeper = wait.map(|wait| Asleep { reader: self, wait, m: m.as_ref() });
        let is_parked = sleeper.is_some_and(|it| it.is_parked());
        let reason = match (thread.state, sleeper) {
            (TaskState::Stopped, _) => Some(SleepReason::Stopped),
            (_, sleeper) => sleeper.map(|mut it| self.layout.code.sleep_reason(&mut it)),
        };
        let mut sleep =
            reason.map(|reason| Sleep { reason, syscall: wait.and_then(|it| it.syscall) });
        let mut stack =
            m.as_ref().map(|m| self.thread_stack(m, wait, is_parked)).unwrap_or_default();

        // The M describes this sleep only if the thread has not woken since. A parked thread's
        // reason stands without it, which spares most threads the second look.

        if wait.is_some() && !is_parked && process.kernel_wait(thread.tid)? != wait {
            (sleep, stack) = (None, Stack::default());
        }
        if is_parked && let Some(m) = &mut m {
            m.p = None;
        }
        Ok(ThreadSnapshot { tid: thread.tid, m, sleep, stack })
    }

    /// What the thread's registers lead to, and then its goroutine's stack if they do not lead there.
    fn thread_stack(&self, m: &Machine, wait: Option<KernelWait>, is_parked: bool) -> Stack {
        let in_call = m.goroutine.is_some_and(|goroutine| goroutine.status == GStatus::Syscall);
        let wait = wait.filter(|_| in_call || (m.p.is_some() && !is_parked));
        let mut stack = wait.map(|it| self.unwinder.walk_thread(it)).unwrap_or_default();
        let Some(goroutine) = m.goroutine else { return stack };
        let own_stack = goroutine.stack_low..goroutine.stack_high;
        let left_its_stack = match wait {
            Some(wait) if own_stack.contains(&wait.sp) => in_call && stack.end == StackEnd::Lost,
            Some(_) => true,
            None => in_call,
        };
        if left_its_stack {
            let rest = self.unwinder.walk_goroutine(&goroutine, &[]);
            if self.goroutine(goroutine.address) == Some(goroutine) {
                stack.continue_with(rest);
            }
        } else if stack.pcs.len() == 1 && stack.end == StackEnd::Lost {
            // `vfork` keeps its return address in a register, since the child uses the stack.
            let frames = self.running_stack(&goroutine).map_or_default(|copy| copy.frames);
            stack.pcs.extend(frames.iter().map(|frame| frame.pc));
        }
        stack
    }
}
