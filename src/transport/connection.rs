//! One accepted connection: who is on it, and whether it is still of any use.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::pki_types::CertificateDer;

use super::admission::Seat;
use crate::clock;
use crate::election::Time;

/// Handlers find it among a request's extensions, in an `Arc`.
pub(crate) struct Connection {
    seat: Seat,
    pub(super) certificate: OnceLock<CertificateDer<'static>>,
    proven: AtomicBool,
    in_progress: AtomicUsize,
    idle_since: AtomicU64,
}

/// Counts a request as in progress until it is dropped.
pub(super) struct Busy(Arc<Connection>);

impl Connection {
    pub(super) fn new(seat: Seat) -> Arc<Self> {
        Arc::new(Self {
            seat,
            certificate: OnceLock::new(),
            proven: AtomicBool::new(false),
            in_progress: AtomicUsize::new(0),
            idle_since: AtomicU64::new(0),
        })
    }

    /// The client's certificate, already checked against the CA.
    pub fn certificate(&self) -> Option<&CertificateDer<'static>> {
        self.certificate.get()
    }

    /// Ends the handshake: from now on the connection keeps its place while it is in use.
    pub fn prove(&self) {
        if !self.proven.swap(true, Relaxed) {
            self.seat.secure();
        }
    }

    pub(super) fn requests_in_progress(&self) -> usize {
        self.in_progress.load(Relaxed)
    }

    pub(super) fn begin_request(self: &Arc<Self>) -> Busy {
        self.in_progress.fetch_add(1, Relaxed);
        Busy(Arc::clone(self))
    }

    /// Completes when the connection must be dropped: evicted, or too slow to shake hands.
    pub(super) async fn failed(&self, handshake_timeout: Duration) {
        let timed_out = async {
            tokio::time::sleep(handshake_timeout).await;
            if self.proven.load(Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        self.seat.evicted.run_until_cancelled(timed_out).await;
    }

    /// Completes once no request has been in progress for `limit`.
    pub(super) async fn idle_for(&self, limit: Duration) {
        let mut wait = limit;
        while !wait.is_zero() {
            tokio::time::sleep(wait).await;
            wait = match self.requests_in_progress() {
                0 => (Time(self.idle_since.load(Relaxed)) + limit).since(clock::now()),
                _ => limit,
            };
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.idle_since.store(clock::now().0, Relaxed);
        self.0.in_progress.fetch_sub(1, Relaxed);
    }
}
