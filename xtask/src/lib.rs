//! The project's chores, and the Go toolchains and programs that its tests need.

pub mod accuracy;
pub mod bench;
pub mod bpf;
pub mod cache;
mod checksum;
pub mod debian;
pub mod demo;
pub mod dist;
pub mod fixture;
pub mod go;
pub mod harness;
pub mod host;
pub mod lint;
pub mod matrix;
pub mod node;
pub mod pgo;
pub mod real;
pub mod rust;
pub mod test;
mod verdict;
pub mod vm;
pub mod waits;
pub mod workspace;
