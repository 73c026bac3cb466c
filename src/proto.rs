//! The types, clients and servers generated from `proto/electd/v1`, with the standard JSON mapping.
//!
//! Messages gain fields in later releases, so build them with `..Default::default()`.

#![allow(clippy::all, clippy::pedantic)]

include!(concat!(env!("OUT_DIR"), "/electd.v1.rs"));
include!(concat!(env!("OUT_DIR"), "/electd.v1.serde.rs"));

/// What the reflection service describes.
pub(crate) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
