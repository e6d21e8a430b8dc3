//! Reads the Go runtime's state from the current process.

pub mod poller;
pub mod reason;
pub mod runtime;
pub mod sample;
pub mod sites;
pub mod stack;
mod timers;
