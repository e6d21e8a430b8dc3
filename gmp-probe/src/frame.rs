//! Symbolised stack frames, and the rule that picks the one to blame.

use serde::{Deserialize, Serialize};

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The program's own Go code, or a module that it depends on.
    Program,
    /// The runtime, the standard library or `golang.org/x/sys`.
    Library,
    /// Written by the compiler or by cgo: wrappers, `_Cfunc_` stubs.
    Generated,
    /// Outside Go's text.
    C,
}

/// Names are already free of control characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// For C, the object file. Empty if unknown.
    pub file: String,
    /// Zero if unknown.
    pub line: u32,
    pub origin: Origin,
}

/// The innermost frame of the program's own, in a stack listed innermost first.
pub fn culprit(stack: &[Frame]) -> Option<&Frame> {
    stack.iter().find(|frame| frame.origin == Origin::Program)
}
