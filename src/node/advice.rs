//! Warnings about settings that work, but are probably not what the operator wants.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use crate::config::Config;
use crate::config::members::split_address;
use crate::election::{Membership, Roster};

pub(super) fn warn_of_exposure(config: &Config, admin: SocketAddr, peer: SocketAddr) {
    let checks_clients = (config.tls.admin.as_ref()).is_some_and(|tls| tls.ca_file.is_some());
    if !admin.ip().is_loopback() && config.token_file.is_none() && !checks_clients {
        tracing::warn!(
            "the admin port {admin} is open beyond loopback without a token: anyone who reaches \
             it can move the leadership. Set auth.token_file"
        );
    }
    if !peer.ip().is_loopback() && config.tls.peer.is_none() {
        tracing::warn!(
            "the peer port {peer} is open beyond loopback without TLS: anyone who reaches it can \
             speak as any member. Set tls.peer"
        );
    }
    let addresses = &config.roster.addresses;
    let hosts = addresses
        .values()
        .flat_map(|address| split_address(address));
    let hosts: BTreeSet<&str> = hosts.map(|(host, _)| host).collect();
    if config.tls.peer.is_some() && hosts.len() < addresses.len() {
        tracing::warn!(
            "some members share a host, so their certificates cannot tell them apart. Give each \
             member's address a host name of its own"
        );
    }
}

/// The warning for a `members` setting that differs from the cluster's own list.
pub(super) fn outdated_members(config: &Config, membership: &Membership) -> Option<String> {
    if let Some(seat) = &config.kubernetes.seat {
        // A pod keeps the number of replicas that it started with, so a difference means nothing.
        return (seat.is_meant_to_vote() && !membership.is_voter(seat.id)).then(|| {
            "this pod is not a voter. If it is to stay, run `electd members scale REPLICAS`".into()
        });
    }
    if (membership.rosters()).any(|roster| roster.voters == config.roster.voters) {
        return None;
    }
    let ids = |roster: &Roster| -> Vec<u32> { roster.voters.ids().map(|id| id.0).collect() };
    Some(format!(
        "the configured voters {:?} differ, in ids, weights or groups, from the cluster's {:?}, \
         which stay in force. Change them with `electd members set`, or correct the configuration",
        ids(&config.roster),
        ids(&membership.current),
    ))
}
