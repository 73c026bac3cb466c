//! Faults that take root: real packet drops, names, disks and clocks.
//! `.ci/suites/faults.sh` installs the tools and runs this.

#[path = "../common/mod.rs"]
mod common;

mod disks;
mod hosts;
#[path = "../cluster/links.rs"]
mod links;
mod names;
mod network;
mod targets;

use std::time::Duration;

use network::wired;

/// The default, so these tests set none.
const LEASE: Duration = Duration::from_secs(1);

/// Every bound on time holds as it is stated.
const SLACK: Duration = Duration::ZERO;
