//! Finds out why a Go program's threads slept and which work waited for them.

pub mod capture;
pub mod commands;
pub mod diagnose;
pub mod doctor;
pub mod dump;
pub mod event;
pub mod frame;
pub mod model;
pub mod output;
pub mod recording;
pub mod report;
pub mod sanitise;
pub mod target;
