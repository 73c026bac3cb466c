//! Real processes under TLS, past their limits, and after a quorum is lost for good.

#[path = "../common/mod.rs"]
mod common;

mod client_tls;
mod forwarding;
mod limits;
mod peer_tls;
mod pki;
mod recover;
mod reload;
