//! Reads a Go binary, stripped or not.
//!
//! The bytes are untrusted. Nothing here does I/O, and no input makes it panic, loop for long or
//! allocate much. It reads only what is asked for, so the binary's size does not matter.

#![forbid(unsafe_code)]

mod c_symbols;
mod code;
mod elf;
mod error;
mod function;
mod gc_layout;
mod globals;
mod histogram;
mod layout;
mod module_data;
mod origin;
mod outlook;
mod pc_values;
mod pclntab;
mod probe_site;
mod source;
mod sql_layout;
mod stack_map;
mod types;
mod version;
mod wait_layout;

pub use crate::event::Architecture;
pub use c_symbols::CSymbols;
pub use code::GSlot;
pub use elf::Elf;
pub use error::BinaryError;
pub use function::{FuncId, Function, Location};
pub use gc_layout::GcLayout;
pub use globals::{AllGs, Globals};
pub use histogram::TimeHistogram;
pub use layout::{Fields, RuntimeStruct};
pub use origin::OriginRules;
pub use outlook::{Act, Outlook, Outlooks, Root, SqlHandle, Term, Verb};
pub use probe_site::{ProbeSite, ProbeSites};
pub use source::Source;
pub use sql_layout::SqlLayout;
pub use stack_map::FrameShape;
pub use version::GoVersion;
pub use wait_layout::WaitLayout;

use error::OrUnsupported;
use gmp_probe_common::{ids::Address, layout::CodeRange};
use module_data::ModuleData;
use pclntab::Pclntab;

/// An executable or shared library with Go code. Its addresses are those of its [`Elf`].
pub struct GoBinary {
    table: Pclntab,
    version: GoVersion,
}

impl GoBinary {
    pub fn parse(elf: Elf) -> Result<Self, BinaryError> {
        let version = GoVersion::read(&elf).ok_or(BinaryError::NotGo)??;
        Self::of_version(elf, version)
    }

    /// A plugin has this program's release of Go, and before 1.21 it does not say so.
    pub fn parse_plugin(&self, elf: Elf) -> Result<Self, BinaryError> {
        Self::of_version(elf, self.version.clone())
    }

    fn of_version(elf: Elf, version: GoVersion) -> Result<Self, BinaryError> {
        let architecture = elf.architecture().ok_or_else(|| {
            BinaryError::Unsupported("it was built for neither amd64 nor arm64".into())
        })?;
        let module = ModuleData::find(&elf, &version)
            .or_missing(format_args!("the function table of {version}"))?;
        Ok(Self { table: Pclntab::new(elf, module, architecture), version })
    }

    pub fn version(&self) -> &GoVersion {
        &self.version
    }

    pub fn architecture(&self) -> Architecture {
        self.table.architecture
    }

    pub fn elf(&self) -> &Elf {
        &self.table.elf
    }

    /// All Go code.
    pub fn text(&self) -> CodeRange {
        self.table.module.text
    }

    pub fn function_at(&self, pc: Address) -> Option<Function<'_>> {
        self.table.function_at(pc)
    }

    /// A function of package `runtime` or `time`, by its full name: the real body, never the ABI
    /// wrapper. These come early in the table; asking for one that is absent reads far into it.
    pub fn runtime_function(&self, name: &str) -> Option<Function<'_>> {
        self.table.function_named(name)
    }

    /// The entry of the function that the call before `return_address` names, if it names one.
    pub fn direct_callee(&self, return_address: Address) -> Option<Address> {
        let code = self.elf().value(Address(return_address.0.wrapping_sub(8)))?;
        let callee = self.architecture().direct_callee(&code, return_address)?;
        self.text().contains(callee).then_some(callee)
    }

    pub fn g_slot(&self) -> Result<GSlot, BinaryError> {
        let architecture = self.architecture();
        let loader = self.required_function(architecture.g_loader())?;
        architecture.g_slot(&loader, self.elf()).or_missing("the thread-local slot of g")
    }

    fn required_function(&self, name: &str) -> Result<Function<'_>, BinaryError> {
        self.runtime_function(name).or_missing(format_args!("the function {name}"))
    }

    fn references_in(&self, function: &str) -> Result<Vec<Address>, BinaryError> {
        Ok(self.architecture().references(&self.required_function(function)?))
    }
}

/// Go's unsigned LEB128, of at most 32 bits.
fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.next()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}
