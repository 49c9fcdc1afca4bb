//! Where observations come from.

pub mod registry;
pub mod live;
