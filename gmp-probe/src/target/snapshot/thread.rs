//! Joins each kernel thread with its M, and says why it sleeps.

use super::{GStatus, Machine, Reader, Stack, StackEnd, unwind::Registers};
use crate::target::process::{KernelWait, Thread, ThreadState};
use anyhow::Result;
use gmp_probe_common::{
    ids::{Address, MId, PId, Syscall, Tid},
    kinds::{Role, SleepReason},
    layout::CodeRange,
};
use syscalls::Sysno;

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
            threads.iter_mut().for_each(|thread| thread.state = ThreadState::Stopped);
        }
        let machines = self.machine_addresses(threads.len())?;
        let m_of = |thread: &Thread| machines.get(&thread.inner_tid.into()).copied();
        threads.iter().map(|thread| self.observe(thread, m_of(thread))).collect()
    }

    /// A fresh look at one thread. `None` if it has exited.
    pub fn observe_again(&self, earlier: &ThreadSnapshot) -> Result<Option<ThreadSnapshot>> {
        let thread = self.target.process().thread(earlier.tid);
        thread
            .map(|thread| self.observe(&thread, earlier.m.as_ref().map(|m| m.address)))
            .transpose()
    }

    fn observe(&self, thread: &Thread, m: Option<Address>) -> Result<ThreadSnapshot> {
        let process = self.target.process();
        let wait = process.kernel_wait(thread.tid)?;
        let mut m = m.and_then(|m| self.machine(m));
        let reason = match (thread.state, &wait) {
            (ThreadState::Stopped, _) => Some(SleepReason::Stopped),
            (_, wait) => wait.as_ref().map(|wait| self.sleep_reason(wait, m.as_ref())),
        };
        let mut sleep =
            reason.map(|reason| Sleep { reason, syscall: wait.and_then(|it| it.syscall) });
        let mut stack = m.as_ref().map(|m| self.thread_stack(m, wait.as_ref())).unwrap_or_default();

        // The M describes this sleep only if the thread has not woken since. A parked thread's
        // reason stands without it, which spares most threads the second look.
        let is_parked = wait.zip(m.as_ref()).is_some_and(|(wait, m)| self.is_parked(&wait, m));
        if wait.is_some() && !is_parked && process.kernel_wait(thread.tid)? != wait {
            (sleep, stack) = (None, Stack::default());
        }
        if is_parked && let Some(m) = &mut m {
            m.p = None;
        }
        Ok(ThreadSnapshot { tid: thread.tid, m, sleep, stack })
    }

    fn is_parked(&self, wait: &KernelWait, m: &Machine) -> bool {
        is(wait, Sysno::futex) && wait.first_argument == m.address.field(self.layout.m.park)
    }

    /// The same rules as the BPF programs apply at a switch-out.
    fn sleep_reason(&self, wait: &KernelWait, m: Option<&Machine>) -> SleepReason {
        let code = &self.layout.code;
        let Some(m) = m else {
            return wait.syscall.map_or(SleepReason::PageFault, |_| SleepReason::Syscall);
        };
        let status = m.goroutine.map(|goroutine| goroutine.status);
        if m.role == Role::Sysmon {
            SleepReason::Sysmon
        } else if self.is_parked(wait, m) {
            let callers = [
                (code.stoplockedm, SleepReason::LockedGoroutine),
                (code.gcstopm, SleepReason::StopTheWorld),
                (code.exitsyscall_no_p, SleepReason::NoP),
            ];
            self.by_nearest_caller(wait, &callers).unwrap_or(SleepReason::Idle)
        } else if is(wait, Sysno::epoll_pwait) && self.is_poller(wait.first_argument) {
            SleepReason::Netpoll
        } else if code.usleep.contains(wait.pc) {
            SleepReason::StealBackoff
        } else if m.flags.in_cgo {
            SleepReason::Cgo
        } else if status == Some(GStatus::Syscall) {
            SleepReason::Syscall
        } else if wait.syscall.is_none() {
            SleepReason::PageFault
        } else if m.role == Role::Template {
            SleepReason::Idle
        } else if code.futex.contains(wait.pc) {
            let callers = [
                (code.lock2, SleepReason::RuntimeLock),
                (code.stop_the_world, SleepReason::StopTheWorld),
                (code.for_each_p, SleepReason::StopTheWorld),
            ];
            self.by_nearest_caller(wait, &callers).unwrap_or(SleepReason::Runtime)
        } else {
            status.map_or(SleepReason::Runtime, |_| SleepReason::RawSyscall)
        }
    }

    fn is_poller(&self, descriptor: Address) -> bool {
        self.memory.read_pod::<u32>(self.layout.epfd).is_ok_and(|epfd| epfd == descriptor.0 as u32)
    }

    /// Callers beyond `findRunnable` tell of an earlier sleep.
    fn by_nearest_caller(
        &self,
        wait: &KernelWait,
        callers: &[(CodeRange, SleepReason)],
    ) -> Option<SleepReason> {
        let stack = self.unwinder.walk_thread(registers(wait));
        let mut pcs =
            stack.pcs.iter().take_while(|&&pc| !self.layout.code.find_runnable.contains(pc));
        pcs.find_map(|&pc| Some(callers.iter().find(|(code, _)| code.contains(pc))?.1))
    }

    /// What the thread's registers lead to, and then its goroutine's stack if they do not lead there.
    fn thread_stack(&self, m: &Machine, wait: Option<&KernelWait>) -> Stack {
        let in_call = m.goroutine.is_some_and(|goroutine| goroutine.status == GStatus::Syscall);
        let wait = wait.filter(|wait| in_call || (m.p.is_some() && !self.is_parked(wait, m)));
        let mut stack = wait.map(|it| self.unwinder.walk_thread(registers(it))).unwrap_or_default();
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
        }
        stack
    }
}

fn is(wait: &KernelWait, sysno: Sysno) -> bool {
    wait.syscall == Some(Syscall(sysno.id() as u16))
}

/// /proc does not show arm64's link register.
fn registers(wait: &KernelWait) -> Registers {
    Registers { pc: wait.pc, sp: wait.sp, link: Address::NULL }
}
