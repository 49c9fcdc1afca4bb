//! The only settings under which Plumbline writes to the cluster.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::connection::wait;
use super::values::minutes;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Publish {
    /// Put an Event on the object when a finding starts.
    pub events: bool,
    /// Keep a PolicyReport in each namespace that has findings.
    pub policy_reports: bool,
    /// How often a lasting finding's Event is renewed. Keep it below half the API server's
    /// `--event-ttl`.
    #[serde(deserialize_with = "wait")]
    pub renew_events_every: Duration,
}

impl Default for Publish {
    fn default() -> Self {
        Self { events: false, policy_reports: false, renew_events_every: minutes(20) }
    }
}
