//! The clock that leases are measured on, and a timer on the same clock.

use std::io;
use std::os::fd::OwnedFd;

use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::election::Time;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Unlike `Instant`, this counts the time that the machine was suspended, as a lease must.
pub(crate) fn now() -> Time {
    let now = clock_gettime(ClockId::Boottime);
    Time(now.tv_sec.unsigned_abs() * NANOS_PER_SECOND + now.tv_nsec.unsigned_abs())
}

/// Wakes its thread only when it is due. Tokio's timers also wake it on the way to a deadline,
/// and for deadlines that have since moved, which is much of an idle node's work.
pub(crate) struct Timer {
    fd: AsyncFd<OwnedFd>,
    set_for: Option<Time>,
}

impl Timer {
    /// Belongs to the current runtime.
    pub fn new() -> io::Result<Self> {
        let fd = timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?;
        // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
        let fd = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?;
        Ok(Self { fd, set_for: None })
    }

    /// May complete early, for an earlier call's deadline. Safe to cancel.
    pub async fn wait_until(&mut self, deadline: Time) {
        if self.set_for.replace(deadline) != Some(deadline) {
            let once = Itimerspec {
                it_interval: Timespec::default(),
                it_value: Timespec {
                    tv_sec: (deadline.0 / NANOS_PER_SECOND).cast_signed(),
                    tv_nsec: (deadline.0 % NANOS_PER_SECOND) as _,
                },
            };
            timerfd_settime(&self.fd, TimerfdTimerFlags::ABSTIME, &once)
                .expect("the timer is open, and the time is in range");
        }
        if let Ok(mut rung) = self.fd.readable().await {
            rung.clear_ready();
        }
        self.set_for = None;
    }
}
