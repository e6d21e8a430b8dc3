//! Loads the BPF programs and attaches them.

use super::{Capacity, kernel, tick::TickPlan};
use crate::target::Target;
use anyhow::{Context, Result, anyhow};
use aya::{
    Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel,
    programs::{
        BtfTracePoint, PerfEvent, Program, RawTracePoint, RawTracePointRunOptions, TestRun, UProbe,
        perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent},
        uprobe::UProbeScope,
    },
};
use gmp_probe_common::kinds::Hook;
use std::{
    io,
    num::NonZeroU32,
    os::fd::{AsRawFd, BorrowedFd},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(env!("BPF_OBJECT"));

/// The kernel maps it twice into the collector, so it counts double in our resident memory.
const RING_BYTES: u32 = 8 << 20;

/// Without these there is no model. The order matters: no switch may be seen before its wake can.
const ESSENTIAL: [Hook; 6] = [
    Hook::SchedProcessExit,
    Hook::SchedProcessExec,
    Hook::SchedWakeupNew,
    Hook::SchedWaking,
    Hook::SchedSwitch,
    Hook::Tick,
];
const OPTIONAL: [Hook; 2] = [Hook::SchedMigrateTask, Hook::SignalGenerate];
pub const FUTEX_HOOKS: [Hook; 2] = [Hook::FutexEnter, Hook::FutexExit];
pub const UPROBE_HOOKS: [Hook; 3] = [Hook::Stopm, Hook::Startm, Hook::Handoffp];

/// An attachment, which ends when this is dropped. Dropping a uprobe's blocks for about 0.1 s.
pub type Link = Box<dyn Send>;

pub struct Programs {
    pub bpf: Ebpf,
    pub attached: Vec<Hook>,
    links: Vec<Link>,
}

impl Programs {
    /// Attaches the base layer, which rejects every task until a process is added to the maps.
    pub fn start(capacity: Capacity, tick: TickPlan) -> Result<Self> {
        kernel::check_release(&kernel::release())?;
        let programs = Self::load(capacity, tick).map_err(explain)?;
        // The parsed BTF was thousands of small blocks, which glibc would keep for good.
        #[cfg(target_env = "gnu")]
        // SAFETY: it has no preconditions.
        unsafe {
            libc::malloc_trim(0)
        };
        Ok(programs)
    }

    fn load(capacity: Capacity, tick: TickPlan) -> Result<Self> {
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
        let mut programs = Self { bpf, attached: Vec::new(), links: Vec::new() };
        programs.program::<RawTracePoint>("identify")?.load()?;
        for hook in FUTEX_HOOKS.into_iter().chain([Hook::SoftirqExit]) {
            // Attaching will fail in its turn, if it is ever asked for.
            if let Err(error) = programs.load_tracepoint(hook, &btf) {
                log::debug!("{error:#}");
            }
        }
        for hook in ESSENTIAL.into_iter().chain(OPTIONAL) {
            match programs
                .load_tracepoint(hook, &btf)
                .and_then(|()| programs.attach_tracepoint(hook))
            {
                Ok(link) => {
                    programs.links.push(link);
                    programs.attached.push(hook);
                }
                Err(error) if OPTIONAL.contains(&hook) => {
                    log::warn!("{error:#}; carrying on without it")
                }
                Err(error) => return Err(error),
            }
        }
        if tick.needs_own_timer {
            programs.start_timers(tick)?;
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
        program.load(name, btf).with_context(|| format!("cannot load the program for {hook}"))?;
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

    fn start_timers(&mut self, tick: TickPlan) -> Result<()> {
        self.program::<PerfEvent>("extra_tick")?.load()?;
        for cpu in aya::util::online_cpus().map_err(|(_, error)| error)? {
            let program: &mut PerfEvent = self.program("extra_tick")?;
            let id = program.attach(
                PerfEventConfig::Software(SoftwareEvent::CpuClock),
                PerfEventScope::AllProcessesOneCpu { cpu },
                SamplePolicy::Period(tick.period.0),
                false,
            )?;
            let link = program.take_link(id)?;
            self.links.push(Box::new(link));
        }
        Ok(())
    }

    /// Leaves the kernel's names for the process with this `/proc` directory in `IDENTIFIED`.
    pub fn identify(&mut self, proc_dir: BorrowedFd) -> Result<()> {
        let mut options = RawTracePointRunOptions::default();
        options.args[0] = proc_dir.as_raw_fd() as u64;
        self.program::<RawTracePoint>("identify")?.test_run(options)?;
        Ok(())
    }

    pub fn detach(&mut self) -> Vec<Link> {
        self.attached.clear();
        std::mem::take(&mut self.links)
    }
}

/// The last part of a hook's name: `sys_enter` for `futex:sys_enter`.
fn program_name(hook: Hook) -> &'static str {
    hook.name().rsplit([':', '.']).next().unwrap_or_default()
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let denied = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if denied.filter_map(io::Error::raw_os_error).any(|errno| errno == libc::EPERM) {
        log::debug!("{error:#}");
        return anyhow!(
            "no permission to load BPF programs; run gmp-probe with sudo, or in a container give \
             it CAP_BPF and CAP_PERFMON (`gmp-probe doctor` lists all that it needs)"
        );
    }
    // A verifier's log runs to hundreds of lines.
    log::debug!("{error:#}");
    anyhow!(
        "this kernel refuses the probes: {error}: {}; -v shows all that it said",
        error.root_cause()
    )
}
