//! Struct offsets from the kernel's BTF. Rust emits no CO-RE relocations, and aya does not expose
//! struct members.

use bytes::Buf;

const MAGIC: u16 = 0xeb9f;
const TYPE_BYTES: usize = 12;
const MEMBER_BYTES: usize = 12;
/// Anonymous structs and typedefs nest no deeper in any kernel; forged input might loop.
const MAX_DEPTH: usize = 8;
/// Bounds a search through forged input whose anonymous members fan out.
const MAX_MEMBERS_VISITED: usize = 1 << 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not BTF that this version of gmp-probe can read")]
pub struct Malformed;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    StructOrUnion,
    /// A typedef or a qualifier.
    Alias,
    Other,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    kind: Kind,
    /// The aliased type; for a struct, its size.
    target: u32,
    has_bitfields: bool,
    members: &'a [u8],
}

pub struct KernelTypes<'a> {
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

impl<'a> KernelTypes<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut header = bytes.get(..24).ok_or(Malformed)?;
        if header.get_u16_ne() != MAGIC {
            return Err(Malformed);
        }
        header.advance(2);
        let body = bytes.get(header.get_u32_ne() as usize..).ok_or(Malformed)?;
        let mut section = || {
            let (start, len) = (header.get_u32_ne() as usize, header.get_u32_ne() as usize);
            body.get(start..start + len).ok_or(Malformed)
        };
        let (mut rest, strings) = (section()?, section()?);
        let mut types = Vec::new();
        while rest.len() >= TYPE_BYTES {
            let (name, info, target) = (rest.get_u32_ne(), rest.get_u32_ne(), rest.get_u32_ne());
            let (kind, trailer) = shape(info >> 24 & 0x7f, (info & 0xff_ffff) as usize)?;
            let (members, after) = rest.split_at_checked(trailer).ok_or(Malformed)?;
            types.push(Type { name, kind, target, has_bitfields: info >> 31 == 1, members });
            rest = after;
        }
        Ok(Self { types, strings })
    }

    /// The byte offset of a member, given as in C: `task_struct.thread.fsbase`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        let is_it = |found: &&Type| found.kind == Kind::StructOrUnion && self.is(found.name, name);
        let mut outer = Some(*self.types.iter().find(is_it)?);
        let mut total = 0_u32;
        for member in members.split('.') {
            let (offset, inner) = self.member(outer?, member, 0, &mut { MAX_MEMBERS_VISITED })?;
            total = total.checked_add(offset)?;
            outer = self.resolve(inner);
        }
        Some(total)
    }

    /// Its offset and type, looking through anonymous members.
    fn member(
        &self,
        outer: Type,
        name: &str,
        depth: usize,
        fuel: &mut usize,
    ) -> Option<(u32, u32)> {
        outer.members.as_chunks::<MEMBER_BYTES>().0.iter().find_map(|member| {
            let mut member = &member[..];
            *fuel = fuel.checked_sub(1)?;
            let (own_name, inner) = (member.get_u32_ne(), member.get_u32_ne());
            let bits = member.get_u32_ne() & if outer.has_bitfields { 0xff_ffff } else { u32::MAX };
            if own_name != 0 || depth == MAX_DEPTH {
                return self.is(own_name, name).then_some((bits / 8, inner));
            }
            let (offset, found) = self.member(self.resolve(inner)?, name, depth + 1, fuel)?;
            Some((offset.checked_add(bits / 8)?, found))
        })
    }

    /// The struct or union that a type id names.
    fn resolve(&self, mut id: u32) -> Option<Type<'a>> {
        for _ in 0..MAX_DEPTH {
            let found = *self.types.get((id as usize).checked_sub(1)?)?;
            match found.kind {
                Kind::StructOrUnion => return Some(found),
                Kind::Alias => id = found.target,
                Kind::Other => break,
            }
        }
        None
    }

    fn is(&self, string: u32, name: &str) -> bool {
        let rest =
            self.strings.get(string as usize..).and_then(|s| s.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }
}

/// What a `BTF_KIND_*` is to us, and how many bytes follow its common part.
fn shape(kind: u32, count: usize) -> Result<(Kind, usize), Malformed> {
    Ok(match kind {
        4 | 5 => (Kind::StructOrUnion, count * MEMBER_BYTES),
        8..=11 | 18 => (Kind::Alias, 0),
        2 | 7 | 12 | 16 => (Kind::Other, 0),
        1 | 14 | 17 => (Kind::Other, 4),
        3 => (Kind::Other, 12),
        6 | 13 => (Kind::Other, count * 8),
        15 | 19 => (Kind::Other, count * 12),
        _ => return Err(Malformed),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    /// `struct outer { int a; struct { int b; }; }`, with the anonymous struct at byte 8.
    fn nested() -> Vec<u8> {
        nested_at(64, 32)
    }

    fn nested_at(struct_bits: u32, member_bits: u32) -> Vec<u8> {
        let strings = b"\0outer\0a\0b\0";
        let types: &[&[u32]] = &[
            &[0, 1 << 24, 4, 32],
            &[0, 4 << 24 | 1, 8, 9, 1, member_bits],
            &[1, 4 << 24 | 2, 16, 7, 1, 0, 0, 2, struct_bits],
        ];
        let types = types.concat();
        let len = types.len() as u32 * 4;
        let header = [u32::from(MAGIC) | 1 << 16, 24, 0, len, len, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(&types), &strings[..]].concat()
    }

    #[test]
    fn a_member_is_found_inside_an_anonymous_struct() {
        let bytes = nested();
        let types = KernelTypes::parse(&bytes).unwrap();
        assert_eq!(types.offset("outer.a"), Some(0));
        assert_eq!(types.offset("outer.b"), Some(12));
        assert_eq!(types.offset("outer.c"), None);
        assert_eq!(types.offset("out.a"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_member_is_found_at_any_offset(outer in 0..1_u32 << 20, inner in 0..1_u32 << 20) {
            let bytes = nested_at(outer * 8, inner * 8);
            prop_assert_eq!(KernelTypes::parse(&bytes).unwrap().offset("outer.b"), Some(outer + inner));
        }

        #[test]
        fn a_file_that_is_cut_anywhere_is_refused(len in 0..nested().len()) {
            prop_assert!(KernelTypes::parse(&nested()[..len]).is_err());
        }
    }

    #[test]
    fn a_struct_that_contains_itself_ends_the_search() {
        let mut bytes = nested();
        // The anonymous member's type, which is the last word but one of the types.
        let at = 24 + 17 * 4;
        bytes[at..at + 4].copy_from_slice(&3_u32.to_ne_bytes());
        let types = KernelTypes::parse(&bytes).unwrap();
        assert_eq!((types.offset("outer.a"), types.offset("outer.b")), (Some(0), None));
    }
}
