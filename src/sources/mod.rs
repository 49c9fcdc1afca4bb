//! Where observations come from.

pub mod audit;
pub mod cluster;
pub mod dump;
pub mod registry;
