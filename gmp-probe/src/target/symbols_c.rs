//! Names addresses outside the main Go module, from the tables of the mapped files.

use super::{
    GoModule,
    go::{CSymbols, Elf, GoBinary},
    module::mapped_elf,
    process::{Mapping, Process},
};
use crate::{
    event::{Frame, Origin},
    sanitise::sanitise,
};
use gmp_probe_common::{ids::Address, layout::CodeRange};
use std::{
    cell::OnceCell,
    mem::take,
    sync::Arc,
    time::{Duration, Instant},
};

/// An unknown address may be a library loaded since, but is usually garbage from C code without
/// frame pointers. So look again no more often than this.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// Each holds a descriptor and its symbols. Further files are named by offset.
const MAX_OPEN_FILES: usize = 64;
/// In all files together, at 16 bytes each.
const MAX_SYMBOLS: usize = 2 << 20;

struct Object {
    mapping: Mapping,
    file: OnceCell<Option<(Elf, CSymbols)>>,
    plugin: OnceCell<Option<GoBinary>>,
}

pub(super) struct CCode {
    process: Arc<Process>,
    module: Arc<GoModule>,
    /// The executable mappings, in order of address.
    objects: Vec<Object>,
    refreshed: Option<Instant>,
}

impl CCode {
    pub fn new(process: Arc<Process>, module: Arc<GoModule>) -> Self {
        let mut code = Self { process, module, objects: Vec::new(), refreshed: None };
        code.read_mappings();
        code
    }

    /// The Go plugin whose code is at `pc`.
    pub fn plugin_at(&self, pc: Address) -> Option<&GoBinary> {
        let object = self.object_at(pc).filter(|it| it.mapping != self.module.mapping)?;
        let open = || {
            self.file(object).filter(|(elf, _)| elf.has_sections())?;
            let file = self.process.open_mapping(&object.mapping).ok()?;
            mapped_elf(file, &object.mapping)
                .and_then(|elf| self.module.binary.parse_plugin(elf))
                .ok()
        };
        object.plugin.get_or_init(open).as_ref().filter(|plugin| plugin.text().contains(pc))
    }

    pub fn frame(&self, pc: Address) -> Option<Frame> {
        let object = self.object_at(pc)?;
        let Mapping { start, offset, .. } = object.mapping;
        let file = object.mapping.name();
        let function = match self.function_at(pc) {
            Some((_, name)) => sanitise(name),
            None if file.is_empty() => pc.to_string(),
            None => format!("{file}+{:#x}", offset.wrapping_add(pc.0 - start.0)),
        };
        Some(Frame { function, file, line: 0, origin: Origin::C, dependency: false })
    }

    /// Whether `word` follows a call, other than one that the function at `leaf` made itself.
    pub fn may_return_to(&mut self, leaf: Address, word: Address) -> bool {
        let preceding_code = || {
            let (elf, _) = self.file(self.object_at(word)?)?;
            elf.value(Address(word.0.checked_sub(8)?))
        };
        preceding_code().is_some_and(|code| self.module.binary.architecture().ends_in_call(&code))
            && !self.function_at(leaf).is_some_and(|(code, _)| code.contains(word))
    }

    fn function_at(&self, pc: Address) -> Option<(CodeRange, String)> {
        let (elf, symbols) = self.file(self.object_at(pc)?)?;
        symbols.function_at(elf, pc)
    }

    fn object_at(&self, pc: Address) -> Option<&Object> {
        let index = self.objects.partition_point(|object| object.mapping.end <= pc);
        self.objects.get(index).filter(|object| object.mapping.contains(pc))
    }

    fn file<'a>(&'a self, object: &'a Object) -> Option<&'a (Elf, CSymbols)> {
        let open = || {
            let open_files = || self.objects.iter().filter_map(|it| it.file.get()?.as_ref());
            let file = if object.mapping == self.module.mapping {
                self.module.file.try_clone().ok()?
            } else if object.mapping.inode != 0 && open_files().count() < MAX_OPEN_FILES {
                self.process.open_mapping(&object.mapping).ok()?
            } else {
                return None;
            };
            let elf = mapped_elf(file, &object.mapping).ok()?;
            let held: usize = open_files().map(|(_, symbols)| symbols.count()).sum();
            let symbols = CSymbols::read(&elf, self.module.binary.text(), MAX_SYMBOLS - held);
            Some((elf, symbols))
        };
        object.file.get_or_init(open).as_ref()
    }

    /// Looks for a library that has been loaded since, if `pc` is in none that is known.
    pub fn notice(&mut self, pc: Address) {
        let is_due = self.refreshed.is_none_or(|last| last.elapsed() >= REFRESH_INTERVAL);
        if is_due && self.object_at(pc).is_none() {
            self.read_mappings();
            self.refreshed = Some(Instant::now());
        }
    }

    /// Keeps what it has once the target has exited or run another program.
    fn read_mappings(&mut self) {
        let mut mappings = self.process.mappings().unwrap_or_default();
        mappings.retain(|mapping| mapping.executable);
        if !mappings.iter().any(|mapping| mapping.inode == self.module.mapping.inode) {
            return;
        }
        let mut old = take(&mut self.objects);
        self.objects.extend(mappings.into_iter().map(|mapping| {
            let known = old.binary_search_by_key(&mapping.start, |object| object.mapping.start);
            let known = known.ok().filter(|&index| old[index].mapping == mapping);
            let (file, plugin) = known
                .map_or_default(|index| (take(&mut old[index].file), take(&mut old[index].plugin)));
            Object { mapping, file, plugin }
        }));
    }
}
