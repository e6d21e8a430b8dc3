//! Symbolised stack frames, and the rule that picks the one to blame.

use serde::Serialize;
use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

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

/// The garbage collector's work is named as such, whichever goroutine it borrows.
const GC_WORK: [&str; 3] = ["runtime.gcAssistAlloc", "runtime.gcBgMarkWorker", "runtime.bgsweep"];

/// Frames, innermost first, and never none. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack(Arc<[Arc<Frame>]>);

/// Lines tell stacks apart nearly as well as names do, at a fraction of the cost.
impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|frame| (frame.line, frame.function.len()).hash(state));
    }
}

impl Stack {
    pub fn new(frames: Vec<Arc<Frame>>) -> Option<Self> {
        (!frames.is_empty()).then(|| Self(frames.into()))
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.0
    }

    /// The innermost frame that is one of `functions`.
    pub fn find(&self, functions: &[&str]) -> Option<&Arc<Frame>> {
        self.0.iter().find(|frame| functions.contains(&frame.function.as_str()))
    }

    /// The innermost frame of the program's own. Where there is none, the goroutine's outermost
    /// function stands in.
    pub fn culprit(&self) -> &Arc<Frame> {
        let named = |frame: &&Arc<Frame>| frame.origin == Origin::Library && !frame.is_runtime();
        let entry = |frame: &&Arc<Frame>| {
            frame.origin == Origin::Library && frame.function != "runtime.goexit"
        };
        let outermost = || self.0.iter().rev();
        (outermost().find(|frame| frame.gc_work().is_some()))
            .or_else(|| self.0.iter().find(|frame| frame.origin == Origin::Program))
            .or_else(|| outermost().find(named))
            .or_else(|| self.find(&["runtime.schedule"]))
            .or_else(|| outermost().find(entry))
            .unwrap_or(&self.0[0])
    }

    /// Between two goroutines.
    pub fn is_scheduler(&self) -> bool {
        self.find(&["runtime.mcall", "runtime.schedule", "gogo"]).is_some()
            && self
                .0
                .iter()
                .all(|frame| frame.origin != Origin::Program && frame.gc_work().is_none())
    }

    /// For a goroutine in a queue: it left its P without blocking. `Gosched` is usually inlined.
    pub fn has_yielded(&self) -> bool {
        let leaf = &self.0[0];
        (!leaf.is_runtime() || leaf.function == "runtime.Gosched")
            && self.find(&["runtime.goexit"]).is_some()
    }

    /// For a running goroutine, that means a raw one.
    pub fn is_in_syscall(&self) -> bool {
        let leaf = &self.0[0];
        leaf.origin == Origin::Library
            && leaf.file.ends_with(".s")
            && leaf.function.contains("Syscall")
    }

    /// The C function that the Go code called, from the name of cgo's stub.
    pub fn c_function(&self) -> Option<&str> {
        self.0.iter().find_map(|frame| {
            let stub =
                frame.function.split_once("._Cfunc_").or(frame.function.split_once("._C2func_"));
            Some(stub?.1)
        })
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

    /// What a frame of the garbage collector, or of one of its closures, is doing.
    pub fn gc_work(&self) -> Option<&'static str> {
        let index = GC_WORK.iter().position(|function| self.function.starts_with(function))?;
        Some(["GC assist", "GC worker", "GC sweeper"][index])
    }
}

/// The end of `f.func1`, or of `f.func1.2` inside another closure.
fn is_closure_name(name: &str) -> bool {
    name.trim_start_matches("func").parse::<u32>().is_ok()
}
