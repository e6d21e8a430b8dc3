//! The traced process and its Go binary.

pub mod process;
