//! The way back from a quorum that is lost for good: rewrites a stopped node's members.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::config::Config;
use crate::election::{Epoch, Ledger, Membership, Record, Version};
use crate::store::Store;

/// The lost nodes may have held elections that this one never heard of, but not this many.
const EPOCH_LEAP: u64 = 1_000_000;

/// Holds the data directory's lock, so the node cannot start while the operator decides.
pub(crate) struct Recovery {
    store: Store,
    record: Record,
    /// What the node had stored; `None` if it is blank.
    pub before: Option<Ledger>,
    pub after: Ledger,
}

impl Recovery {
    /// Plans to make the configured members the cluster's, with every later epoch above `known`.
    pub fn plan(config: &Config, known: Option<Epoch>) -> Result<Self> {
        let id = config.id;
        ensure!(
            config.roster.voters.get(id).is_some(),
            "node {id} is not among the configured voters. Run this on one that is"
        );
        let (store, record) = Store::open(config)?;
        let before = record.ledger.clone();
        let stored = (before.as_ref()).map(|l| l.accepted_epoch.max(l.membership.version.epoch));
        let greatest = stored.max(known).context(
            "this node has stored no epoch. Run this on a node that has, or give --last-epoch",
        )?;
        let epoch = Epoch(
            greatest
                .max(record.position.epoch)
                .0
                .saturating_add(EPOCH_LEAP),
        );
        let after = Ledger {
            accepted_epoch: epoch,
            pledge: before.as_ref().and_then(|ledger| ledger.pledge),
            // Newer than any list on the other nodes, so that each takes it on first contact.
            membership: Arc::new(Membership {
                version: Version { epoch, counter: 0 },
                ..Membership::founding(config.roster.clone())
            }),
        };
        Ok(Self {
            store,
            record,
            before,
            after,
        })
    }

    pub fn apply(self) -> Result<()> {
        self.store.write(&Record {
            ledger: Some(self.after),
            ..self.record
        })
    }
}
