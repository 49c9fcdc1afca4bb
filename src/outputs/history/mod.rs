//! Each finding's start, changes and end in SQLite, and what a restart cannot rebuild.
//!
//! ```text
//! engine ──▶ queue ──▶ writer, a thread of its own ──▶ store ──▶ folder, or memory
//!              ▲
//! outputs ──▶ view
//! ```

mod error;
mod file;
mod folder;
mod handle;
mod queue;
mod read;
mod rows;
mod salvage;
mod schema;
mod store;
mod stored;
mod summary;
#[cfg(test)]
mod tests;
mod view;
mod write;
mod writer;

pub use handle::History;
pub use read::Restored;
pub use view::View;
