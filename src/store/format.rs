//! The state file: a line with the format version and a CRC-32 of the rest, then JSON.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::members;
use crate::election::{Epoch, Ledger, NodeId, Pledge, Record};
use crate::proto;

const MAGIC: &str = "electd-state";
const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("is empty")]
    Empty,
    #[error("is corrupt or cut short: {0}")]
    Corrupt(String),
    #[error("has format {0}, but this release reads format {VERSION}. Run a later release")]
    Newer(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub cluster: String,
    pub id: u32,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} of cluster {:?}", self.id, self.cluster)
    }
}

#[derive(Serialize, Deserialize)]
struct Body {
    owner: Owner,
    ledger: Option<StoredLedger>,
    position: proto::Position,
    paused: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredLedger {
    accepted_epoch: u64,
    promise: Option<StoredPledge>,
    membership: proto::Membership,
}

#[derive(Serialize, Deserialize)]
struct StoredPledge {
    holder: u32,
    epoch: u64,
    length: Duration,
}

pub(crate) fn encode(owner: &Owner, record: &Record) -> Vec<u8> {
    let body = Body {
        owner: owner.clone(),
        ledger: record.ledger.as_ref().map(StoredLedger::from),
        position: record.position.into(),
        paused: record.paused,
    };
    let json = serde_json::to_string_pretty(&body).expect("every key is a string") + "\n";
    with_header(json.as_bytes())
}

pub(crate) fn with_header(json: &[u8]) -> Vec<u8> {
    let header = format!("{MAGIC} {VERSION} {:08x}\n", crc32fast::hash(json));
    [header.as_bytes(), json].concat()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<(Owner, Record), Error> {
    if bytes.is_empty() {
        return Err(Error::Empty);
    }
    let corrupt = |why: &dyn fmt::Display| Error::Corrupt(why.to_string());
    let text = String::from_utf8_lossy(bytes);
    let (header, json) = text.split_once('\n').unwrap_or((&text, ""));
    let fields: Vec<&str> = header.split(' ').collect();
    let [MAGIC, version, rest @ ..] = &fields[..] else {
        return Err(corrupt(&"it has no header"));
    };
    match version.parse() {
        Ok(VERSION) => {}
        Ok(later) if later > VERSION => return Err(Error::Newer(later)),
        _ => return Err(corrupt(&"it has no format version")),
    }
    if rest != [format!("{:08x}", crc32fast::hash(json.as_bytes()))] {
        return Err(corrupt(&"its checksum does not match"));
    }
    let body: Body = serde_json::from_str(json).map_err(|error| corrupt(&error))?;
    let record = Record {
        ledger: body.ledger.map(Ledger::from),
        position: body.position.into(),
        paused: body.paused,
    };
    Ok((body.owner, record))
}

impl From<&Ledger> for StoredLedger {
    fn from(ledger: &Ledger) -> Self {
        Self {
            accepted_epoch: ledger.accepted_epoch.0,
            promise: ledger.pledge.map(|pledge| StoredPledge {
                holder: pledge.holder.0,
                epoch: pledge.epoch.0,
                length: pledge.length,
            }),
            membership: (&*ledger.membership).into(),
        }
    }
}

impl From<StoredLedger> for Ledger {
    fn from(stored: StoredLedger) -> Self {
        // Limits may have been lowered since, and what was stored must still open.
        let read = |list: &[proto::Member]| Ok::<_, Infallible>(members::unchecked_roster(list));
        let Ok(membership) = stored.membership.to_membership(read);
        Self {
            accepted_epoch: Epoch(stored.accepted_epoch),
            pledge: stored.promise.map(|promise| Pledge {
                holder: NodeId(promise.holder),
                epoch: Epoch(promise.epoch),
                length: promise.length,
            }),
            membership: Arc::new(membership),
        }
    }
}

#[cfg(test)]
mod tests;
