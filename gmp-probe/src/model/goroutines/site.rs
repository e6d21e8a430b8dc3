//! The line that stands for a stack.

use crate::event::{Frame, Origin, Stack};
use std::sync::Arc;

/// Where a goroutine is, to the program's author: the innermost line of their own. A line in a pool
/// or a driver is the same for every caller, so those count only if there is no other.
pub fn site(stack: &Stack) -> &Arc<Frame> {
    site_from(stack, 0)
}

/// The same, leaving out the frames inside the one at `index`.
pub fn site_from(stack: &Stack, index: usize) -> &Arc<Frame> {
    let outer = stack.frames().get(index..).unwrap_or_default();
    let program = || outer.iter().find(|frame| frame.origin == Origin::Program);
    outer.iter().find(|frame| frame.is_own()).or_else(program).unwrap_or_else(|| stack.culprit())
}
