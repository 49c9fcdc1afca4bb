//! A snapshot as bytes.

pub mod metrics;
