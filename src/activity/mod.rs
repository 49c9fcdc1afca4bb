//! What has happened in the cluster, kept within limits.

pub mod limits;
mod table;

pub use table::{Queue, Rank, Table};
