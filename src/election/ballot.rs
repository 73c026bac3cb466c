//! Fast Leader Election: who is eligible, whom this node votes for, and when it has won.

use super::machine::Election;
use super::role::Role;
use super::{Event, NodeId, Notification, State, Victory, Vote};

impl Election {
    pub(super) fn own_vote(&self) -> Vote {
        Vote {
            position: self.position(),
            preferred: self.preferred_until.is_some(),
            priority: self.priority,
            candidate: self.id,
        }
    }

    /// Works the vote out afresh, so that one for a dead or unreachable node cannot circulate.
    pub(super) fn hold_ballot(&mut self) {
        match self.role {
            Role::Looking { .. } => self.catch_up_round(),
            // It stays in the race while it claims, or its voters would start on the next best.
            Role::Claiming(_) => return self.catch_up_round(),
            Role::Leading(_) | Role::Following { .. } => return,
        }
        let votes = self.casts_vote();
        self.eligible = votes && self.is_eligible();
        let vote = self.candidates().max().filter(|_| votes);
        if let Some(vote) = vote.filter(|_| vote != self.vote) {
            self.report(Event::Voted(vote));
        }
        self.vote = vote;
        if self.has_won() {
            self.claim(Victory {
                winner: self.own_vote(),
                runner_up: self.runner_up(),
            });
        }
    }

    /// Takes this node out of the race, once it has a leader.
    pub(super) fn close_ballot(&mut self) {
        self.vote = None;
        self.eligible = false;
        self.preferred_until = None;
    }

    fn catch_up_round(&mut self) {
        self.round = (self.links.all_heard())
            .filter(|peer| self.is_looking_voter(peer))
            .fold(self.round, |round, peer| round.max(peer.round));
    }

    fn is_looking_voter(&self, peer: &Notification) -> bool {
        peer.state == State::Looking && self.membership.is_voter(peer.own.candidate)
    }

    /// A vote stands for a readiness to acknowledge, so only a node that could casts one.
    fn casts_vote(&self) -> bool {
        self.promise.is_none()
            && self.membership.is_voter(self.id)
            && self.journal.synced().is_some()
            && self.journal.is_healthy()
            && !self.app.is_probing()
    }

    fn is_eligible(&self) -> bool {
        let would_acknowledge = |peer: &Notification| {
            peer.can_promise() && !peer.own.position.is_ahead_of(self.position(), self.max_lag)
        };
        self.impediment().is_none()
            && self.membership.may_lead(self.id)
            && (self.membership).is_quorum(|id| {
                id == self.id || self.links.heard(id).is_some_and(would_acknowledge)
            })
    }

    /// The eligible nodes that this one is not ahead of.
    fn candidates(&self) -> impl Iterator<Item = Vote> {
        (self.links.all_heard())
            .filter(|peer| peer.eligible && self.membership.may_lead(peer.own.candidate))
            .map(|peer| peer.own)
            .filter(|vote| !self.position().is_ahead_of(vote.position, self.max_lag))
            .chain(self.eligible.then(|| self.own_vote()))
    }

    /// The best vote that this node's has beaten. A node with older data is often not eligible
    /// for that very reason, and it is the one that an operator wants to hear of.
    fn runner_up(&self) -> Option<Vote> {
        (self.membership.voters())
            .filter_map(|voter| self.as_successor(voter).ok())
            .filter(|vote| *vote < self.own_vote())
            .max()
    }

    fn has_won(&mut self) -> bool {
        if !self.is_in_tally(self.id) || !self.membership.is_quorum(|id| self.is_in_tally(id)) {
            return false;
        }
        let unanimous =
            (self.membership.voters()).all(|id| self.is_in_tally(id) || self.is_down(id));
        let Role::Looking { finalize_at } = &mut self.role else {
            return false;
        };
        let finalize_at = *finalize_at.get_or_insert(self.now + self.timing.finalize_wait);
        unanimous || finalize_at <= self.now
    }

    fn is_in_tally(&self, voter: NodeId) -> bool {
        let vote = if voter == self.id {
            self.vote
        } else {
            let peer = self.links.heard(voter);
            peer.filter(|peer| peer.round == self.round)
                .and_then(|peer| peer.vote)
        };
        vote.is_some_and(|vote| vote.candidate == self.id)
    }

    fn is_down(&self, voter: NodeId) -> bool {
        self.links.heard(voter).is_none()
            && (self.seen.contains(&voter) || self.grace_ends_at() <= self.now)
    }
}
