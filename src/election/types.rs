//! The numbers that the election passes around, each with its own type.

use std::fmt;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A node's id within its cluster, from 1.
    NodeId(u32)
}
number! {
    /// Names one leadership. It only rises, so it serves as a fencing token.
    Epoch(u64)
}
number! {
    /// How far an app's data has got within one epoch.
    Zxid(u64)
}
number! {
    /// The logical clock: it keeps the votes of one election apart from those of another.
    Round(u64)
}

impl Epoch {
    /// The greatest epoch that an app may report unless the cluster has reached it already.
    /// A claim goes above every reported epoch, so without a bound epochs could run out.
    pub const REPORTABLE: Self = Self(1 << 48);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl Round {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// How fresh an app's data is. Only the app moves it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub epoch: Epoch,
    pub zxid: Zxid,
}

impl Position {
    /// Whether electing `other` would lose more data than `max_lag` allows.
    pub fn is_ahead_of(self, other: Self, max_lag: u64) -> bool {
        self.epoch > other.epoch
            || (self.epoch == other.epoch && self.zxid.0.saturating_sub(other.zxid.0) > max_lag)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.epoch, self.zxid)
    }
}
