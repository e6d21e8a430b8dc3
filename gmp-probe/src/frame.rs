//! Symbolised stack frames, and the rule that picks the one to blame.

use serde::{Deserialize, Serialize};
use std::{fmt, sync::Arc};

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

/// As in `main.compress (codec.go:28)`.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.rsplit('/').next().unwrap_or_default();
        match self.line {
            0 => f.write_str(&self.function),
            line => write!(f, "{} ({file}:{line})", self.function),
        }
    }
}

/// The innermost frame of the program's own, in a stack listed innermost first.
pub fn culprit(stack: &[Arc<Frame>]) -> Option<&Arc<Frame>> {
    stack.iter().find(|frame| frame.origin == Origin::Program)
}
