//! Leader election over gRPC: the freshest replica wins, and two nodes never lead at once.

#[doc(hidden)]
pub mod cli;
mod config;
mod election;
pub mod proto;

pub use config::{Config, ConfigError};
