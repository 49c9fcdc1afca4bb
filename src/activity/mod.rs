//! What has happened in the cluster, kept within limits.
#![allow(dead_code, unused_imports, reason = "the checks are moving onto it")]

mod input;
pub mod limits;
mod series;
mod table;

pub use input::{Change, EventType, Input};
pub use series::{Burst, Series, longest_window};
pub use table::{Queue, Rank, Table};
