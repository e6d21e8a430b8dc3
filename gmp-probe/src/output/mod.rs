//! Results, in each form that they can take.

pub mod dump;
pub mod list;
pub mod style;
