//! Identifiers that must not be mixed up with one another.

use bytemuck::{Pod, Zeroable};
use core::fmt;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($repr:ty), $format:literal) => {
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        pub struct $name(pub $repr);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

id!(
    /// A process, as gmp-probe's own pid namespace numbers it.
    Pid(u32),
    "{}"
);
id!(
    /// A thread, as gmp-probe's own pid namespace numbers it.
    Tid(u32),
    "{}"
);
id!(
    /// The runtime's `m.id`.
    MId(u32),
    "M{}"
);
id!(
    /// The runtime's `p.id`.
    PId(u16),
    "P{}"
);
id!(
    /// The runtime's `g.goid`.
    GoId(u64),
    "goroutine {}"
);
id!(
    /// An address in the target's memory.
    Address(u64),
    "{:#x}"
);
id!(
    /// A system call number of the target's architecture.
    Syscall(u16),
    "syscall {}"
);

impl Address {
    pub const NULL: Self = Self(0);

    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Wraps, because the address may be anything that the target wrote.
    pub const fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    pub const fn field(self, offset: crate::layout::Offset) -> Self {
        self.plus(offset.0 as u64)
    }
}

/// Records have no room for an `Option`, so one value of these types stands for "none".
macro_rules! optional {
    ($($name:ident = $none:expr),+) => {$(
        impl $name {
            pub const NONE: Self = Self($none);

            pub const fn known(self) -> Option<Self> {
                if self.0 == $none { None } else { Some(self) }
            }
        }
    )+};
}

optional!(Pid = 0, Tid = 0, PId = u16::MAX, Syscall = u16::MAX);

/// One turn of one goroutine: its address, and a byte that changes each time it stops running.
/// Seeing the same turn runnable twice means that it waited in between.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Turn(pub u64);

impl Turn {
    pub const NONE: Self = Self(0);

    pub const fn new(goroutine: Address, sequence: u8) -> Self {
        Self(goroutine.0 << 8 | sequence as u64)
    }

    pub const fn goroutine(self) -> Address {
        Address(self.0 >> 8)
    }

    pub const fn known(self) -> Option<Self> {
        if self.0 == 0 { None } else { Some(self) }
    }
}
