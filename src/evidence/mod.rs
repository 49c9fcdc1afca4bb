//! Facts about suspects.
//!
//! The compact model shows that something is wrong, and too little to say why. So a check opens an
//! [`Investigation`] for each suspect, and asks it for whole objects and Events:
//!
//! ```text
//! check ─ Investigation ─ Store ─┬─ live: a query to the source, answered for a later sweep
//!                                └─ dump: the facts that were kept while the files were read
//! ```

mod investigation;
mod live;
pub mod reads;
mod recent;
pub mod references;
pub mod repairs;
mod saved;
mod store;
#[cfg(test)]
mod tests;

pub use investigation::Investigation;
pub use recent::keep_recent;
pub use store::Store;
