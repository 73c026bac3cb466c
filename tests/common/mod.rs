//! Runs real `electd` processes for the tests. Declare it as
//! `#[path = "../common/mod.rs"] mod common;`.
//!
//! ```text
//! let mut cluster = Cluster::new(3);
//! cluster[1].set("priority", 5);
//! let first = cluster.start().await;
//! cluster[first.id].kill();
//! assert!(cluster.leader().await.epoch > first.epoch);
//! ```
//!
//! Each node has a loopback address and a directory of its own. Its process ends with the test,
//! and a test that fails prints every node's log.

#![allow(dead_code, unused_imports, reason = "each test target uses a part")]

mod client;
mod cluster;
mod node;
mod proxy;
mod wait;
mod witness;

pub use client::{HttpAnswer, Watch, channel, http};
pub use cluster::{Cluster, member};
pub use node::{Node, electd};
pub use proxy::{Links, between};
pub use wait::{PATIENCE, in_time, long, throughout, wait_for, wait_until, within};
pub use witness::{Ledger, Violation, Witness};

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}
