//! The real binary against a real control plane, seen only from outside. One file for each check.
//!
//! Most tests are tables of cases that run side by side in one shared lab, each in a namespace of its
//! own. With `--nocapture` they print every finding that they expected.
//!
//! The slowest files are declared in `integration.rs`.

mod broken_reference;
mod broken_webhook;
pub mod cases;
mod daemon;
mod event_storm;
mod force_delete;
mod gating;
mod operator;
mod orphaned_child;
mod removed_api;
mod request_storm;
mod rollout_storm;
mod stuck_deletion;
mod stuck_owner;
mod stuck_rollout;
