//! Finds the file that holds a process's Go runtime.

use super::{
    TargetError,
    go::{BinaryError, Elf, GoBinary},
    paged_file::PagedFile,
    process::{Mapping, Process, ProcessError},
};
use std::{
    fs::File,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

const MAX_OTHER_RUNTIMES: usize = 8;
const MAX_FILES: usize = 2048;
/// The kernel tells a parent that its child has called exec before it maps the new program.
const EXEC_PATIENCE: Duration = Duration::from_millis(250);

/// The executable, or a `c-shared` library, at its addresses in one process.
pub struct GoModule {
    pub binary: GoBinary,
    pub file: File,
    /// Of its code.
    pub mapping: Mapping,
}

impl GoModule {
    /// Tries the executable, then each library. Reads headers only, so it suits a scan of all
    /// processes.
    pub fn find(process: &Process) -> Result<Self, TargetError> {
        let (executable, mappings) = code_mappings(process)?;
        for mapping in mappings.into_iter().take(MAX_FILES) {
            let is_library = mapping.path != executable;
            let opened = process.open_mapping(&mapping).and_then(|it| Ok((it.try_clone()?, it)));
            let (copy, file) = match opened {
                Ok(files) => files,
                // A device, or a library that has just been closed.
                Err(_) if is_library => continue,
                Err(error) => return Err(TargetError::File(error)),
            };
            let binary = match mapped_elf(copy, &mapping) {
                // Without sections all data must be searched: too dear to do for every library.
                Ok(elf) if is_library && !elf.has_sections() => continue,
                elf => elf.and_then(GoBinary::parse),
            };
            match binary {
                Ok(binary) => return Ok(Self { binary, file, mapping }),
                Err(BinaryError::NotGo) => {}
                Err(error) => return Err(TargetError::from_binary(process, error)),
            }
        }
        Err(TargetError::from_binary(process, BinaryError::NotGo))
    }

    /// The names of the libraries that have a scheduler of their own, as a plugin has not.
    pub fn other_runtimes(&self, process: &Process) -> Vec<String> {
        let has_runtime = |mapping: &Mapping| {
            let elf = mapped_elf(process.open_mapping(mapping).ok()?, mapping).ok();
            let binary = GoBinary::parse(elf.filter(Elf::has_sections)?).ok()?;
            binary.runtime_function("runtime.schedinit").map(|_| mapping.name())
        };
        let (_, mappings) = code_mappings(process).unwrap_or_default();
        let others = mappings.iter().take(MAX_FILES).filter(|it| it.inode != self.mapping.inode);
        others.filter_map(has_runtime).take(MAX_OTHER_RUNTIMES).collect()
    }
}

/// The executable's path, and a mapping of each file's code, the executable's first.
fn code_mappings(process: &Process) -> Result<(PathBuf, Vec<Mapping>), ProcessError> {
    let started = Instant::now();
    loop {
        let executable = process.executable_path()?;
        let mut mappings = process.mappings()?;
        mappings.retain(|mapping| mapping.executable && mapping.inode != 0);
        mappings.dedup_by_key(|mapping| mapping.inode);
        mappings.sort_by_key(|mapping| mapping.path != executable);
        let is_mapped = mappings.first().is_some_and(|mapping| mapping.path == executable);
        if is_mapped || started.elapsed() > EXEC_PATIENCE {
            return Ok((executable, mappings));
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// `file` at the addresses that its executable `mapping` gives it.
pub(super) fn mapped_elf(file: File, mapping: &Mapping) -> Result<Elf, BinaryError> {
    let elf = Elf::parse(Box::new(PagedFile::new(file)))?;
    elf.mapped_at(mapping.start..mapping.end, mapping.offset).ok_or(BinaryError::NotGo)
}
