//! Which types the API server serves, and which of them are watched, in which version.

mod cycle;
mod discoverer;
mod triggers;
mod versions;

pub use cycle::run;
pub use discoverer::{Choice, Discovered, Discoverer, choose, holds_secrets};
pub use triggers::Triggers;
