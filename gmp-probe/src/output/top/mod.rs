//! Draws the live view's scenes, as the keys have asked.

mod cursor;
mod findings;
mod glyphs;
mod header;
pub mod line;
mod pages;
mod panes;
mod picker;
mod view;

pub use picker::Picker;
pub use view::{Request, View};
