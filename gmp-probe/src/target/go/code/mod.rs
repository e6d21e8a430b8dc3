//! What machine code says about data. A stripped binary names its functions but not its variables.

mod amd64;
pub(super) mod arm64;

use super::{Architecture, Elf, Function};
use gmp_probe_common::ids::Address;

/// The runtime's largest functions are a quarter of this.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;

/// Where a thread keeps its current goroutine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GSlot {
    /// Only in a register, as on arm64 without cgo.
    Register,
    /// This far from the thread pointer.
    Fixed(i64),
    /// In a shared library the loader chooses the distance, and leaves it at this address.
    StoredAt(Address),
}

/// The first instruction after a function's stack check.
pub(super) struct BodyStart {
    pub address: Address,
    pub kernel_emulates: bool,
}

impl Architecture {
    /// The static addresses that `function` loads, stores or takes, in the order of its code.
    pub(super) fn references(self, function: &Function) -> Vec<Address> {
        let (code, start) = (function.machine_code(MAX_FUNCTION_BYTES), function.code().start);
        match self {
            Self::Amd64 => amd64::references(&code, start),
            Self::Arm64 => arm64::references(&code, start),
        }
    }

    pub(super) fn body_start(self, function: &Function) -> Option<BodyStart> {
        let (code, start) = (function.machine_code(64), function.code().start);
        match self {
            Self::Amd64 => amd64::body_start(&code, start),
            Self::Arm64 => arm64::body_start(&code, start),
        }
    }

    /// The name of an assembly routine that begins by loading g.
    pub(super) fn g_loader(self) -> &'static str {
        match self {
            Self::Amd64 => "runtime.morestack",
            Self::Arm64 => "runtime.load_g",
        }
    }

    pub(super) fn g_slot(self, g_loader: &Function, elf: &Elf) -> Option<GSlot> {
        let (code, start) = (g_loader.machine_code(64), g_loader.code().start);
        match self {
            Self::Amd64 => amd64::g_slot(&code, start),
            Self::Arm64 => arm64::g_slot(&code, start, elf),
        }
    }

    /// What the code that ends at `end` calls, if it ends in a call of a constant address.
    pub(super) fn direct_callee(self, code: &[u8; 8], end: Address) -> Option<Address> {
        let [.., opcode, a, b, c, d] = *code;
        let last = i32::from_le_bytes([a, b, c, d]);
        let distance = match self {
            Self::Amd64 => (opcode == 0xe8).then_some(last)?,
            Self::Arm64 => (d >> 2 == 0x25).then_some((last << 6 >> 4) - 4)?,
        };
        Some(end.plus(i64::from(distance).cast_unsigned()))
    }

    /// Whether the code that ends at a supposed return address ends in a call.
    pub fn ends_in_call(self, code: &[u8; 8]) -> bool {
        match self {
            Self::Amd64 => amd64::ends_in_call(code),
            Self::Arm64 => arm64::ends_in_call(code),
        }
    }
}
