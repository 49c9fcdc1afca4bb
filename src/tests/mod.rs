//! The decoder, engine, checks and ledger together, on a made-up cluster and a made-up clock.

mod blindness;
mod bounds;
mod caps;
mod check_names;
mod config;
mod confirmation;
mod credentials;
mod example;
mod fuzz_targets;
mod generated;
mod interleavings;
mod layers;
mod ledger;
pub mod objects;
pub mod outputs;
pub mod restarts;
mod runbooks;
mod source;
pub mod stage;
mod sweeps;

mod version_watches;
pub mod webhooks;
pub mod world;
