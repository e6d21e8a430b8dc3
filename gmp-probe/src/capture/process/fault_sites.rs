//! Names the mappings that page faults are in.

use crate::target::process::{Mapping, Process};
use gmp_probe_common::{
    ids::Address,
    time::{Nanos, Timestamp},
};

const REREAD_AFTER: Nanos = Nanos::from_secs(2);

#[derive(Default)]
pub struct FaultSites {
    mappings: Vec<Mapping>,
    read_at: Timestamp,
}

impl FaultSites {
    pub fn name(&mut self, address: Address, process: &Process, now: Timestamp) -> Option<String> {
        if self.find(address).is_none() && now - self.read_at >= REREAD_AFTER {
            (self.mappings, self.read_at) = (process.mappings().unwrap_or_default(), now);
        }
        Some(match self.find(address)? {
            Mapping { inode: 0, .. } => "memory that was swapped out".into(),
            code if code.executable => format!("the code of {}", code.name()),
            data => data.name(),
        })
    }

    fn find(&self, address: Address) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|it| it.end <= address);
        self.mappings.get(index).filter(|it| it.contains(address))
    }
}
