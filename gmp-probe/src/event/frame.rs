//! Symbolised stack frames.

use serde::Serialize;
use std::fmt;

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: String,
    /// For C, the object file. Empty if unknown.
    pub file: String,
    /// Zero if unknown.
    pub line: u32,
    pub origin: Origin,
    /// The program's code, but from another repository than its `main`.
    pub dependency: bool,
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

impl Frame {
    /// Without the numbers that a rebuild changes: a closure's, and a nameless C function's offset.
    pub fn named_function(&self) -> &str {
        let mut name = self.function.split('+').next().unwrap_or_default();
        while let Some((outer, last)) = name.rsplit_once('.')
            && outer.contains('.')
            && is_closure_name(last)
        {
            name = outer;
        }
        name
    }

    pub fn is_closure(&self) -> bool {
        self.function.rsplit('.').next().is_some_and(is_closure_name)
    }

    pub fn is_runtime(&self) -> bool {
        ["runtime.", "internal/runtime/", "runtime/internal/"]
            .iter()
            .any(|it| self.function.starts_with(it))
    }

    /// Without the directories of its import path.
    pub fn short(&self) -> Self {
        let path = self.function.split(['[', '(']).next().unwrap_or_default();
        Self {
            function: self.function[path.rfind('/').map_or(0, |at| at + 1)..].into(),
            ..self.clone()
        }
    }

    /// Code that the program's authors can change.
    pub fn is_own(&self) -> bool {
        self.origin == Origin::Program && !self.dependency
    }

    /// Such as `Write` of `os.(*File).Write`. None for a plain function or a closure.
    pub(super) fn method(&self) -> Option<&str> {
        let (_, name) = self.function.rsplit('/').next()?.split_once('.')?;
        name.rsplit_once('.').map(|(_, method)| method).filter(|it| !is_closure_name(it))
    }

    pub(super) fn is_c_library(&self) -> bool {
        let object = self.file.rsplit('/').next().unwrap_or_default();
        self.origin == Origin::C
            && ["libc.", "libc-", "libpthread", "ld-", "[vdso]"]
                .iter()
                .any(|it| object.starts_with(it))
    }
}

/// The end of `f.func1`, or of `f.func1.2` inside another closure.
fn is_closure_name(name: &str) -> bool {
    name.trim_start_matches("func").parse::<u32>().is_ok()
}
