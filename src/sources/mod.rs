//! Where observations come from.

pub mod registry;
