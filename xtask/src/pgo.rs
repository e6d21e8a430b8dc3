//! A profile in which the scheduler's small functions are hot, as on a service that parks a lot.

use crate::go::Toolchain;
use anyhow::Result;
use std::{fmt::Write, fs};

/// The first release whose compiler reads a profile as text.
pub const OLDEST_MINOR: u8 = 23;
/// Each has few callers, so that none of it is left.
pub const INLINED: [&str; 3] = ["resetspinning", "gcstopm", "startlockedm"];

/// A call site is known by its caller and by how many lines into that it lies.
pub fn profile(toolchain: &Toolchain) -> Result<String> {
    let source = fs::read_to_string(toolchain.root.join("src/runtime/proc.go"))?;
    let (mut profile, mut caller) = (String::from("GO PREPROFILE V1\n"), ("", 0));
    for (number, line) in source.lines().enumerate() {
        if let Some((name, _)) = line.strip_prefix("func ").and_then(|it| it.split_once('(')) {
            caller = (name, number);
        } else if let Some(callee) =
            INLINED.iter().find(|it| line.trim().starts_with(&format!("{it}(")))
        {
            writeln!(profile, "runtime.{}\nruntime.{callee}\n{} 100", caller.0, number - caller.1)?;
        }
    }
    Ok(profile)
}
