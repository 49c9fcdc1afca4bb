//! The real binary against a real control plane, seen only from outside.
//!
//! Most tests are tables of cases that run side by side in one shared lab, each in a namespace of its own. With
//! `--nocapture` they print every finding that they expected.

mod bench;
mod broken_references;
mod broken_webhooks;
mod daemon;
mod deletion_causes;
mod event_storms;
mod field_reports;
mod force_delete_actors;
mod force_deletes;
mod gating;
mod growth;
mod healthy;
mod heartbeats;
mod operator;
mod orphans;
mod outages;
mod ownership_advice;
mod public_reports;
mod removed_apis;
mod rollout_causes;
mod rollout_storms;
mod storm_causes;
mod stuck_deletions;
mod stuck_rollouts;
mod upgrades;
mod write_loops;
