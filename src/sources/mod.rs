//! Where observations come from.

pub mod audit;
pub mod dumps;
pub mod live;
pub mod registry;
