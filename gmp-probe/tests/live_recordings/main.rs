//! Recordings of real programs, and each export under its makers' own reader.

mod exports;
mod page;
mod recording;

#[path = "../recordings/drawn.rs"]
#[expect(dead_code, reason = "the tests in recordings/ use the rest")]
mod drawn;
#[path = "../model/script.rs"]
#[expect(dead_code, reason = "the model's tests use more of it")]
mod script;
#[path = "../recordings/support.rs"]
#[expect(dead_code, reason = "the tests in recordings/ use the rest")]
mod support;

use support::{GMP_PROBE, Scratch, five_stalls, released};
