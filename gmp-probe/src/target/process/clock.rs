//! A process's clocks: its time namespace and its CPU time.

use super::{Process, ProcessError, proc_dir::ProcDir, proc_dir::field};
use crate::os::read_clock;
use gmp_probe_common::time::{Nanos, Timestamp};
use rustix::time::ClockId;
use std::{io, path::Path};

/// The kernel gives the initial time namespace a fixed inode number.
const HOST_TIME_NAMESPACE: &str = "time:[4026531834]";

/// How many nanoseconds a time namespace's `CLOCK_MONOTONIC` is ahead of the host's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockOffset(pub i64);

impl ClockOffset {
    /// That of gmp-probe itself.
    pub fn own() -> Result<Self, ProcessError> {
        Self::of(&ProcDir::own()?)
    }

    /// Converts a reading of the namespace's clock.
    pub fn to_host(self, nanos: u64) -> Timestamp {
        Timestamp(nanos.saturating_sub_signed(self.0))
    }

    /// The host's clock now, given that this is gmp-probe's own offset.
    pub fn now(self) -> Timestamp {
        self.to_host(read_clock(ClockId::Monotonic).0)
    }

    fn of(dir: &ProcDir) -> Result<Self, ProcessError> {
        // `timens_offsets` describes the namespace of future children, so it may mislead on the host.
        match dir.link("ns/time") {
            Ok(namespace) if namespace != Path::new(HOST_TIME_NAMESPACE) => {
                Self::parse(&dir.text("timens_offsets")?)
                    .ok_or_else(|| dir.error(io::Error::other("its timens_offsets is malformed")))
            }
            // A kernel without time namespaces has no such link.
            Ok(_) | Err(ProcessError::NotFound(_)) => Ok(Self(0)),
            Err(error) => Err(error),
        }
    }

    fn parse(offsets: &str) -> Option<Self> {
        let monotonic: String = field(offsets, "monotonic")?;
        let mut numbers = monotonic.split_whitespace().map(|number| number.parse::<i64>().ok());
        let (seconds, nanos) = (numbers.next()??, numbers.next()??);
        seconds.checked_mul(1_000_000_000)?.checked_add(nanos).map(Self)
    }
}

impl Process {
    pub fn monotonic_offset(&self) -> Result<ClockOffset, ProcessError> {
        ClockOffset::of(&self.dir)
    }

    /// The CPU time of all its threads, past and present.
    pub fn cpu_time(&self) -> Result<Nanos, ProcessError> {
        let mut clock = 0;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: each call writes only to the local that it is given.
        let read = unsafe {
            libc::clock_getcpuclockid(self.pid.0 as _, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        if !read {
            return Err(ProcessError::NotFound(self.pid));
        }
        Ok(Nanos::from_secs(time.tv_sec as u64) + Nanos(time.tv_nsec as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_offset_has_positive_nanoseconds() {
        let offset = ClockOffset::parse("monotonic   -2 500000000\nboottime   7   0\n").unwrap();
        assert_eq!(offset, ClockOffset(-1_500_000_000));
        assert_eq!(offset.to_host(1), Timestamp(1_500_000_001));
    }
}
