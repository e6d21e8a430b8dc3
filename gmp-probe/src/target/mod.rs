//! The traced process and its Go binary.

pub mod discover;
mod error;
pub mod go;
mod module;
mod paged_file;
pub mod process;
pub mod snapshot;
mod symbols;
mod symbols_c;
mod validate;
pub mod waits;

pub use error::TargetError;
pub use module::GoModule;
pub use symbols::{RawStack, Symboliser};

use crate::event::{GcState, LatencyBucket};
use gmp_probe_common::{ids::Pid, layout::GoLayout, time::Nanos};
use go::{BinaryError, GSlot, GcLayout, Globals, GoBinary, GoVersion, ProbeSites, TimeHistogram};
use process::{MemoryError, Process};
use std::{fmt, os::fd::AsRawFd, path::PathBuf, sync::Arc};
use validate::{Failure, Validator};

/// A Go process whose layout is known, and agrees with its memory. It lasts until an exec.
pub struct Target {
    process: Arc<Process>,
    module: Arc<GoModule>,
    globals: Globals,
    layout: GoLayout,
    time_to_run: Option<TimeHistogram>,
    gc: Option<GcLayout>,
}

impl Target {
    pub fn open(process: impl Into<Arc<Process>>) -> Result<Self, TargetError> {
        let process = process.into();
        let module = Arc::new(GoModule::find(&process)?);
        let read = |binary: &GoBinary| {
            let globals = binary.globals()?;
            Ok((globals, binary.layout(&globals)?, binary.g_slot()?))
        };
        let (globals, layout, g_slot) =
            read(&module.binary).map_err(|error| unsupported(&process, &module, error))?;
        let time_to_run = module.binary.time_to_run(&globals);
        let gc = module.binary.gc_layout();
        let unchecked = Self { process, module, globals, layout, time_to_run, gc };
        Box::new(Starting { unchecked, g_slot }).retry()
    }

    pub fn process(&self) -> &Arc<Process> {
        &self.process
    }

    /// Functions, struct fields and the other variables, at their run-time addresses.
    pub fn binary(&self) -> &GoBinary {
        &self.module.binary
    }

    /// The process's, or its file's once it has exited.
    pub fn name(&self) -> String {
        self.process.name_now().unwrap_or_else(|| self.module.mapping.name())
    }

    /// The libraries in the process that have a Go runtime of their own, which goes unwatched.
    pub fn other_runtimes(&self) -> Vec<String> {
        self.module.other_runtimes(&self.process)
    }

    pub fn layout(&self) -> &GoLayout {
        &self.layout
    }

    pub fn globals(&self) -> &Globals {
        &self.globals
    }

    pub fn go_version(&self) -> &GoVersion {
        self.binary().version()
    }

    /// As it is now.
    pub fn gomaxprocs(&self) -> Result<u32, MemoryError> {
        self.process.memory().read_pod(self.globals.gomaxprocs)
    }

    /// Offsets in the file at [`Self::probe_path`]. All else works without them.
    pub fn probe_sites(&self) -> Result<ProbeSites, BinaryError> {
        self.binary().probe_sites()
    }

    /// Names the mapped file, even a deleted one, for as long as this target lives.
    pub fn probe_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.module.file.as_raw_fd()).into()
    }

    /// How long runnable goroutines have waited since the program began, by the runtime's own
    /// sample of one transition in eight. Empty buckets are left out.
    pub fn time_to_run(&self) -> Option<Vec<LatencyBucket>> {
        let histogram = self.time_to_run?;
        let mut counts = vec![0_u64; histogram.bucket_count()];
        self.process
            .memory()
            .read(histogram.address, bytemuck::cast_slice_mut(&mut counts))
            .ok()?;
        Some(histogram.buckets(&counts))
    }

    pub fn gc_state(&self) -> Option<GcState> {
        let (at, memory) = (self.gc?, self.process.memory());
        let word = |address| memory.read_pod::<u64>(address).ok();
        Some(GcState {
            cycles: memory.read_pod::<u32>(at.cycles).ok()?.into(),
            paused: Nanos(word(at.paused)?),
            gogc: memory.read_pod::<i32>(at.gogc).ok()?.try_into().ok(),
            memory_limit: at.memory_limit.and_then(word).filter(|&limit| limit < i64::MAX as u64),
            live_heap: word(at.live_heap)?,
            heap_goal: word(at.heap_goal)?,
        })
    }

    pub fn symboliser(&self) -> Symboliser {
        Symboliser::new(self)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target(pid {}, {})", self.process.pid(), self.go_version())
    }
}

/// A Go process whose binary has been read, but whose runtime was not yet there to check it by.
#[derive(Debug)]
pub struct Starting {
    unchecked: Target,
    g_slot: GSlot,
}

impl Starting {
    pub fn pid(&self) -> Pid {
        self.unchecked.process.pid()
    }

    /// Reads two words of the process if it has still not started.
    pub fn retry(self: Box<Self>) -> Result<Target, TargetError> {
        let Target { process, module, globals, layout, .. } = &self.unchecked;
        let memory = process.memory();
        match (Validator { memory, layout, globals }).validate() {
            Ok(()) => {}
            Err(Failure::NotStarted) => return Err(TargetError::NotStarted(self)),
            Err(Failure::Memory(error)) => return Err(error.into()),
            Err(Failure::Broken(rule)) => {
                let reason = format!("its memory fails the check that {rule}");
                return Err(unsupported(process, module, BinaryError::Unsupported(reason)));
            }
        }
        let Self { unchecked: mut target, g_slot } = *self;
        target.layout.g_slot = match g_slot {
            GSlot::Register => 0,
            GSlot::Fixed(distance) => distance,
            GSlot::StoredAt(address) => memory.read_pod(address)?,
        };
        Ok(target)
    }
}

fn unsupported(process: &Process, module: &GoModule, error: BinaryError) -> TargetError {
    let reason = format!("it was built with {}, and {error}", module.binary.version());
    TargetError::from_binary(process, BinaryError::Unsupported(reason))
}
