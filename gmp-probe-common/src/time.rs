//! Instants and spans. All arithmetic saturates: events may be lost, late or forged.

use bytemuck::{Pod, Zeroable};
use core::{fmt, iter, ops, time::Duration};

/// An instant on the host's `CLOCK_MONOTONIC`, outside any time namespace.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Timestamp(pub u64);

/// A span of time.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Nanos(pub u64);

impl Timestamp {
    /// Stands for "never" in records, where there is no room for an `Option`.
    pub const NEVER: Self = Self(0);

    pub const fn known(self) -> Option<Self> {
        if self.0 == 0 { None } else { Some(self) }
    }
}

impl Nanos {
    pub const ZERO: Self = Self(0);

    pub const fn from_micros(micros: u64) -> Self {
        Self(micros.saturating_mul(1_000))
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000_000))
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub fn as_millis_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// This span as a fraction of `whole`; zero if that is empty.
    pub fn share_of(self, whole: Self) -> f64 {
        if whole.0 == 0 { 0.0 } else { self.0 as f64 / whole.0 as f64 }
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(span: Nanos) -> Self {
        Self::from_nanos(span.0)
    }
}

macro_rules! saturating {
    ($trait:ident::$method:ident, $saturating:ident, $left:ty, $right:ty => $output:ident) => {
        impl ops::$trait<$right> for $left {
            type Output = $output;

            #[inline]
            fn $method(self, other: $right) -> $output {
                $output(self.0.$saturating(other.0))
            }
        }
    };
}

saturating!(Sub::sub, saturating_sub, Timestamp, Timestamp => Nanos);
saturating!(Sub::sub, saturating_sub, Timestamp, Nanos => Timestamp);
saturating!(Add::add, saturating_add, Timestamp, Nanos => Timestamp);
saturating!(Sub::sub, saturating_sub, Nanos, Nanos => Nanos);
saturating!(Add::add, saturating_add, Nanos, Nanos => Nanos);

impl ops::AddAssign for Nanos {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Mul<u64> for Nanos {
    type Output = Self;

    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl ops::Div<u64> for Nanos {
    type Output = Self;

    /// Dividing by zero gives zero, the natural mean of nothing.
    fn div(self, divisor: u64) -> Self {
        Self(self.0.checked_div(divisor).unwrap_or(0))
    }
}

impl iter::Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(spans: I) -> Self {
        spans.fold(Self::ZERO, ops::Add::add)
    }
}

/// Two or three significant digits in the nearest unit, in ASCII so that it survives pasting.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.0 {
            0 => return f.write_str("0"),
            1..999_500 => (self.0 as f64 / 1e3, "us"),
            999_500..999_500_000 => (self.as_millis_f64(), "ms"),
            _ => (self.as_secs_f64(), "s"),
        };
        let decimals = usize::from(value < 9.95);
        write!(f, "{value:.decimals$} {unit}")
    }
}
