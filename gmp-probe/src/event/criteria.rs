//! What a capture is judged by.

use gmp_probe_common::time::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Criteria {
    /// The shortest wait that is a stall.
    pub threshold: Nanos,
    /// One stall of this length is a problem, as is one of ten times the threshold.
    pub trigger: Option<Nanos>,
}
