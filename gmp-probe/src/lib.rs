//! Finds out why a Go program's threads slept and which work waited for them.

pub mod commands;
pub mod frame;
pub mod sanitise;
pub mod target;
