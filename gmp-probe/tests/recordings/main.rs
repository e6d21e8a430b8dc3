//! Recordings and the flight recorder. It needs no root and no Go.

mod command;
mod diff;
#[expect(dead_code, reason = "the tests in live_recordings/ use the rest")]
mod drawn;
mod format;
mod long_timelines;
mod released;
mod support;
mod windows;

#[path = "../../../fuzz/src/replay.rs"]
mod fuzzing;
#[path = "../model/script.rs"]
#[expect(dead_code, reason = "the model's tests use more of it")]
mod script;

use support::{CRITERIA, GMP_PROBE, Scratch, decode, encode, five_stalls};
