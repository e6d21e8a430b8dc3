//! Stacks, and the rules that pick the frames to blame.

use super::{Frame, Origin, RuntimeWork};
use rustc_hash::FxHasher;
use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

/// Frames, innermost first, and never none. Cheap to clone.
///
/// Where none of them is the program's own, the `go` statement that started the goroutine follows.
#[derive(Clone, PartialEq, Eq)]
pub struct Stack(Arc<Facts>);

/// With what each tick asks of a stack, since its frames are seldom in the caches by then.
#[derive(PartialEq, Eq)]
struct Facts {
    /// Lines tell stacks apart nearly as well as names do, at a fraction of the cost.
    digest: u64,
    runtime_work: Option<RuntimeWork>,
    is_allocating: bool,
    is_in_syscall: bool,
    frames: Box<[Arc<Frame>]>,
}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.digest.hash(state);
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stack").field(&self.frames()).finish()
    }
}

impl Stack {
    pub fn new(frames: Vec<Arc<Frame>>) -> Option<Self> {
        let (leaf, mut digest) = (frames.first()?, FxHasher::default());
        frames.iter().for_each(|frame| (frame.line, frame.function.len()).hash(&mut digest));
        let mut below_program = frames.iter().take_while(|frame| frame.origin != Origin::Program);
        let mut in_runtime = frames.iter().take_while(|frame| frame.is_runtime());
        Some(Self(Arc::new(Facts {
            digest: digest.finish(),
            runtime_work: below_program.find_map(|frame| RuntimeWork::of(frame)),
            is_allocating: in_runtime.any(|frame| frame.function.starts_with("runtime.mallocgc")),
            is_in_syscall: leaf.origin == Origin::Library
                && leaf.file.ends_with(".s")
                && leaf.function.contains("Syscall"),
            frames: frames.into(),
        })))
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        &self.0.frames
    }

    /// The innermost frame that is one of `functions`.
    pub fn find(&self, functions: &[&str]) -> Option<&Arc<Frame>> {
        self.frames().iter().find(|frame| functions.contains(&frame.function.as_str()))
    }

    /// The innermost frame outside the runtime and the standard library. Where there is none, what
    /// the runtime is doing stands in, or else the goroutine's outermost function.
    pub fn culprit(&self) -> &Arc<Frame> {
        let named = |frame: &&Arc<Frame>| frame.origin == Origin::Library && !frame.is_runtime();
        let entry = |frame: &&Arc<Frame>| {
            frame.origin == Origin::Library && frame.function != "runtime.goexit"
        };
        let outermost = || self.frames().iter().rev();
        (self.frames().iter().find(|frame| frame.origin == Origin::Program))
            .or_else(|| outermost().find(named))
            .or_else(|| outermost().find(|frame| RuntimeWork::of(frame).is_some()))
            .or_else(|| self.find(&["runtime.schedule"]))
            .or_else(|| outermost().find(entry))
            .or_else(|| self.frames().iter().find(|frame| !frame.is_c_library()))
            .unwrap_or(&self.frames()[0])
    }

    /// The nearest line that the program's authors can change. A method that only passes the call
    /// on to its namesake, as a counting `Write` does, counts only if there is no other.
    pub fn caller(&self) -> Option<&Arc<Frame>> {
        let passes_on = |index: usize| {
            let callee = self.frames()[..index].iter().rfind(|it| it.origin != Origin::Generated);
            callee
                .and_then(|it| it.method())
                .is_some_and(|it| Some(it) == self.frames()[index].method())
        };
        let mut own = (0..self.frames().len()).filter(|&index| self.frames()[index].is_own());
        own.clone()
            .find(|&index| !passes_on(index))
            .or_else(|| own.next())
            .map(|it| &self.frames()[it])
    }

    pub fn runtime_work(&self) -> Option<RuntimeWork> {
        self.0.runtime_work
    }

    pub fn is_gc_work(&self) -> bool {
        self.runtime_work().is_some_and(RuntimeWork::is_gc)
    }

    /// The program called for memory.
    pub fn is_allocating(&self) -> bool {
        self.0.is_allocating
    }

    /// It is between `fork` and the child's `exec`.
    pub fn is_forking(&self) -> bool {
        self.find(&["syscall.rawVforkSyscall", "syscall.forkAndExecInChild1"]).is_some()
    }

    /// Between two goroutines.
    pub fn is_scheduler(&self) -> bool {
        self.find(&["runtime.mcall", "runtime.schedule", "gogo"]).is_some()
            && self.frames().iter().all(|frame| frame.origin != Origin::Program)
            && self.runtime_work().is_none()
    }

    /// For a goroutine in a queue: it left its P without blocking. `Gosched` is usually inlined.
    pub fn has_yielded(&self) -> bool {
        let leaf = &self.frames()[0];
        (!leaf.is_runtime() || leaf.function == "runtime.Gosched")
            && self.find(&["runtime.goexit"]).is_some()
    }

    /// For a running goroutine, that means a raw one.
    pub fn is_in_syscall(&self) -> bool {
        self.0.is_in_syscall
    }

    /// The C function that the Go code called, from the name of cgo's stub.
    pub fn c_function(&self) -> Option<&str> {
        self.frames().iter().find_map(|frame| {
            let stub =
                frame.function.split_once("._Cfunc_").or(frame.function.split_once("._C2func_"));
            Some(stub?.1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `+` marks the program's own code, `-` a dependency's, and `%` a C object's name.
    fn stack(functions: &[&str]) -> Stack {
        let frame = |text: &&str| {
            let (function, file) = text.split_once('%').unwrap_or((text, ""));
            let origin = match () {
                _ if function.starts_with(['+', '-']) => Origin::Program,
                _ if file.is_empty() => Origin::Library,
                _ => Origin::C,
            };
            let (dependency, function) =
                (text.starts_with('-'), function.trim_start_matches(['+', '-']));
            Arc::new(Frame {
                function: function.into(),
                file: file.into(),
                line: 1,
                origin,
                dependency,
            })
        };
        Stack::new(functions.iter().map(frame).collect()).unwrap()
    }

    #[test]
    fn the_caller_is_the_nearest_own_line_that_does_more_than_pass_the_call_on() {
        let caller = |functions: &[&str]| stack(functions).caller().map(|it| it.function.clone());
        let wrapped =
            ["os.(*File).Write", "+main.(*counter).Write", "-zap.(*core).log", "+main.save"];
        assert_eq!(caller(&wrapped).unwrap(), "main.save");
        assert_eq!(caller(&wrapped[..3]).unwrap(), "main.(*counter).Write");
        assert_eq!(
            caller(&["-zstd.encodeBlock", "+main.compress", "+main.main"]).unwrap(),
            "main.compress"
        );
        assert_eq!(caller(&["-zstd.encodeBlock", "runtime.goexit"]), None);
    }

    #[test]
    fn without_go_code_of_the_programs_the_culprit_says_most() {
        let culprit = |functions: &[&str]| stack(functions).culprit().function.clone();
        assert_eq!(culprit(&["nanosleep%/lib/libc.so.6", "poll_device%/app"]), "poll_device");
        let timers = ["runtime.(*timers).siftDown", "runtime.(*timers).adjust", "runtime.schedule"];
        assert_eq!(culprit(&timers), "runtime.(*timers).adjust");
        let ending = stack(&["runtime.gcMarkDone", "runtime.gcBgMarkWorker", "runtime.goexit"]);
        assert_eq!(ending.runtime_work(), Some(RuntimeWork::CycleEnd));
    }
}
