//! What each hook does about a watched thread.

pub mod detail;
pub mod lifecycle;
pub mod neighbours;
pub mod switch;
pub mod tick;
pub mod wake;
