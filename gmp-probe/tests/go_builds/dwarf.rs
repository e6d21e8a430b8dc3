//! The truth about a binary, from the DWARF and the symbols that gmp-probe does without.

use anyhow::{Context, Result};
use gimli::{AttributeValue, EndianSlice, LittleEndian};
use gmp_probe_common::{ids::Address, layout::Offset};
use object::{Object, ObjectSection, ObjectSymbol, read::elf::ElfFile64};
use std::{borrow::Cow, collections::HashMap};

#[derive(Default)]
struct Struct {
    size: u64,
    /// Each field's offset and type.
    fields: HashMap<String, (u64, usize)>,
}

pub struct Oracle<'a> {
    pub elf: ElfFile64<'a>,
    /// Types go by their offset in `.debug_info`.
    structs: HashMap<usize, Struct>,
    typedefs: HashMap<usize, usize>,
    names: HashMap<String, usize>,
}

impl<'a> Oracle<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let elf = ElfFile64::parse(file)?;
        let sections = gimli::DwarfSections::load(|id| match elf.section_by_name(id.name()) {
            Some(section) => section.uncompressed_data(),
            None => Ok(Cow::Borrowed(&[][..])),
        })?;
        let dwarf = sections.borrow(|section| EndianSlice::new(section, LittleEndian));
        let (structs, typedefs, names) = Default::default();
        let mut oracle = Self { elf, structs, typedefs, names };
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            oracle.add_types(dwarf.unit(header)?.unit_ref(&dwarf))?;
        }
        Ok(oracle)
    }

    fn add_types(&mut self, unit: gimli::UnitRef<EndianSlice<LittleEndian>>) -> Result<()> {
        let (mut entries, mut open_struct) = (unit.entries(), 0);
        while let Some(entry) = entries.next_dfs()? {
            let Some(id) = entry.offset().to_debug_info_offset(&unit) else { continue };
            let name = || -> Result<String> {
                let name = entry.attr_value(gimli::DW_AT_name).map(|it| unit.attr_string(it));
                Ok(name.transpose()?.map(|it| it.to_string_lossy().into()).unwrap_or_default())
            };
            let number = |attribute| entry.attr_value(attribute)?.udata_value();
            // Go refers to types by section offset; C, which is of no interest here, does not.
            let its_type = || match entry.attr_value(gimli::DW_AT_type) {
                Some(AttributeValue::DebugInfoRef(offset)) => offset.0,
                _ => 0,
            };
            match entry.tag() {
                gimli::DW_TAG_structure_type => {
                    open_struct = id.0;
                    self.names.insert(name()?, id.0);
                    self.structs.entry(id.0).or_default().size =
                        number(gimli::DW_AT_byte_size).unwrap_or(0);
                }
                gimli::DW_TAG_member => {
                    let offset = number(gimli::DW_AT_data_member_location).unwrap_or(0);
                    let fields = &mut self.structs.entry(open_struct).or_default().fields;
                    fields.insert(name()?, (offset, its_type()));
                }
                gimli::DW_TAG_typedef => drop(self.typedefs.insert(id.0, its_type())),
                _ => {}
            }
        }
        Ok(())
    }

    fn resolve(&self, id: usize) -> Option<&Struct> {
        self.structs.get(&id).or_else(|| self.resolve(*self.typedefs.get(&id)?))
    }

    pub fn size(&self, of: &str) -> Option<u64> {
        Some(self.resolve(*self.names.get(&format!("runtime.{of}"))?)?.size)
    }

    /// The first of the space-separated `paths` that the runtime's struct `of` has.
    pub fn offset(&self, of: &str, paths: &str) -> Offset {
        let follow = |path: &str| {
            let start = (0, *self.names.get(&format!("runtime.{of}"))?);
            path.split('.').try_fold(start, |(base, id), field| {
                let (offset, inner) = self.resolve(id)?.fields.get(field)?;
                Some((base + offset, *inner))
            })
        };
        paths
            .split(' ')
            .find_map(follow)
            .map_or(Offset::ABSENT, |(offset, _)| Offset(offset as u16))
    }

    /// The address of the first of the space-separated `names` that is a symbol.
    pub fn symbol(&self, names: &str) -> Result<Address> {
        let symbol = names.split(' ').find_map(|name| self.elf.symbol_by_name(name));
        Ok(Address(symbol.with_context(|| format!("there is no symbol {names}"))?.address()))
    }
}
