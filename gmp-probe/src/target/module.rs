//! Finds the file that holds a process's Go runtime.

use super::{
    TargetError,
    go::{BinaryError, Elf, GoBinary},
    paged_file::PagedFile,
    process::{Mapping, Process},
};
use std::fs::File;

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
        let executable = process.executable_path()?;
        let mut mappings = process.mappings()?;
        mappings.retain(|mapping| mapping.executable && mapping.inode != 0);
        mappings.dedup_by_key(|mapping| mapping.inode);
        mappings.sort_by_key(|mapping| mapping.path != executable);
        for mapping in mappings {
            let opened = process.open_mapping(&mapping).and_then(|it| Ok((it.try_clone()?, it)));
            let (copy, file) = match opened {
                Ok(files) => files,
                Err(error) if mapping.path == executable => return Err(TargetError::File(error)),
                // A JIT's memfd, a device, or a library that has just been closed.
                Err(_) => continue,
            };
            match mapped_elf(copy, &mapping).and_then(GoBinary::parse) {
                Ok(binary) => return Ok(Self { binary, file, mapping }),
                Err(error) => match TargetError::from_binary(process, error) {
                    TargetError::NotGo { .. } => {}
                    unsupported => return Err(unsupported),
                },
            }
        }
        Err(TargetError::from_binary(process, BinaryError::NotGo))
    }
}

/// `file` at the addresses that its executable `mapping` gives it.
pub(super) fn mapped_elf(file: File, mapping: &Mapping) -> Result<Elf, BinaryError> {
    let elf = Elf::parse(Box::new(PagedFile::new(file)))?;
    elf.mapped_at(mapping.start..mapping.end, mapping.offset).ok_or(BinaryError::NotGo)
}
