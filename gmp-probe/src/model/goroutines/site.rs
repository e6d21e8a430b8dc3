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
    let mut program = outer.iter().filter(|frame| frame.origin == Origin::Program);
    let own = program.clone().find(|frame| !is_dependency(frame));
    own.or_else(|| program.next()).unwrap_or_else(|| stack.culprit())
}

/// By where Go's modules, a vendor folder and Debian's packages keep other people's code.
fn is_dependency(frame: &Frame) -> bool {
    ["@v", "vendor/", "/usr/share/gocode/"].iter().any(|it| frame.file.contains(it))
        || frame.function.starts_with("golang.org/x/")
}
