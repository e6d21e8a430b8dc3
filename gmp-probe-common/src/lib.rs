//! What the BPF programs and the collector share: the one definition of each record and setting.

#![no_std]

pub mod ids;
pub mod kernel;
pub mod kinds;
pub mod layout;
pub mod maps;
pub mod records;
pub mod rules;
pub mod sums;
pub mod time;
