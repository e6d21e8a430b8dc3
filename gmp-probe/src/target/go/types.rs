//! Struct layouts, from the type descriptors that Go keeps for its collector and for reflection.

use super::{Elf, GoVersion, varint};
use gmp_probe_common::{ids::Address, layout::Offset};

const KIND_AT: u64 = 23;
const KIND_MASK: u8 = 0x1f;
const KIND_POINTER: u8 = 22;
const KIND_SLICE: u8 = 23;
const KIND_STRUCT: u8 = 25;
/// Of a pointer or slice type.
const ELEMENT_AT: u64 = 48;
/// Of a struct type: a slice of (name, type, offset).
const FIELDS_AT: u64 = 56;
const FIELD_BYTES: u64 = 24;
const MAX_FIELDS: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct Type<'a> {
    elf: &'a Elf,
    descriptor: Address,
    /// Before Go 1.19 the low bit of a field's offset says whether it is embedded.
    offset_shift: u32,
}

impl<'a> Type<'a> {
    pub fn at(elf: &'a Elf, version: &GoVersion, descriptor: Address) -> Self {
        Self { elf, descriptor, offset_shift: (version.minor() < 19).into() }
    }

    fn follow(self, slot: Address) -> Option<Self> {
        Some(Self { descriptor: self.elf.pointer(slot)?, ..self })
    }

    fn kind(self) -> Option<u8> {
        Some(self.elf.value::<u8>(self.descriptor.plus(KIND_AT))? & KIND_MASK)
    }

    pub fn size(self) -> Option<u64> {
        self.elf.value(self.descriptor)
    }

    /// What a pointer points to, or a slice holds.
    pub fn element(self) -> Option<Self> {
        matches!(self.kind()?, KIND_POINTER | KIND_SLICE)
            .then(|| self.follow(self.descriptor.plus(ELEMENT_AT)))?
    }

    /// The offset and type of a field. `path` may lead through nested structs: `sched.sp`.
    pub fn field(self, path: &str) -> Option<(Offset, Self)> {
        let (offset, field_type) =
            path.split('.').try_fold((0_u16, self), |(base, outer), name| {
                let (offset, inner) = outer.own_field(name)?;
                Some((base.checked_add(offset)?, inner))
            })?;
        Some((Offset(offset), field_type)).filter(|(offset, _)| offset.is_present())
    }

    fn own_field(self, name: &str) -> Option<(u16, Self)> {
        if self.kind()? != KIND_STRUCT {
            return None;
        }
        let fields = self.elf.pointer(self.descriptor.plus(FIELDS_AT))?;
        let count = self.elf.value::<u64>(self.descriptor.plus(FIELDS_AT + 8))?;
        if count > MAX_FIELDS {
            return None;
        }
        // A name is a byte of flags and a counted string.
        let name_of = |field| counted_string(self.elf, self.elf.pointer(field)?.plus(1));
        let field = (0..count)
            .map(|index| fields.plus(index * FIELD_BYTES))
            .find(|&field| name_of(field).as_deref() == Some(name))?;
        let offset = self.elf.value::<u64>(field.plus(16))? >> self.offset_shift;
        let offset = (offset <= self.size()?).then_some(offset)?;
        Some((offset.try_into().ok()?, self.follow(field.plus(8))?))
    }
}

/// A varint length and that many bytes of text.
pub(super) fn counted_string(elf: &Elf, at: Address) -> Option<String> {
    let mut buffer = [0; 5];
    let prefix = elf.read(at, &mut buffer);
    let mut bytes = prefix.iter().copied();
    let len = varint(&mut bytes)?;
    elf.string(at.plus((prefix.len() - bytes.len()) as u64), len.into())
}
