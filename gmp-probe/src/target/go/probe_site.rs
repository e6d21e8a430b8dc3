//! Where uprobes go.

use super::{BinaryError, GoBinary, error::OrUnsupported};
use gmp_probe_common::ids::Address;

/// The first instruction after a function's stack check. Unlike the entry, it runs once a call
/// even if the stack must grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeSite {
    /// Such as `runtime.stopm`.
    pub function: &'static str,
    pub address: Address,
    pub file_offset: u64,
    /// The kernel emulates some instructions, and takes a second trap to step over the rest.
    pub kernel_emulates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeSites {
    pub stopm: ProbeSite,
    pub startm: ProbeSite,
    pub handoffp: ProbeSite,
}

impl GoBinary {
    pub fn probe_sites(&self) -> Result<ProbeSites, BinaryError> {
        Ok(ProbeSites {
            stopm: self.probe_site("runtime.stopm")?,
            startm: self.probe_site("runtime.startm")?,
            handoffp: self.probe_site("runtime.handoffp")?,
        })
    }

    fn probe_site(&self, function: &'static str) -> Result<ProbeSite, BinaryError> {
        let body = self
            .architecture()
            .body_start(&self.required_function(function)?)
            .or_missing(format_args!("the stack check of {function}"))?;
        Ok(ProbeSite {
            function,
            address: body.address,
            file_offset: self.elf().file_offset(body.address).or_missing(function)?,
            kernel_emulates: body.kernel_emulates,
        })
    }
}
