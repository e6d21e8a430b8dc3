//! What /proc and its M say of a sleeping thread.

use super::{GStatus, Machine, Reader};
use crate::target::process::KernelWait;
use gmp_probe_common::{
    ids::{Address, Syscall},
    kinds::{Activity, Role, SleepReason},
    rules::Sleeper,
};
use syscalls::Sysno;

#[derive(Clone, Copy)]
pub(super) struct Asleep<'a> {
    pub reader: &'a Reader<'a>,
    pub wait: KernelWait,
    pub m: Option<&'a Machine>,
}

impl Asleep<'_> {
    fn is_in(&self, sysno: Sysno) -> bool {
        self.wait.syscall == Some(Syscall(sysno.id() as u16))
    }

    fn callers(&self) -> impl Iterator<Item = Address> {
        self.reader.unwinder.walk_thread(self.wait).pcs.into_iter()
    }
}

impl Sleeper for Asleep<'_> {
    fn role(&self) -> Role {
        self.m.map_or(Role::CThread, |m| m.role)
    }

    fn pc(&self) -> Address {
        self.wait.pc
    }

    fn is_in_syscall(&self) -> bool {
        self.wait.syscall.is_some()
    }

    fn is_parked(&self) -> bool {
        let park = self.m.map(|m| m.address.field(self.reader.layout.m.park));
        self.is_in(Sysno::futex) && Some(self.wait.first_argument) == park
    }

    fn is_polling(&mut self) -> bool {
        let epfd = || self.reader.memory.read_pod::<u32>(self.reader.layout.epfd).ok();
        self.is_in(Sysno::epoll_pwait) && epfd() == Some(self.wait.first_argument.0 as u32)
    }

    fn activity(&mut self) -> Activity {
        let Some(m) = self.m.filter(|m| !m.flags.in_cgo) else { return Activity::Cgo };
        match m.goroutine.map(|goroutine| goroutine.status) {
            Some(GStatus::Syscall) => Activity::Syscall,
            Some(_) => Activity::Goroutine,
            None => Activity::Scheduler,
        }
    }

    fn park_reason(&mut self) -> Option<SleepReason> {
        let Reader { layout, memory, .. } = self.reader;
        let reason = self.callers().find_map(|caller| layout.code.why_parked(caller))?;
        // A thread that parked for a stop joins the idle ones, and sleeps on after the restart.
        let has_restarted = || {
            memory
                .read_pod::<u8>(layout.sched.address.field(layout.sched.gcwaiting))
                .is_ok_and(|it| it == 0)
        };
        Some(if reason == SleepReason::StopTheWorld && has_restarted() {
            SleepReason::Idle
        } else {
            reason
        })
    }

    fn futex_reason(&mut self) -> Option<SleepReason> {
        self.callers().find_map(|caller| self.reader.layout.code.why_on_futex(caller))
    }
}
