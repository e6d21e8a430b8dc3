//! An ELF file, read lazily at the addresses that it has in a process.

use super::{Architecture, BinaryError, Source};
use bytemuck::Pod;
use gmp_probe_common::ids::Address;
use object::{LittleEndian as LE, elf};
use std::ops::Range;

const MAX_SEGMENTS: usize = 256;
const MAX_SECTIONS: usize = 1024;
const MAX_DYNAMIC_ENTRIES: usize = 1024;
/// Longer names, which only generic instantiations and C++ have, are cut.
const MAX_NAME_BYTES: usize = 1024;

/// The part of a `PT_LOAD` segment that the file backs.
struct Segment {
    linked_at: u64,
    offset: u64,
    len: u64,
    flags: elf::ProgramFlags,
}

/// The `RELATIVE` relocations, which linkers sort by address.
#[derive(Default)]
struct Relocations {
    linked_at: u64,
    count: u64,
}

pub struct Elf {
    source: Box<dyn Source>,
    header: elf::FileHeader64<LE>,
    segments: Vec<Segment>,
    sections: Vec<elf::SectionHeader64<LE>>,
    relocations: Relocations,
    bias: u64,
}

impl Elf {
    /// Reads the headers alone. Addresses are the linker's until [`Self::mapped_at`] moves them.
    pub fn parse(source: Box<dyn Source>) -> Result<Self, BinaryError> {
        let header = *records::<elf::FileHeader64<LE>>(&*source, 0, 1)
            .first()
            .filter(|header| header.e_ident.magic == elf::ELFMAG)
            .ok_or(BinaryError::NotGo)?;
        if (header.e_ident.class, header.e_ident.data) != (elf::ELFCLASS64, elf::ELFDATA2LSB) {
            return Err(BinaryError::Unsupported("it is not a 64-bit program".into()));
        }
        let program_headers: Vec<elf::ProgramHeader64<LE>> = records(
            &*source,
            header.e_phoff.get(LE),
            usize::from(header.e_phnum.get(LE)).min(MAX_SEGMENTS),
        );
        let of_type = |kind| program_headers.iter().filter(move |it| it.p_type.get(LE) == kind);
        let segments = of_type(elf::PT_LOAD)
            .map(|it| Segment {
                linked_at: it.p_vaddr.get(LE),
                offset: it.p_offset.get(LE),
                len: it.p_filesz.get(LE),
                flags: it.p_flags.get(LE),
            })
            .collect();
        let relocations = of_type(elf::PT_DYNAMIC)
            .next()
            .map(|dynamic| relative_relocations(&*source, dynamic.p_offset.get(LE)))
            .unwrap_or_default();
        let sections = records(
            &*source,
            header.e_shoff.get(LE),
            usize::from(header.e_shnum.get(LE)).min(MAX_SECTIONS),
        );
        Ok(Self { source, header, segments, sections, relocations, bias: 0 })
    }

    /// Moves every address to where a process has it, given one of its executable mappings.
    pub fn mapped_at(mut self, mapping: Range<Address>, file_offset: u64) -> Option<Self> {
        let mapped_end = file_offset.saturating_add(mapping.end.0.saturating_sub(mapping.start.0));
        let segment = self.segments.iter().find(|it| {
            it.flags.contains(elf::PF_X)
                && it.offset < mapped_end
                && file_offset < it.offset.saturating_add(it.len)
        })?;
        let linked_at = segment.linked_at.wrapping_sub(segment.offset).wrapping_add(file_offset);
        self.bias = mapping.start.0.wrapping_sub(linked_at);
        Some(self)
    }

    pub fn architecture(&self) -> Option<Architecture> {
        match self.header.e_machine.get(LE) {
            elf::EM_X86_64 => Some(Architecture::Amd64),
            elf::EM_AARCH64 => Some(Architecture::Arm64),
            _ => None,
        }
    }

    /// The file offset of `address`, and how many bytes of its segment follow.
    fn locate(&self, address: Address) -> Option<(u64, u64)> {
        let linked_at = address.0.wrapping_sub(self.bias);
        self.segments.iter().find_map(|segment| {
            let inside = linked_at.checked_sub(segment.linked_at).filter(|&it| it < segment.len)?;
            Some((segment.offset.checked_add(inside)?, segment.len - inside))
        })
    }

    pub fn file_offset(&self, address: Address) -> Option<u64> {
        self.locate(address).map(|(offset, _)| offset)
    }

