//! gmp-probe against real processes: in containers, in trouble, and changing under it.

mod cgroup;
mod dump;
mod puppet;
mod selection;
mod snapshot;
