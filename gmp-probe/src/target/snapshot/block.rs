//! A copy of one of the runtime's structs.

use crate::target::{
    go::{BinaryError, Fields},
    process::{Memory, MemoryError},
};
use bytemuck::Pod;
use gmp_probe_common::{ids::Address, layout::Offset};

/// Several times the size of any `g` or `m` so far.
const MAX_STRUCT_BYTES: u64 = 8192;

#[derive(Clone, Copy)]
pub(super) struct Block<'a>(pub &'a [u8]);

impl Block<'_> {
    /// Zero for a field that this Go version lacks.
    pub fn get<T: Pod>(self, field: Offset) -> T {
        let start = usize::from(field.0);
        self.0.get(start..start + size_of::<T>()).map_or(T::zeroed(), bytemuck::pod_read_unaligned)
    }

    pub fn flag(self, field: Offset) -> bool {
        self.get::<u8>(field) != 0
    }
}

pub(super) fn struct_bytes(fields: &Fields) -> Result<usize, BinaryError> {
    Ok(fields.size()?.min(MAX_STRUCT_BYTES) as usize)
}

/// `None` for a null or stale pointer, which a running process may show at any time.
pub(super) fn follow<T: Pod>(memory: Memory, base: Address, field: Offset) -> Option<T> {
    (!base.is_null()).then(|| memory.read_pod(base.field(field)).ok())?
}

pub(super) fn pointers(
    memory: Memory,
    array: Address,
    len: u64,
) -> Result<Vec<Address>, MemoryError> {
    let mut pointers = vec![Address::NULL; len as usize];
    memory.read(array, bytemuck::cast_slice_mut(&mut pointers))?;
    Ok(pointers)
}
