//! gmp-probe against real processes: in containers, in trouble, and changing under it.

mod cgroup;
mod containers;
mod dump;
mod lifecycle;
mod no_harm;
mod privileges;
mod puppet;
mod selection;
mod snapshot;
