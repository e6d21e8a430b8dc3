//! What each kind of output keeps of a capture as it goes by. Each is an observer of the model.

pub mod live;
pub mod metrics;
pub mod profile;
pub mod timeline;
