//! The config file: thresholds, checks, ignore rules and team labels.

mod baseline;
mod connection;
mod error;
pub mod ignore;
mod keys;
mod load;
mod schema;
pub mod values;

pub use baseline::{Baseline, IN_BASELINE};
pub use connection::Connection;
pub use error::{ConfigError, unknown};
pub use ignore::Identifiers;
pub use keys::{Config, MAX_CHANGES, Rate, Resources, Thresholds};
pub use schema::schema;
pub use values::{minutes, parse_byte_limit};
