//! gmp-probe against real processes: in containers, in trouble, and changing under it.

mod containers;
mod dump;
mod held_up;
mod lifecycle;
mod never_seen;
mod no_harm;
mod privileges;
mod puppet;
mod selection;
mod snapshot;
