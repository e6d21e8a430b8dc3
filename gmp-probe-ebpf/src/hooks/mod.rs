//! What each hook does about a watched thread.

pub mod census;
pub mod detail;
pub mod glimpse;
mod kernel_stack;
pub mod lifecycle;
pub mod neighbours;
pub mod switch;
pub mod tick;
pub mod wake;
