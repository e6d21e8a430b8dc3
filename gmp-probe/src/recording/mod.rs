//! Events to and from a file, and windows on them. docs/recordings.md describes the file.

mod addresses;
mod baseline;
mod chunk;
mod file;
mod flight;
mod name;
mod reader;
mod schema;
mod symbols;
mod trigger;
mod values;
mod window;
mod wire;
mod writer;

use baseline::Baseline;
pub use file::NewFile;
pub use flight::FlightRecorder;
pub use name::{EXTENSION, file_name};
pub use reader::{ReadError, Reader, Replayed, is_recording};
pub use trigger::Trigger;
pub use window::Window;
pub use writer::{Recorder, write};
