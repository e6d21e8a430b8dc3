//! Each stack and each frame once, for the rest of the page's data to refer to.

use crate::event::{Frame, Stack};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use std::sync::Arc;

/// An index into the table's stacks.
#[derive(Clone, Copy, Serialize)]
pub struct StackId(u32);

#[derive(Default)]
pub struct Stacks<'a>(IndexSet<&'a Stack, FxBuildHasher>);

#[derive(Serialize)]
pub struct StackTable {
    /// Indices into `frames`. The first is empty.
    stacks: Vec<Vec<u32>>,
    frames: Vec<Arc<Frame>>,
}

impl<'a> Stacks<'a> {
    pub fn id(&mut self, stack: Option<&'a Stack>) -> StackId {
        StackId(stack.map_or(0, |stack| self.0.insert_full(stack).0 as u32 + 1))
    }

    pub fn into_table(self) -> StackTable {
        let mut frames = IndexSet::<_, FxBuildHasher>::default();
        let stacks = self.0.iter().map(|stack| {
            stack.frames().iter().map(|frame| frames.insert_full(frame.clone()).0 as u32).collect()
        });
        let stacks = [Vec::new()].into_iter().chain(stacks).collect();
        StackTable { stacks, frames: frames.into_iter().collect() }
    }
}
