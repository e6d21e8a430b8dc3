//! Finds out why a Go program's threads slept and which work waited for them.

pub mod capture;
pub mod commands;
pub mod diagnose;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod event;
pub mod model;
pub mod os;
pub mod output;
pub mod pipeline;
mod plural;
pub mod recording;
pub mod report;
pub mod sanitise;
pub mod target;
pub mod views;
