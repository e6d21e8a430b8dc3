//! Finds out why a Go program's threads slept and which work waited for them.

pub mod commands;
pub mod dump;
pub mod frame;
pub mod output;
pub mod sanitise;
pub mod target;
