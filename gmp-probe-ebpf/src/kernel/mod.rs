//! The kernel's own structs, and the helpers that read them.

pub mod arch;
pub mod atomic;
pub mod files;
pub mod memory;
pub mod sibling;
pub mod task;
