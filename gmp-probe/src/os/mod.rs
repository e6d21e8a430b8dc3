//! What gmp-probe needs of the operating system for its own sake: clocks, files, signals and its caller.

mod clock;
mod errno;
mod new_file;
mod signals;
mod spool;
mod sudo_caller;

pub use clock::read_clock;
pub use errno::errno;
pub use new_file::NewFile;
pub use signals::is_ignored;
pub use spool::Spool;
pub use sudo_caller::SudoCaller;
