//! When an API goes, and who or what still uses it.

pub mod calls;
pub mod fate;
pub mod records;
