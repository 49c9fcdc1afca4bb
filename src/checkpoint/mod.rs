//! The stored form of all that a restart cannot rebuild from the cluster.
//!
//! A checkpoint is a set of named parts, and each part is a list of entries of one type. `parts`
//! writes and reads them. `stored` declares what an entry holds, field by field, so that nothing
//! reaches the disk merely because it is in memory. `common` has the types that several checks
//! store, and each check's `saved.rs` has its own.
//!
//! Later releases must read this format, and `src/tests/checkpoints` holds samples of it. A new
//! field must be an `Option` or have `#[serde(default)]`. Any other change takes a new part name.

mod common;
mod parts;
pub mod stored;

pub use parts::{Parts, Restorer, Saver};
pub use stored::Stored;
pub(crate) use stored::{stored_enum, stored_struct};
