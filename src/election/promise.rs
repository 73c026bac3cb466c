//! The promise that binds a node to one candidate at a time.

use std::time::Duration;

use super::{Epoch, NodeId, Time};

/// The part of a promise that is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pledge {
    pub holder: NodeId,
    pub epoch: Epoch,
    pub length: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Promise {
    pub pledge: Pledge,
    pub until: Time,
}

impl Promise {
    pub fn new(pledge: Pledge, now: Time) -> Self {
        Self {
            pledge,
            until: now + pledge.length,
        }
    }

    pub fn is_to(&self, holder: NodeId, epoch: Epoch) -> bool {
        (self.pledge.holder, self.pledge.epoch) == (holder, epoch)
    }
}