    /// Fills the start of `buffer`, as far as the segment goes, and returns that part.
    pub fn read<'a>(&self, address: Address, buffer: &'a mut [u8]) -> &'a [u8] {
        let Some((offset, available)) = self.locate(address) else { return &[] };
        let wanted = available.min(buffer.len() as u64) as usize;
        let len = self.source.read_at(offset, &mut buffer[..wanted]);
        &buffer[..len]
    }

    pub fn value<T: Pod>(&self, address: Address) -> Option<T> {
        let mut value = T::zeroed();
        let len = self.read(address, bytemuck::bytes_of_mut(&mut value)).len();
        (len == size_of::<T>()).then_some(value)
    }

    /// The non-null pointer that the loader leaves at `address`.
    pub fn pointer(&self, address: Address) -> Option<Address> {
        // A word that has a relocation may hold anything in the file: lld leaves it zero, and GNU
        // ld on arm64 counts the addend twice.
        let linked =
            self.addend(address.0.wrapping_sub(self.bias)).or_else(|| self.value(address))?;
        (linked != 0).then(|| self.loaded(linked))
    }

    fn addend(&self, linked_at: u64) -> Option<u64> {
        let table = self.loaded(self.relocations.linked_at);
        let entry = |index: u64| self.value::<[u64; 3]>(table.plus(index.wrapping_mul(24)));
        let index =
            last_where(self.relocations.count, |index| Some(entry(index)?[0] <= linked_at))?;
        let [place, _, addend] = entry(index)?;
        (place == linked_at).then_some(addend)
    }

    pub(super) fn loaded(&self, linked_at: u64) -> Address {
        Address(linked_at).plus(self.bias)
    }

    /// `len` bytes of text, cut to a sane length.
    pub(super) fn string(&self, address: Address, len: u64) -> Option<String> {
        let mut bytes = vec![0; len.min(MAX_NAME_BYTES as u64) as usize];
        let whole = self.read(address, &mut bytes).len() == bytes.len();
        whole.then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The Go `string` whose header is at `header`.
    pub(super) fn go_string(&self, header: Address) -> Option<String> {
        self.string(self.pointer(header)?, self.value(header.plus(8))?)
    }

    pub(super) fn c_string(&self, address: Address) -> Option<String> {
        self.c_string_in_file(self.file_offset(address)?)
    }

    pub(super) fn c_string_in_file(&self, offset: u64) -> Option<String> {
        let mut name = Vec::new();
        let mut chunk = [0; 128];
        while name.len() < MAX_NAME_BYTES {
            let len = self.source.read_at(offset.checked_add(name.len() as u64)?, &mut chunk);
            match memchr::memchr(0, &chunk[..len]) {
                Some(end) => {
                    name.extend_from_slice(&chunk[..end]);
                    break;
                }
                None if len == 0 => return None,
                None => name.extend_from_slice(&chunk[..len]),
            }
        }
        Some(String::from_utf8_lossy(&name).into_owned())
    }

    /// Where to look for writable data: the first of the sections `names` that exists or, in a
    /// file without section headers, all writable segments.
    pub(super) fn data_regions(&self, names: &[&str]) -> Vec<Range<Address>> {
        let region = |linked_at, len| self.loaded(linked_at)..self.loaded(linked_at).plus(len);
        let Some(section_names) = self.section_names() else {
            let writable = self.segments.iter().filter(|it| it.flags.contains(elf::PF_W));
            return writable.map(|it| region(it.linked_at, it.len)).collect();
        };
        let name_of = |section: &elf::SectionHeader64<LE>| {
            let name = u64::from(section.sh_name.get(LE));
            self.c_string_in_file(section_names.sh_offset.get(LE).checked_add(name)?)
        };
        let writable =
            |it: &&elf::SectionHeader64<LE>| it.sh_flags.get(LE).contains(elf::SHF_WRITE);
        let named = |name: &&str| {
            self.sections.iter().filter(writable).find(|it| name_of(it).as_deref() == Some(name))
        };
        let section = names.iter().find_map(named);
        section.map(|it| region(it.sh_addr.get(LE), it.sh_size.get(LE))).into_iter().collect()
    }

    /// Tries `recognise` on the `window` bytes at each aligned address of `regions`, in order.
    pub(super) fn scan<T>(
        &self,
        regions: &[Range<Address>],
        window: usize,
        mut recognise: impl FnMut(Address, &[u8]) -> Option<T>,
    ) -> Option<T> {
        const CHUNK_BYTES: usize = 32 << 10;
        const MAX_SCANNED_BYTES: usize = 64 << 20;
        let mut buffer = vec![0; CHUNK_BYTES + window];
        let chunks = regions.iter().flat_map(|it| (it.start.0 & !7..it.end.0).step_by(CHUNK_BYTES));
        chunks.take(MAX_SCANNED_BYTES / CHUNK_BYTES).find_map(|start| {
            let windows = self.read(Address(start), &mut buffer).windows(window);
            windows
                .enumerate()
                .step_by(8)
                .find_map(|(at, bytes)| recognise(Address(start).plus(at as u64), bytes))
        })
    }

    pub fn has_sections(&self) -> bool {
        self.section_names().is_some()
    }

    fn section_names(&self) -> Option<&elf::SectionHeader64<LE>> {
        self.sections.get(usize::from(self.header.e_shstrndx.get(LE).0))
    }

    pub(super) fn sections(&self) -> &[elf::SectionHeader64<LE>] {
        &self.sections
    }

    pub(super) fn records<T: object::Pod>(&self, offset: u64, count: usize) -> Vec<T> {
        records(&*self.source, offset, count)
    }
}

/// As many of `count` records as the file holds. Callers bound `count`.
fn records<T: object::Pod>(source: &dyn Source, offset: u64, count: usize) -> Vec<T> {
    let mut bytes = vec![0; count * size_of::<T>()];
    let whole = source.read_at(offset, &mut bytes) / size_of::<T>();
    object::pod::slice_from_bytes(&bytes, whole).map(|(it, _)| it.to_vec()).unwrap_or_default()
}

fn relative_relocations(source: &dyn Source, dynamic_offset: u64) -> Relocations {
    let mut relocations = Relocations::default();
    for entry in records::<elf::Dyn64<LE>>(source, dynamic_offset, MAX_DYNAMIC_ENTRIES) {
        match entry.d_tag.get(LE) {
            elf::DT_NULL => break,
            elf::DT_RELA => relocations.linked_at = entry.d_val.get(LE),
            elf::DT_RELACOUNT => relocations.count = entry.d_val.get(LE),
            _ => {}
        }
    }
    relocations
}

/// Binary search in a table that is read on demand: the last index below `len` that `holds`.
pub(super) fn last_where(len: u64, holds: impl Fn(u64) -> Option<bool>) -> Option<u64> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle)? { low = middle + 1 } else { high = middle }
    }
    low.checked_sub(1)
}
