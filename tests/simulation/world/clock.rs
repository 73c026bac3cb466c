//! True time, which no node can read, and the drifting clocks that they read instead.

use std::time::Duration;

use crate::election::Time;

/// An instant or a span of true time.
pub type Nanos = u64;

pub const MS: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MS;

pub fn nanos(span: Duration) -> Nanos {
    span.as_nanos() as Nanos
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub offset: u64,
    /// How far it moves while true time moves by [`Clock::TRUE_RATE`].
    pub rate: u64,
}

impl Clock {
    pub const TRUE_RATE: u64 = 10_000;
    /// The two rates differ by the 2 % that the protocol allows.
    pub const SLOWEST: u64 = 9_900;
    pub const FASTEST: u64 = 10_100;
    pub const TRUE: Self = Self {
        offset: 0,
        rate: Self::TRUE_RATE,
    };

    pub fn read(self, now: Nanos) -> Time {
        Time(self.offset + now * self.rate / Self::TRUE_RATE)
    }

    /// The first true instant at which the clock shows `time`.
    pub fn when(self, time: Time) -> Nanos {
        (time.0.saturating_sub(self.offset) * Self::TRUE_RATE).div_ceil(self.rate)
    }
}
