//! Results, in each form that they can take.

mod chains;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod html;
pub mod list;
pub mod metrics;
pub mod perfetto;
pub mod pprof;
pub mod stream;
pub mod style;
mod terms;
pub mod text;
mod text_tables;
pub mod top;
