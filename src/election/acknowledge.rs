//! The voter's side: making promises to candidates and leaders, and being released from them.

use std::sync::Arc;

use super::machine::Election;
use super::promise::Promise;
use super::role::Role;
use super::{Ack, Cause, Epoch, Ledger, Message, NodeId, Pledge, Position, Time, Version};

/// An acknowledgement that waits for its promise to be synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwedAck {
    pub holder: NodeId,
    epoch: Epoch,
    stamp: Time,
    /// The candidate's position, if this answers a claim and not a heartbeat.
    claimed: Option<Position>,
}

impl Election {
    pub(super) fn on_claim(
        &mut self,
        holder: NodeId,
        stamp: Time,
        epoch: Epoch,
        position: Position,
        version: Version,
    ) {
        if self.promise.is_none()
            && !self.app.is_probing()
            && self
                .accepted_epoch()
                .is_some_and(|accepted| epoch > accepted)
            && !self.position().is_ahead_of(position, self.max_lag)
            && self.is_current(holder, version)
        {
            self.acknowledge(OwedAck {
                holder,
                epoch,
                stamp,
                claimed: Some(position),
            });
        }
    }

    pub(super) fn on_heartbeat(
        &mut self,
        holder: NodeId,
        stamp: Time,
        epoch: Epoch,
        version: Version,
    ) {
        match &self.role {
            // A node outside the voters deposes no one.
            _ if !self.membership.is_voter(holder) => {}
            Role::Claiming(_) => self.give_up(Cause::Superseded, None),
            Role::Leading(ours) if epoch > ours.epoch => self.give_up(Cause::Superseded, None),
            _ => {}
        }
        // Neither the accepted epoch nor the position matters: a latecomer follows.
        if self
            .promise
            .is_none_or(|promise| promise.is_to(holder, epoch))
            && epoch >= self.followed
            && self.is_current(holder, version)
        {
            self.followed = epoch;
            self.acknowledge(OwedAck {
                holder,
                epoch,
                stamp,
                claimed: None,
            });
        }
    }

    pub(super) fn on_release(
        &mut self,
        holder: NodeId,
        epoch: Epoch,
        successor: Option<NodeId>,
        cause: Cause,
    ) {
        if self
            .promise
            .is_some_and(|promise| promise.is_to(holder, epoch))
        {
            self.end_promise(cause);
        }
        if successor == Some(self.id) && matches!(self.role, Role::Looking { .. }) {
            self.preferred_until = Some(self.now + self.timing.timeout);
        }
    }

    fn is_current(&self, sender: NodeId, version: Version) -> bool {
        self.links.heard(sender).is_some() && version >= self.membership.version
    }

    fn acknowledge(&mut self, owed: OwedAck) {
        self.promise_to(owed.holder, owed.epoch);
        self.owed = Some(owed);
    }

    /// Makes a promise, or renews the one in force.
    pub(super) fn promise_to(&mut self, holder: NodeId, epoch: Epoch) {
        // The holder may rely on a length from before a restart, so only a free node lowers it.
        let longest = self.promise.map(|promise| promise.pledge.length);
        let pledge = Pledge {
            holder,
            epoch,
            length: longest.unwrap_or_default().max(self.timing.lease),
        };
        self.promise = Some(Promise::new(pledge, self.now));
        let ledger = Ledger {
            accepted_epoch: self.accepted_epoch().unwrap_or_default().max(epoch),
            pledge: Some(pledge),
            membership: Arc::clone(&self.membership),
        };
        self.journal.edit(|record| record.ledger = Some(ledger));
    }

    pub(super) fn end_promise(&mut self, cause: Cause) {
        self.promise = None;
        self.owed = None;
        if matches!(self.role, Role::Following { .. }) {
            self.lose_leader(cause);
        }
    }

    pub(super) fn send_owed_ack(&mut self) {
        let Some(owed) = self.owed.take_if(|_| self.journal.has_synced_pledge()) else {
            return;
        };
        let OwedAck { holder, epoch, .. } = owed;
        match owed.claimed {
            // The app may have moved on while the promise was being stored.
            Some(theirs) if self.position().is_ahead_of(theirs, self.max_lag) => return,
            Some(_) => {}
            None => {
                self.role = Role::Following {
                    leader: holder,
                    epoch,
                };
                self.close_ballot();
            }
        }
        self.send(holder, Message::Ack(self.ack(epoch, owed.stamp)));
        if owed.claimed.is_none() {
            self.keep_step_with_leader();
        }
    }

    pub(super) fn ack(&self, epoch: Epoch, stamp: Time) -> Ack {
        Ack {
            epoch,
            stamp,
            version: self.synced_version(),
            lease: self.timing.lease,
        }
    }
}
