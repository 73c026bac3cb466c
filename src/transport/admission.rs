//! Which connections a port has room for.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;

use super::Port;
use crate::config::Limits;

/// The most descriptors to keep from clients, for the state file, the peers and the app.
const RESERVED_DESCRIPTORS: u64 = 1024;
/// Room on the peer port for connections that have not become links yet.
const PEER_HANDSHAKES: usize = 256;

#[derive(Clone)]
pub(crate) struct Admission(Arc<Mutex<Room>>);

struct Room {
    capacity: usize,
    /// Descriptors are given out lowest first, so refusing the high ones keeps those free.
    descriptor_ceiling: u64,
    taken: usize,
    next_ticket: u64,
    /// The connections that have done nothing useful yet, oldest first.
    unproven: BTreeMap<u64, CancellationToken>,
}

/// One connection's place, given back on drop.
pub(super) struct Seat {
    admission: Admission,
    ticket: u64,
    pub evicted: CancellationToken,
}

impl Admission {
    pub fn new(port: Port, limits: &Limits) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let reserved = RESERVED_DESCRIPTORS.min(descriptors / 2);
        let (capacity, reserved) = match port {
            Port::Peer => {
                let links = limits.voters + 2 * limits.observers;
                (links + PEER_HANDSHAKES, reserved / 2)
            }
            Port::Admin | Port::Http => (limits.connections, reserved),
        };
        Self(Arc::new(Mutex::new(Room {
            capacity,
            descriptor_ceiling: descriptors - reserved,
            taken: 0,
            next_ticket: 0,
            unproven: BTreeMap::new(),
        })))
    }

    /// When full, the oldest silent connection makes way, so that silence cannot lock a port.
    pub(super) fn admit(&self, descriptor: RawFd) -> Result<Seat, &'static str> {
        let mut room = self.0.lock();
        let shortage = if room.taken >= room.capacity {
            Some("too many connections (limits.connections)")
        } else if u64::from(descriptor.unsigned_abs()) >= room.descriptor_ceiling {
            Some("too many connections for the limit on open files (ulimit -n)")
        } else {
            None
        };
        if let Some(shortage) = shortage {
            room.unproven.pop_first().ok_or(shortage)?.1.cancel();
        }
        let (ticket, evicted) = (room.next_ticket, CancellationToken::new());
        room.next_ticket += 1;
        room.taken += 1;
        room.unproven.insert(ticket, evicted.clone());
        Ok(Seat {
            admission: self.clone(),
            ticket,
            evicted,
        })
    }
}

impl Seat {
    pub fn secure(&self) {
        self.admission.0.lock().unproven.remove(&self.ticket);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut room = self.admission.0.lock();
        room.unproven.remove(&self.ticket);
        room.taken -= 1;
    }
}
