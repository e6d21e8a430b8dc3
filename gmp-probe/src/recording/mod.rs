//! Events to and from a file, and windows on them. docs/recordings.md describes the file.

mod baseline;
mod chunk;
mod file;
mod flight;
mod reader;
mod schema;
mod symbols;
mod trigger;
mod wire;
mod writer;

use baseline::Baseline;
pub use file::NewFile;
pub use flight::FlightRecorder;
pub use reader::{ReadError, Reader, Replayed, Window, is_recording};
pub use trigger::Trigger;
pub use writer::{Recorder, write};
