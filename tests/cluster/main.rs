//! Real `electd` processes on loopback, for an ordinary user.

#[path = "../common/mod.rs"]
mod common;
