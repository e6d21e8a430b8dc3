//! A process's threads, as the kernel sees them.

use super::{Process, ProcessError, proc_dir::field};
use gmp_probe_common::{
    ids::{Address, Syscall, Tid},
    time::Nanos,
};
use procfs::process::Stat;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub tid: Tid,
    /// The tid inside the process's own pid namespace, which is what `m.procid` holds.
    pub inner_tid: u32,
    pub state: TaskState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// On a CPU, or waiting for one.
    Runnable,
    Asleep,
    /// By a signal or a debugger.
    Stopped,
}

/// Where a thread that is off the run queue entered the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelWait {
    /// `None` after a fault or an interrupt.
    pub syscall: Option<Syscall>,
    pub first_argument: Address,
    pub sp: Address,
    pub pc: Address,
}

impl Process {
    /// Leaves out the threads that exit meanwhile.
    pub fn threads(&self) -> Result<Vec<Task>, ProcessError> {
        let tids = self.dir.entries("task")?;
        Ok(tids.iter().filter_map(|tid| self.thread(Tid(tid.parse().ok()?))).collect())
    }

    pub fn has_thread(&self, tid: Tid) -> bool {
        let task = self.dir.handle(&format!("task/{tid}"));
        !task.is_err_and(|error| matches!(self.dir.error(error), ProcessError::NotFound(_)))
    }

    pub fn thread(&self, tid: Tid) -> Option<Task> {
        let status = self.dir.text(&format!("task/{tid}/status")).ok()?;
        let state = match field::<String>(&status, "State")?.chars().next()? {
            'R' => TaskState::Runnable,
            'T' | 't' => TaskState::Stopped,
            'Z' | 'X' => return None,
            _ => TaskState::Asleep,
        };
        let tids = field::<String>(&status, "NSpid");
        let inner_tid = tids.and_then(|tids| tids.split_whitespace().last()?.parse().ok());
        Some(Task { tid, inner_tid: inner_tid.unwrap_or(tid.0), state })
    }

    /// How long the thread has been on a CPU.
    pub fn thread_cpu_time(&self, tid: Tid) -> Result<Nanos, ProcessError> {
        let stat: Stat = self.dir.parse(&format!("task/{tid}/stat"))?;
        Ok(Nanos::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second())
    }

    pub fn thread_count(&self) -> Result<u32, ProcessError> {
        self.dir.status_field("Threads")
    }

    /// `None` if the thread is running or gone. Another user's threads need CAP_DAC_READ_SEARCH.
    pub fn kernel_wait(&self, tid: Tid) -> Result<Option<KernelWait>, ProcessError> {
        match self.dir.text(&format!("task/{tid}/syscall")) {
            Ok(line) => Ok(KernelWait::parse(&line)),
            Err(ProcessError::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl KernelWait {
    /// The line is `running`, `-1 SP PC`, or `NUMBER ARGUMENTS... SP PC`.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let syscall = u16::try_from(words.next()?.parse::<i64>().ok()?).ok().map(Syscall);
        let address = |word: &str| u64::from_str_radix(word.get(2..)?, 16).ok().map(Address);
        let pc = address(words.next_back()?)?;
        let sp = address(words.next_back()?)?;
        let first_argument = words.next().and_then(address).unwrap_or_default();
        Some(Self { syscall, first_argument, sp, pc })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_three_forms_of_the_syscall_file_are_understood() {
        let (sp, pc) = (Address(0x70), Address(0x40));
        assert_eq!(
            KernelWait::parse("202 0xc0 0x80 0x0 0x0 0x0 0x0 0x70 0x40\n"),
            Some(KernelWait { syscall: Some(Syscall(202)), first_argument: Address(0xc0), sp, pc })
        );
        assert_eq!(
            KernelWait::parse("-1 0x70 0x40\n"),
            Some(KernelWait { syscall: None, first_argument: Address::NULL, sp, pc })
        );
        assert_eq!(KernelWait::parse("running\n"), None);
    }
}
