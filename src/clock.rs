//! The clock that leases are measured on.

use rustix::time::{ClockId, clock_gettime};

use crate::election::Time;

/// Unlike `Instant`, this counts the time that the machine was suspended, as a lease must.
pub(crate) fn now() -> Time {
    let now = clock_gettime(ClockId::Boottime);
    Time(now.tv_sec.unsigned_abs() * 1_000_000_000 + now.tv_nsec.unsigned_abs())
}
