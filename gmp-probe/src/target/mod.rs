//! The traced process and its Go binary.
