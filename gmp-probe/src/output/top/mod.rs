//! The live view. A [`History`] follows the events and makes a [`Scene`] each second; a [`View`]
//! draws the scene as the keys have asked.

mod cursor;
mod glyphs;
mod header;
mod history;
pub mod line;
mod pages;
mod panes;
mod picker;
mod scene;
mod strip;
mod tracks;
mod trends;
mod verdicts;
mod view;

pub use history::History;
pub use picker::Picker;
pub use scene::{Census, Scene};
pub use view::{Request, View};
