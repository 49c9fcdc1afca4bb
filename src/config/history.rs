//! The bounds of the history. The doc comments are the manual's text.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::quantity::{Quantity, optional_byte_limit};
use super::values::optional_duration;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct History {
    /// How long a finding is kept after it has ended. If unset: 30d with `--state-dir`, 7d in memory.
    #[serde(deserialize_with = "optional_duration")]
    pub keep_for: Option<Duration>,
    /// How many ended findings are kept. If unset: 100,000 with `--state-dir`, 1,000 in memory.
    pub max_findings: Option<u32>,
    /// How large the history may grow, such as `2Gi`. Its volume should hold twice that. If unset: 450Mi with `--state-dir`; in memory, 4Ki for each of `maxFindings`.
    #[serde(deserialize_with = "optional_byte_limit")]
    #[schemars(with = "Option<Quantity>")]
    pub max_bytes: Option<u64>,
}
