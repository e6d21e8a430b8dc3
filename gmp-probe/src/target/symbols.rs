//! Turns addresses into frames.

use super::{
    GoModule, Target,
    go::{Function, GoBinary, Location, OriginRules},
    symbols_c::CCode,
};
use crate::{
    event::{Frame, Origin},
    sanitise::sanitise,
};
use gmp_probe_common::ids::Address;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::{num::NonZeroUsize, sync::Arc};

const MAX_CACHED_ADDRESSES: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

/// A stack as a frame-pointer walk gives it.
#[derive(Clone, Copy, Debug)]
pub struct RawStack<'a> {
    /// An exact pc, then return addresses.
    pub pcs: &'a [Address],
    /// The word at SP on amd64, or LR on arm64. Null if it was not captured.
    pub leaf_return: Address,
}

/// Go frames resolve even after the target has exited; a C library must first be met before that.
pub struct Symboliser {
    module: Arc<GoModule>,
    origins: OriginRules,
    c_code: CCode,
    cache: LruCache<Address, Vec<Arc<Frame>>, FxBuildHasher>,
}

impl Symboliser {
    pub(super) fn new(target: &Target) -> Self {
        Self {
            module: target.module.clone(),
            origins: target.binary().origin_rules(),
            c_code: CCode::new(target.process.clone(), target.module.clone()),
            cache: LruCache::with_hasher(MAX_CACHED_ADDRESSES, FxBuildHasher),
        }
    }

    /// Innermost first, with inlined calls expanded. Addresses outside any code are dropped.
    pub fn frames(&mut self, stack: &RawStack) -> Vec<Arc<Frame>> {
        let Some((&leaf, callers)) = stack.pcs.split_first() else { return Vec::new() };
        let skipped = self.walk_skipped_caller(leaf, stack).then_some(stack.leaf_return);
        // A goroutine that has yet to start is at the entry of the wrapper around `go f(x)`.
        let mut frames = self.frames_at(self.unwrapped(leaf));
        for return_address in skipped.into_iter().chain(callers.iter().copied()) {
            let pc = match frames.last() {
                // Frame pointers past mcall belong to a goroutine that has left the thread.
                Some(callee) if matches!(&*callee.function, "runtime.mcall" | "runtime.goexit") => {
                    break;
                }
                Some(callee) if is_injected(callee) => return_address,
                _ => Address(return_address.0.wrapping_sub(1)),
            };
            frames.extend(self.frames_at(pc));
        }
        mark_cgo_closures(&mut frames);
        frames
    }

    /// Adds the `go` statement that returns to `created_at`, if only that is the program's own.
    pub fn add_creator(&mut self, frames: &mut Vec<Arc<Frame>>, created_at: Address) {
        // Past `mcall`, the thread works for the scheduler and no longer for its goroutine.
        let is_a_goroutines = frames.last().is_some_and(|it| it.function != "runtime.mcall");
        if is_a_goroutines && !created_at.is_null() && !frames.iter().any(|frame| frame.is_own()) {
            let creators = self.frames_at(Address(created_at.0.saturating_sub(1)));
            frames.extend(creators.into_iter().find(|frame| frame.is_own()));
        }
    }

    /// The frames of one instruction, innermost first. For a return address, pass the byte before.
    pub fn frames_at(&mut self, pc: Address) -> Vec<Arc<Frame>> {
        if let Some(frames) = self.cache.get(&pc) {
            return frames.clone();
        }
        if !self.module.binary.text().contains(pc) {
            self.c_code.notice(pc);
        }
        let frames: Vec<_> = if let Some(binary) = self.go_code_at(pc) {
            let locations = binary.function_at(pc).map(|it| it.locations(pc));
            locations.iter().flatten().map(|it| Arc::new(go_frame(it, &self.origins))).collect()
        } else {
            self.c_code.frame(pc).map(Arc::new).into_iter().collect()
        };
        // An address in no code now may be in a library later.
        if !frames.is_empty() {
            self.cache.put(pc, frames.clone());
        }
        frames
    }

    /// The function that starts at `entry`, such as a goroutine's `startpc`. For the wrapper that
    /// the compiler puts around `go f(x)`, that is `f`.
    pub fn function(&mut self, entry: Address) -> Option<Arc<Frame>> {
        self.frames_at(self.unwrapped(entry)).pop()
    }

    fn go_code_at(&self, pc: Address) -> Option<&GoBinary> {
        Some(&self.module.binary)
            .filter(|it| it.text().contains(pc))
            .or_else(|| self.c_code.plugin_at(pc))
    }

    fn unwrapped(&self, pc: Address) -> Address {
        let entered = self.module.binary.function_at(pc).filter(|it| it.code().start == pc);
        entered.and_then(|wrapper| wrapper.wrapped()).unwrap_or(pc)
    }

    pub(super) fn is_entry(&self, pc: Address) -> bool {
        self.module.binary.function_at(pc).is_some_and(|function| function.code().start == pc)
    }

    /// How far the Go function at `pc` has moved the stack pointer; zero for any other code.
    pub fn frame_bytes(&self, pc: Address) -> u32 {
        self.go_code_at(pc).and_then(|it| it.function_at(pc)?.frame_bytes(pc)).unwrap_or(0)
    }

    /// A frame-pointer walk misses the caller of a leaf that has not set up a frame.
    fn walk_skipped_caller(&mut self, leaf: Address, stack: &RawStack) -> bool {
        if stack.leaf_return.is_null() {
            false
        } else if let Some(binary) = self.go_code_at(leaf) {
            let is_frameless = |it: Function| !it.writes_sp() && it.frame_bytes(leaf) == Some(0);
            binary.function_at(leaf).is_some_and(is_frameless)
        } else {
            stack.pcs.get(1) != Some(&stack.leaf_return)
                && self.c_code.may_return_to(leaf, stack.leaf_return)
        }
    }
}

/// A signal handler fakes the call to these, at an instruction that has yet to run.
pub(super) fn is_injected(callee: &Frame) -> bool {
    matches!(&*callee.function, "runtime.asyncPreempt" | "runtime.sigpanic")
}

fn go_frame(location: &Location, origins: &OriginRules) -> Frame {
    let origin = origins.origin(location);
    Frame {
        // The linker escapes the dots in the last part of a package's path.
        function: sanitise(without_shapes(&location.function).replace("%2e", ".")),
        file: sanitise(&location.file),
        line: location.line,
        origin,
        dependency: origin == Origin::Program && origins.is_dependency(location),
    }
}

/// A generic function's name as Go's own tracebacks have it. The shapes can be hashes of 64 digits.
fn without_shapes(name: &str) -> String {
    match (name.split_once('['), name.rsplit_once(']')) {
        (Some((before, _)), Some((_, after))) => format!("{before}[...]{after}"),
        _ => name.into(),
    }
}

/// cgo rewrites a call that passes pointers as `func() { check; _Cfunc_f(p) }()`, all on one line.
fn mark_cgo_closures(frames: &mut [Arc<Frame>]) {
    for at in 2..frames.len() {
        if let [stub, closure, caller] = &mut frames[at - 2..=at]
            && ["._Cfunc_", "._C2func_"].iter().any(|prefix| stub.function.contains(prefix))
            && closure.is_closure()
            && (&closure.file, closure.line) == (&caller.file, caller.line)
        {
            Arc::make_mut(closure).origin = Origin::Generated;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generic_function_is_named_as_in_a_traceback() {
        assert_eq!(without_shapes("main.(*Pool[go.shape.[]uint8]).Get"), "main.(*Pool[...]).Get");
        assert_eq!(without_shapes("main.get"), "main.get");
    }
}
