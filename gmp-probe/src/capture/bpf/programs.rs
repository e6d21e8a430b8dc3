//! Loads the BPF programs and attaches them.

use super::kernel;
use crate::{
    capture::{
        Capacity,
        probes::{ProbeSet, is_essential, tick::TickPlan},
    },
    os::errno,
    target::Target,
};
use anyhow::{Context, Result, anyhow};
use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel,
    programs::{
        BtfTracePoint, Iter, PerfEvent, Program, RawTracePoint, RawTracePointRunOptions, TestRun,
        UProbe,
        perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent},
        uprobe::UProbeScope,
    },
};
use aya_obj::btf::BtfKind;
use gmp_probe_common::{kinds::Hook, time::Nanos};
use std::{
    io,
    num::NonZeroU32,
    os::fd::{AsRawFd, BorrowedFd},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(env!("BPF_OBJECT"));

/// The kernel maps it twice into the collector, so it counts double in our resident memory.
const RING_BYTES: u32 = 8 << 20;

/// It does nothing: the interrupt that runs it is all that is wanted.
const TIMER_PROGRAM: &str = "extra_tick";

/// An attachment, which ends when this is dropped. Dropping a uprobe's blocks for about 0.1 s.
pub type Link = Box<dyn Send>;

/// Loaded, and attached to nothing. They reject every task until a process is added to the maps.
pub struct Programs {
    pub bpf: Ebpf,
}

impl Programs {
    pub fn load(capacity: Capacity, tick: TickPlan) -> Result<Self> {
        kernel::check()?;
        let programs = Self::load_object(capacity, tick).map_err(explain)?;
        // The parsed BTF was thousands of small blocks, which glibc would keep for good.
        #[cfg(target_env = "gnu")]
        // SAFETY: it has no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
        Ok(programs)
    }

    fn load_object(capacity: Capacity, tick: TickPlan) -> Result<Self> {
        let raw_btf = kernel::read_btf()?;
        let layout = kernel::layout(&raw_btf, tick.period)?;

        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
        let log_level = if log::log_enabled!(log::Level::Debug) { u8::MAX } else { 0 };
        let bpf = EbpfLoader::new()
            .verifier_log_level(VerifierLogLevel::STATS)
            .override_global("KERNEL", bytemuck::bytes_of(&layout), true)
            .override_global("AYA_LOG_LEVEL", &log_level, true)
            .map_max_entries("RECORDS", RING_BYTES)
            .map_max_entries("PROCESSES", capacity.targets.into())
            .map_max_entries("CONFIGS", capacity.targets.into())
            .map_max_entries("STATES", capacity.targets.into())
            .map_max_entries("THREADS", capacity.threads)
            .map_max_entries("CPUS", cpus.get())
            .load(OBJECT)?;
        // Parsed, it takes 20 MB, so it is not kept.
        let btf = Btf::parse(&raw_btf, Endianness::default())?;
        drop(raw_btf);
        let mut programs = Self { bpf };
        programs.program::<RawTracePoint>("identify")?.load()?;
        programs.program::<Iter>(program_name(Hook::Census))?.load("task", &btf)?;
        let is_a_tracepoint = |hook: &Hook| {
            *hook != Hook::Census
                && !matches!(ProbeSet::of(*hook), ProbeSet::Uprobes | ProbeSet::Faults)
        };
        for hook in Hook::ALL.into_iter().filter(is_a_tracepoint) {
            match programs.load_tracepoint(hook, &btf) {
                Err(error) if is_essential(hook) => return Err(error),
                // Attaching will fail in its turn, if it is ever asked for.
                Err(error) => log::debug!("{error:#}"),
                Ok(()) => {}
            }
        }
        Ok(programs)
    }

    fn program<'a, P>(&'a mut self, name: &str) -> Result<&'a mut P>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = aya::programs::ProgramError>,
    {
        let program =
            self.bpf.program_mut(name).with_context(|| format!("the BPF object has no {name}"))?;
        Ok(program.try_into()?)
    }

    fn load_tracepoint(&mut self, hook: Hook, btf: &Btf) -> Result<()> {
        let name = program_name(hook);
        let program = self.program::<BtfTracePoint>(name)?;
        // Its name before Linux 6.15.
        let is_older = hook == Hook::TimedSleep
            && btf.id_by_type_name_kind("btf_trace_hrtimer_setup", BtfKind::Typedef).is_err();
        program
            .load(if is_older { "hrtimer_init" } else { name }, btf)
            .with_context(|| format!("cannot load the program for {hook}"))?;
        let steps = || program.info().ok()?.verified_instruction_count();
        log::debug!("{hook}: the verifier took {} of its million steps", steps().unwrap_or(0));
        Ok(())
    }

    pub fn attach_tracepoint(&mut self, hook: Hook) -> Result<Link> {
        let attach = |program: &mut BtfTracePoint| -> Result<Link> {
            let id = program.attach()?;
            Ok(Box::new(program.take_link(id)?))
        };
        attach(self.program(program_name(hook))?)
            .with_context(|| format!("cannot attach to {hook}"))
    }

    /// For this process alone: others that run the same file are not patched.
    pub fn attach_uprobe(&mut self, hook: Hook, target: &Target, file_offset: u64) -> Result<Link> {
        let pid = NonZeroU32::new(target.process().pid().0).context("pid 0 is no process")?;
        let attach = |program: &mut UProbe| -> Result<Link> {
            if program.fd().is_err() {
                program.load()?;
            }
            let id =
                program.attach([file_offset], target.probe_path(), UProbeScope::OneProcess(pid))?;
            Ok(Box::new(program.take_link(id)?))
        };
        attach(self.program(program_name(hook))?)
            .with_context(|| format!("cannot attach to {hook}"))
    }

    /// Interrupts each CPU once a `period`.
    pub fn start_timers(&mut self, period: Nanos) -> Result<Vec<Link>> {
        self.on_every_cpu(TIMER_PROGRAM, SoftwareEvent::CpuClock, period.0)
    }

    pub fn watch_major_faults(&mut self) -> Result<Vec<Link>> {
        self.on_every_cpu(program_name(Hook::MajorFault), SoftwareEvent::PageFaultsMaj, 1)
            .context("cannot see which mappings fault")
    }

    /// Has the kernel's totals of every watched thread sent.
    pub fn take_census(&mut self) -> Result<()> {
        let program: &mut Iter = self.program(program_name(Hook::Census))?;
        let id = program.attach()?;
        io::copy(&mut program.take_link(id)?.into_file()?, &mut io::sink())?;
        Ok(())
    }

    fn on_every_cpu(&mut self, name: &str, event: SoftwareEvent, period: u64) -> Result<Vec<Link>> {
        let program: &mut PerfEvent = self.program(name)?;
        if program.fd().is_err() {
            program.load()?;
        }
        let start = |cpu| -> Result<Link> {
            let id = program.attach(
                PerfEventConfig::Software(event),
                PerfEventScope::AllProcessesOneCpu { cpu },
                SamplePolicy::Period(period),
                false,
            )?;
            Ok(Box::new(program.take_link(id)?))
        };
        aya::util::online_cpus().map_err(|(_, error)| error)?.into_iter().map(start).collect()
    }

    /// Leaves the kernel's names for the process with this `/proc` directory in `IDENTIFIED`.
    pub fn identify(&mut self, proc_dir: BorrowedFd) -> Result<()> {
        let mut options = RawTracePointRunOptions::default();
        options.args[0] = proc_dir.as_raw_fd() as u64;
        self.program::<RawTracePoint>("identify")?.test_run(options)?;
        Ok(())
    }
}

