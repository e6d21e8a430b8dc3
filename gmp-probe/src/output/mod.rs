//! Results, in each form that they can take.

pub mod doctor;
pub mod dump;
pub mod list;
pub mod stream;
pub mod style;
pub mod text;
mod text_tables;
