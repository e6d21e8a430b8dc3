//! `runtime.firstmoduledata`: the linker's directory of a Go binary.

use super::{Elf, GoVersion};
use gmp_probe_common::{ids::Address, layout::CodeRange};
use std::ops::Range;

/// The generations of pclntab, named for the release that introduced each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Go116,
    Go118,
    Go120,
}

// Word indices, the same in every supported release.
const FUNCTION_NAMES: usize = 1;
const COMPILATION_UNITS: usize = 4;
const FILE_NAMES: usize = 7;
const PC_TABLES: usize = 10;
const FUNCTION_RECORDS: usize = 13;
const FUNCTION_INDEX: usize = 16;
const TEXT: usize = 22;
/// The starts of `noptrdata`, `data`, `bss` and `noptrbss`. Each is followed by its end.
const VARIABLES: [usize; 4] = [24, 26, 28, 30];
/// Where `textsectmap` may be.
const TEXT_SECTIONS: Range<usize> = 36..64;

pub(super) struct ModuleData {
    pub format: Format,
    pub function_names: Address,
    pub compilation_units: Address,
    pub file_names: Address,
    pub pc_tables: Address,
    pub function_records: Address,
    pub function_index: Address,
    pub function_count: u64,
    /// What funcdata offsets count from. Unused in Go 1.17, which has pointers.
    pub funcdata_base: Option<Address>,
    /// Not `.text`, which an external linker begins with C code.
    pub text: CodeRange,
    variables: Vec<Range<Address>>,
}

impl ModuleData {
    pub fn find(elf: &Elf, version: &GoVersion) -> Option<Self> {
        let regions = elf.data_regions(&[".go.module", ".noptrdata"]);
        elf.scan(&regions, size_of::<[u64; TEXT]>(), |at, bytes| {
            // Lengths and capacities need no relocation, so they are a cheap first test.
            let word = |index: usize| &bytes[index * 8..][..8];
            let is_full_slice = |at| word(at + 1) == word(at + 2) && word(at + 1) != [0; 8];
            let tables = [FUNCTION_NAMES, COMPILATION_UNITS, FILE_NAMES, PC_TABLES];
            tables.into_iter().all(is_full_slice).then(|| Self::read(elf, version, at))?
        })
    }

    /// Whether `address` is that of a global variable, as opposed to a constant or code.
    pub fn is_variable(&self, address: Address) -> bool {
        self.variables.iter().any(|section| section.contains(&address))
    }

    fn read(elf: &Elf, version: &GoVersion, at: Address) -> Option<Self> {
        let word = |index: usize| at.plus(index as u64 * 8);
        let pointer = |index| elf.pointer(word(index));
        let header = pointer(0)?;
        let format = match elf.value::<u32>(header)? {
            0xffff_fffa => Format::Go116,
            0xffff_fff0 => Format::Go118,
            0xffff_fff1 => Format::Go120,
            _ => return None,
        };
        let function_count = elf.value::<u64>(header.plus(8))?;
        // The index has one more entry, for the end of the last function.
        if elf.value::<u64>(word(FUNCTION_INDEX + 1))?.checked_sub(1)? != function_count {
            return None;
        }
        // The words between the variables and `textsectmap` change often. That slice has one
        // element on our architectures, and `gofunc` precedes it, or `epclntab` from Go 1.26.
        let is_text_sections = |&index: &usize| elf.value(word(index + 1)) == Some([1_u64, 1]);
        let distance = if version.minor() < 26 { 1 } else { 2 };
        let funcdata_base =
            TEXT_SECTIONS.into_iter().find(is_text_sections).and_then(|it| pointer(it - distance));
        let start = pointer(TEXT)?;
        let variables = VARIABLES.map(|index| Some(pointer(index)?..pointer(index + 1)?));
        Some(Self {
            format,
            function_names: pointer(FUNCTION_NAMES)?,
            compilation_units: pointer(COMPILATION_UNITS)?,
            file_names: pointer(FILE_NAMES)?,
            pc_tables: pointer(PC_TABLES)?,
            function_records: pointer(FUNCTION_RECORDS)?,
            function_index: pointer(FUNCTION_INDEX)?,
            function_count,
            funcdata_base,
            text: CodeRange { start, len: pointer(TEXT + 1)?.0.checked_sub(start.0)? },
            variables: variables.into_iter().collect::<Option<_>>()?,
        })
    }
}
