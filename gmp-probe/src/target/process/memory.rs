//! Reads another process's memory without stopping it.

use bytemuck::Pod;
use gmp_probe_common::ids::{Address, Pid};
use std::io;

/// `UIO_MAXIOV`.
const RANGES_PER_CALL: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("pid {0} has exited")]
    Exited(Pid),
    #[error(
        "no permission to read the memory of pid {0}; run gmp-probe with sudo, or in a container \
         give it CAP_SYS_PTRACE"
    )]
    Denied(Pid),
    #[error("pid {0} has no readable memory at {1}")]
    Unmapped(Pid, Address),
    #[error("cannot read the memory of pid {0}")]
    Io(Pid, #[source] io::Error),
}

/// The kernel finds the memory by pid, so what was read is the process's only if
/// [`Process::is_alive`](super::Process::is_alive) still holds afterwards.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pid: Pid,
}

impl Memory {
    pub(super) fn of(pid: Pid) -> Self {
        Self { pid }
    }

    /// Fills all of `buffer`, or fails.
    pub fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let range = remote_range(address, buffer.len());
        if self.transfer(&[range], buffer)? == buffer.len() {
            Ok(())
        } else {
            Err(MemoryError::Unmapped(self.pid, address))
        }
    }

    pub fn read_pod<T: Pod>(&self, address: Address) -> Result<T, MemoryError> {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// Reads many `(address, length)` ranges, a thousand to a system call, and lays them end to
    /// end in `buffer`. The result has each range's bytes, or `None` where it was unreadable.
    pub fn read_batch<'b>(
        &self,
        ranges: impl IntoIterator<Item = (Address, usize)>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Vec<Option<&'b [u8]>>, MemoryError> {
        let ranges: Vec<_> = ranges.into_iter().map(|(at, len)| remote_range(at, len)).collect();
        buffer.resize(ranges.iter().map(|range| range.iov_len).sum(), 0);
        let mut results = Vec::with_capacity(ranges.len());
        let mut rest = buffer.as_mut_slice();
        for call in ranges.chunks(RANGES_PER_CALL) {
            let mut unclaimed = 0;
            for (index, range) in call.iter().enumerate() {
                // The kernel stops at the first fault, so the ranges after one need a new call.
                if unclaimed == 0 {
                    unclaimed = self.transfer(&call[index..], rest)?;
                }
                let (bytes, after) = rest.split_at_mut(range.iov_len);
                rest = after;
                results.push((unclaimed >= bytes.len()).then_some(&*bytes));
                unclaimed = unclaimed.saturating_sub(bytes.len());
            }
        }
        Ok(results)
    }

    /// How many bytes arrived before the first fault.
    fn transfer(&self, ranges: &[libc::iovec], buffer: &mut [u8]) -> Result<usize, MemoryError> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // SAFETY: the kernel writes only within `local`, which is our exclusive buffer, and treats
        // the addresses in `ranges` as the other process's.
        let read = unsafe {
            libc::process_vm_readv(
                self.pid.0 as _,
                &local,
                1,
                ranges.as_ptr(),
                ranges.len() as _,
                0,
            )
        };
        usize::try_from(read).or_else(|_| {
            let error = io::Error::last_os_error();
            match error.raw_os_error() {
                Some(libc::EFAULT) => Ok(0),
                Some(libc::ESRCH) => Err(MemoryError::Exited(self.pid)),
                Some(libc::EPERM) => Err(MemoryError::Denied(self.pid)),
                _ => Err(MemoryError::Io(self.pid, error)),
            }
        })
    }
}

fn remote_range(address: Address, len: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::without_provenance_mut(address.0 as usize), iov_len: len }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_carries_on_after_unreadable_ranges() {
        let values: Vec<u32> = (0..3000).collect();
        let readable = |value: &u32| !value.is_multiple_of(7);
        let ranges = values.iter().map(|value| {
            let address = if readable(value) { std::ptr::from_ref(value) as u64 } else { 8 };
            (Address(address), 4)
        });
        let mut buffer = Vec::new();
        let read = Memory::of(Pid(std::process::id())).read_batch(ranges, &mut buffer).unwrap();
        let expected =
            values.iter().map(|value| readable(value).then(|| bytemuck::bytes_of(value)));
        assert_eq!(read, expected.collect::<Vec<_>>());
    }
}