fn program_name(hook: Hook) -> &'static str {
    match hook {
        Hook::SchedSwitch => "sched_switch",
        Hook::SchedWaking => "sched_waking",
        Hook::SchedWakeupNew => "sched_wakeup_new",
        Hook::SchedMigrateTask => "sched_migrate_task",
        Hook::SchedProcessExit => "sched_process_exit",
        Hook::SchedProcessExec => "sched_process_exec",
        Hook::Tick => "hrtimer_expire_exit",
        Hook::SoftirqExit => "softirq_exit",
        Hook::SignalGenerate => "signal_generate",
        Hook::FutexEnter => "sys_enter",
        Hook::FutexExit => "sys_exit",
        Hook::TimedSleep => "hrtimer_setup",
        Hook::MajorFault => "major_fault",
        Hook::Census => "census",
        Hook::Stopm => "stopm",
        Hook::Startm => "startm",
        Hook::Handoffp => "handoffp",
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    log::debug!("{error:#}");
    if errno(&error) == Some(libc::EPERM) {
        return anyhow!(
            "no permission to load BPF programs; run gmp-probe with sudo, or in a container give it \
             CAP_BPF and CAP_PERFMON and a seccomp, AppArmor or SELinux profile that allows the bpf \
             syscall (`gmp-probe doctor` lists all that it needs)"
        );
    }
    // A verifier's log runs to hundreds of lines.
    anyhow!(
        "this kernel refuses the probes: {error}: {}; -v shows all that it said",
        error.root_cause()
    )
}
