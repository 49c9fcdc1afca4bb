//! Where observations come from.

pub mod live;
pub mod registry;
