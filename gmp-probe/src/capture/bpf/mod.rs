//! The BPF object and its maps, and what they need of the kernel.

pub mod btf;
pub mod kernel;
pub(super) mod programs;
pub(super) mod tables;
mod usercopy;
