//! What machine code says about data. A stripped binary names its functions but not its variables.

mod amd64;
mod arm64;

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

    /// Whether the code that ends at a supposed return address ends in a call.
    pub fn ends_in_call(self, code: &[u8; 8]) -> bool {
        match self {
            Self::Amd64 => amd64::ends_in_call(code),
            Self::Arm64 => arm64::ends_in_call(code),
        }
    }
}
