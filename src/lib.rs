//! Leader election over gRPC: the freshest replica wins, and two nodes never lead at once.

mod api;
#[doc(hidden)]
pub mod cli;
mod clock;
mod config;
mod convert;
mod election;
mod node;
mod peer;
pub mod proto;
mod store;
mod telemetry;
mod transport;
mod warnings;

pub use config::{Config, ConfigError};
pub use node::{Node, StartError};
