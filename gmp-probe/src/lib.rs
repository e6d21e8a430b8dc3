//! Finds out why a Go program's threads slept and which work waited for them.

pub mod architecture;
pub mod capture;
pub mod clock;
pub mod commands;
pub mod diagnose;
pub mod doctor;
pub mod dump;
pub mod event;
pub mod frame;
pub mod latency;
pub mod meter;
pub mod model;
pub mod output;
mod plural;
pub mod recording;
pub mod report;
pub mod sanitise;
mod sudo_caller;
pub mod target;
