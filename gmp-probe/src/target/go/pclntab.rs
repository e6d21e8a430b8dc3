//! Go's function table, which stripping leaves in place.

use super::{
    Architecture, Elf,
    elf::last_where,
    function::Function,
    module_data::{Format, ModuleData},
};
use gmp_probe_common::{ids::Address, layout::CodeRange};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, PoisonError};

/// The linker lays packages out in dependency order, so the runtime is far inside this limit.
const MAX_FUNCTIONS_SEARCHED: u64 = 200_000;
const MAX_INDEXED_NAMES: usize = 16_384;
const INDEXED_PACKAGES: [&str; 2] = ["runtime.", "time."];

/// The names met so far, on a walk that goes only as far as each look-up needs.
#[derive(Default)]
struct NameIndex {
    next: u64,
    found: FxHashMap<String, u64>,
}

pub(super) struct Pclntab {
    pub elf: Elf,
    pub module: ModuleData,
    pub architecture: Architecture,
    names: Mutex<NameIndex>,
}

impl Pclntab {
    pub fn new(elf: Elf, module: ModuleData, architecture: Architecture) -> Self {
        Self { elf, module, architecture, names: Mutex::default() }
    }

    /// A function's first instruction, and the offset of its record.
    fn index_entry(&self, index: u64) -> Option<(Address, u64)> {
        let table = self.module.function_index;
        if self.module.format == Format::Go116 {
            let entry = table.plus(index.checked_mul(16)?);
            return Some((self.elf.pointer(entry)?, self.elf.value(entry.plus(8))?));
        }
        let [start, record] = self.elf.value::<[u32; 2]>(table.plus(index.checked_mul(8)?))?;
        Some((self.module.text.start.plus(start.into()), record.into()))
    }

    fn function(&self, index: u64) -> Option<Function<'_>> {
        let (start, record) = self.index_entry(index)?;
        let (end, _) = self.index_entry(index + 1)?;
        let code = CodeRange { start, len: end.0.checked_sub(start.0)? };
        Function::read(self, code, self.module.function_records.plus(record))
    }

    pub fn function_at(&self, pc: Address) -> Option<Function<'_>> {
        if !self.module.text.contains(pc) {
            return None;
        }
        let starts_before = |index| Some(self.index_entry(index)?.0 <= pc);
        let function = self.function(last_where(self.module.function_count, starts_before)?)?;
        function.code().contains(pc).then_some(function)
    }

    /// The real body of a function of `INDEXED_PACKAGES`, not the ABI wrapper that shares its name.
    pub fn function_named(&self, name: &str) -> Option<Function<'_>> {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let end = self.module.function_count.min(MAX_FUNCTIONS_SEARCHED);
        while !names.found.contains_key(name) {
            let index = names.next;
            if index >= end || names.found.len() >= MAX_INDEXED_NAMES {
                return None;
            }
            names.next += 1;
            let function = self.function(index)?;
            let met = function.name()?;
            let wanted = INDEXED_PACKAGES.iter().any(|package| met.starts_with(package));
            if wanted && !function.is_generated_wrapper() {
                names.found.entry(met).or_insert(index);
            }
        }
        self.function(names.found[name])
    }
}
