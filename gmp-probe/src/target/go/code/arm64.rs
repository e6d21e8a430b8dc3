//! Instruction patterns on arm64. Its few fixed-width forms need no disassembler.

use super::{BodyStart, Elf, GSlot};
use gmp_probe_common::ids::Address;

const G_REGISTER: u32 = 28;
const CONDITION_LOWER_OR_SAME: u32 = 9;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: Address,
    word: u32,
}

pub fn decode(code: &[u8], start: Address) -> Vec<Instruction> {
    let words = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    words
        .zip(0..)
        .map(|(word, index)| Instruction { address: start.plus(index * 4), word })
        .collect()
}

impl Instruction {
    pub fn is(self, mask: u32, pattern: u32) -> bool {
        self.word & mask == pattern
    }

    pub fn bits(self, lowest: u32, count: u32) -> u32 {
        (self.word >> lowest) & ((1 << count) - 1)
    }

    pub fn destination(self) -> u32 {
        self.bits(0, 5)
    }

    pub fn base(self) -> u32 {
        self.bits(5, 5)
    }

    /// The signed 21-bit operand of `adr` and `adrp`.
    fn distance(self) -> u64 {
        let unsigned = self.bits(5, 19) << 2 | self.bits(29, 2);
        i64::from((unsigned << 11).cast_signed() >> 11).cast_unsigned()
    }

    /// The result of `adrp`, or of the `adr` that linkers put in its place for erratum 843419.
    pub fn page(self) -> Option<Address> {
        match self.word & 0x9f00_0000 {
            0x9000_0000 => Some(Address(self.address.0 & !0xfff).plus(self.distance() << 12)),
            0x1000_0000 => Some(self.address.plus(self.distance())),
            _ => None,
        }
    }

    /// What an `add` of an immediate, or a load or store, adds to its base register.
    pub fn offset(self) -> Option<u64> {
        let immediate = u64::from(self.bits(10, 12));
        if self.is(0xffc0_0000, 0x9100_0000) {
            return Some(immediate);
        }
        let is_128_bits = self.is(0x0480_0000, 0x0480_0000);
        let scale = if is_128_bits { 4 } else { self.bits(30, 2) };
        self.is(0x3b00_0000, 0x3900_0000).then_some(immediate << scale)
    }

    /// What a 64-bit `movz` or `movk` contributes to its register.
    fn moved_immediate(self) -> Option<u64> {
        self.is(0xdf80_0000, 0xd280_0000)
            .then(|| u64::from(self.bits(5, 16)) << (16 * self.bits(21, 2)))
    }
}

/// Go always emits `adrp` and the instruction that completes the address as a pair.
fn pairs(instructions: &[Instruction]) -> impl Iterator<Item = Address> {
    instructions.array_windows().filter_map(|&[first, second]| {
        let address = first.page()?.plus(second.offset()?);
        (second.base() == first.destination()).then_some(address)
    })
}

pub fn references(code: &[u8], start: Address) -> Vec<Address> {
    pairs(&decode(code, start)).collect()
}

/// The check is `ldr x16, [x28, #16]`, a comparison with SP, and `b.ls`.
pub fn body_start(code: &[u8], start: Address) -> Option<BodyStart> {
    let instructions = decode(code, start);
    instructions.first().filter(|it| it.base() == G_REGISTER && it.offset() == Some(16))?;
    let branch = instructions.iter().take(5).find(|it| it.is(0xff00_0010, 0x5400_0000))?;
    (branch.bits(0, 4) == CONDITION_LOWER_OR_SAME)
        .then(|| BodyStart { address: branch.address.plus(4), kernel_emulates: false })
}

/// `load_g` returns at once unless `runtime.iscgo` is set. Then it reads TPIDR_EL0 and adds an
/// immediate or, in a shared library, a word of the GOT.
pub fn g_slot(code: &[u8], start: Address, elf: &Elf) -> Option<GSlot> {
    let instructions = decode(code, start);
    let is_cgo = pairs(&instructions).next()?;
    if elf.value::<u8>(is_cgo).unwrap_or(0) == 0 {
        return Some(GSlot::Register);
    }
    let thread_pointer = instructions.iter().position(|it| it.is(0xffff_ffe0, 0xd53b_d040))?;
    let distance = instructions.get(thread_pointer + 1..)?.get(..2)?;
    if let Some(word) = pairs(distance).next() {
        return Some(GSlot::StoredAt(word));
    }
    let parts = distance.iter().filter_map(|it| it.moved_immediate());
    parts.reduce(|high, low| high | low).map(|distance| GSlot::Fixed(distance.cast_signed()))
}

pub fn ends_in_call(code: &[u8; 8]) -> bool {
    let is_bl_or_blr =
        |it: &Instruction| it.is(0xfc00_0000, 0x9400_0000) || it.is(0xffff_fc1f, 0xd63f_0000);
    decode(code, Address::NULL).last().is_some_and(is_bl_or_blr)
}
