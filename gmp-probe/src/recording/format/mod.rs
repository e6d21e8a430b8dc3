//! The bytes of a recording.

mod chunk;
mod dialect;
mod records;
mod schema;
mod symbols;
mod v1;
mod values;
mod wire;

pub use chunk::{ChunkReader, ChunkWriter, SIGNATURE};
pub use records::{ContentReader, ContentWriter};
pub use schema::VERSION;
