//! The config file: thresholds, checks, ignore rules and team labels.

mod baseline;
mod connection;
mod error;
mod growth;
mod history;
pub mod ignore;
mod keys;
mod load;
mod publish;
mod quantity;
mod schema;
mod validate;
pub mod values;

pub use baseline::{Baseline, IN_BASELINE};
pub use connection::Connection;
pub use error::{ConfigError, unknown};
pub use ignore::Identifiers;
pub use keys::{Config, MAX_CHANGES, Rate, Resources, Thresholds};
pub use quantity::parse_byte_limit;
pub use schema::schema;
pub use values::minutes;
