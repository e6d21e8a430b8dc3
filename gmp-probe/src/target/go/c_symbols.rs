//! The functions in an ELF symbol table.

use super::Elf;
use gmp_probe_common::{ids::Address, layout::CodeRange};
use object::{LittleEndian as LE, elf};

const SYMBOLS_PER_READ: usize = 2048;
const SYMBOL_BYTES: u64 = size_of::<elf::Sym64<LE>>() as u64;

struct Symbol {
    start: Address,
    len: u32,
    name: u32,
}

#[derive(Default)]
pub struct CSymbols {
    by_address: Vec<Symbol>,
    names_offset: u64,
}

impl CSymbols {
    /// Reads up to `limit` entries of `.symtab`, or of `.dynsym` in a stripped file, and leaves
    /// out what lies in `go_text`.
    pub fn read(file: &Elf, go_text: CodeRange, limit: usize) -> Self {
        let of_type = |kind| file.sections().iter().find(|it| it.sh_type.get(LE) == kind);
        let Some(table) = of_type(elf::SHT_SYMTAB).or_else(|| of_type(elf::SHT_DYNSYM)) else {
            return Self::default();
        };
        let Some(names) = file.sections().get(table.sh_link.get(LE) as usize) else {
            return Self::default();
        };
        let count = (table.sh_size.get(LE) / SYMBOL_BYTES).min(limit as u64);
        let mut by_address: Vec<_> = (0..count)
            .step_by(SYMBOLS_PER_READ)
            .flat_map(|first| {
                let offset = table.sh_offset.get(LE).saturating_add(first * SYMBOL_BYTES);
                file.records::<elf::Sym64<LE>>(offset, SYMBOLS_PER_READ.min((count - first) as _))
            })
            .filter(|it| it.st_type() == elf::STT_FUNC && it.st_shndx.get(LE) != elf::SHN_UNDEF)
            .map(|it| Symbol {
                start: file.loaded(it.st_value.get(LE)),
                len: it.st_size.get(LE).try_into().unwrap_or(0),
                name: it.st_name.get(LE),
            })
            .filter(|symbol| symbol.len > 0 && !go_text.contains(symbol.start))
            .collect();
        by_address.sort_unstable_by_key(|symbol| symbol.start);
        Self { by_address, names_offset: names.sh_offset.get(LE) }
    }

    pub fn count(&self) -> usize {
        self.by_address.len()
    }

    /// The function that holds `pc`, and its name.
    pub fn function_at(&self, file: &Elf, pc: Address) -> Option<(CodeRange, String)> {
        const MAX_ALIASES: usize = 16;
        let before = &self.by_address[..self.by_address.partition_point(|it| it.start <= pc)];
        let nearest = before.last()?;
        let code = CodeRange { start: nearest.start, len: nearest.len.into() };
        if !code.contains(pc) {
            return None;
        }
        // Of `__GI___libc_read`, `__read` and `read`, the shortest is the one that people know.
        let aliases = before.iter().rev().take_while(|it| it.start == nearest.start);
        let name = aliases
            .take(MAX_ALIASES)
            .filter_map(|it| file.c_string_in_file(self.names_offset.checked_add(it.name.into())?))
            .min_by_key(String::len)?;
        Some((code, name))
    }
}
