//! Facts about suspects.
//!
//! The compact model shows that something is wrong, and too little to say why. So a check opens an
//! [`Investigation`] for each suspect, and asks it for whole objects and Events:
//!
//! ```text
//! check ─ Investigation ─ Store ─┬─ Cache: a query to the API server, answered for a later sweep
//!                                └─ DumpFacts: what was kept while the files were read
//! ```

pub mod actor;
mod cache;
pub mod cleanup;
pub mod controller;
mod dump;
mod investigation;
pub mod references;
pub mod repairs;
pub mod statement;
pub mod status;
mod store;
#[cfg(test)]
mod tests;
pub mod vocabulary;

pub use cache::{Cache, Reread};
pub use investigation::Investigation;
pub use store::Store;
