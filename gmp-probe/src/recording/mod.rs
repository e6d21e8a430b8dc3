//! Events to and from a file, and windows on them. docs/recordings.md describes the file.

mod format;
mod name;
mod reader;
mod window;
mod writer;

pub use name::{EXTENSION, file_name};
pub use reader::{ReadError, Reader, Replayed, is_recording};
pub use window::{FlightRecorder, Window};
pub use writer::{Recorder, Writer, write};
