//! The config file's keys and their defaults. The doc comments are the manual's text.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::connection::Connection;
use super::ignore::IgnoreRule;
use super::values::{
    Glob, Quantity, duration, minutes, optional_byte_limit, optional_duration, or_default, release,
    wait,
};
use crate::k8s::release::Release;
use crate::model::Name;

/// How many changes of one workload are remembered, and so the highest storm threshold.
pub const MAX_CHANGES: u32 = 200;

/// Plumbline's config file. Every key is optional.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The version of the file's format.
    pub version: u32,
    /// How long a suspicion must last before it is reported. If unset: 10s in `check` and `run`; in
    /// `watch`, each check's own time.
    #[serde(deserialize_with = "optional_duration")]
    pub settle: Option<Duration>,
    /// How long a deletion may be overdue, or a rollout or any other owner may make no progress.
    #[serde(deserialize_with = "duration")]
    pub stuck_after: Duration,
    /// The Kubernetes release to be ready for, such as `"1.36"`. If unset, the one after the
    /// server's.
    #[serde(deserialize_with = "release")]
    #[schemars(with = "Option<String>")]
    pub target_version: Option<Release>,
    /// Check names, each with `false` to switch that check off. The others are on.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<BTreeMap<String, bool>>")]
    pub checks: BTreeMap<String, bool>,
    /// When something counts as a storm, and how long findings stay.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Thresholds>")]
    pub thresholds: Thresholds,
    /// Which resources are watched.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Resources>")]
    pub resources: Resources,
    /// Patterns for users that are not people, besides `system:*` (but not `system:admin`), `eks:*`,
    /// `aksService` and `*.gserviceaccount.com`. A person's force delete is only `info`.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<Glob>>")]
    pub automation: Vec<Glob>,
    /// Patterns for users that are people, although they start with `system:` or match `automation`.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<Glob>>")]
    pub people: Vec<Glob>,
    /// Label names for findings, metrics and alerts, each with the Kubernetes label to copy.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub team_labels: BTreeMap<String, Name>,
    /// Whether the annotation `plumbline/ignore` is honoured.
    pub ignore_annotation: bool,
    /// Rules for findings that should not alert or fail a run.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<IgnoreRule>>")]
    pub ignore: Vec<IgnoreRule>,
    /// Caps on the daemon's findings and metric series.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Limits>")]
    pub limits: Limits,
    /// What findings may quote from the cluster.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Evidence>")]
    pub evidence: Evidence,
    /// How much the daemon remembers of findings that have ended.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<History>")]
    pub history: History,
    /// What `watch` writes to the cluster, for tenants to see. By default, nothing.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Publish>")]
    pub publish: Publish,
    /// Timeouts and sizes for requests.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Connection>")]
    pub connection: Connection,
    /// From `check --since`; it is no key of the file.
    #[serde(skip)]
    pub since: Option<Duration>,
    /// From `--baseline`; no key of the file.
    #[serde(skip)]
    pub baseline: Baseline,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Thresholds {
    /// How long an incident is reported after its last occurrence.
    #[serde(deserialize_with = "duration")]
    pub incident_hold: Duration,
    /// A workload that reaches any of these rates is in a storm. `changes` is from 2 to 200.
    pub rollout_storm: Vec<Rate>,
    /// An object whose writes reach any of these rates is in a hot loop. `changes` is from 3 to 1000.
    pub write_loop: Vec<Rate>,
    /// So is one that is written about once a second, without a break, for this long. If unset: 30s
    /// in `run`; never elsewhere.
    #[serde(deserialize_with = "optional_duration")]
    pub sustained_loop: Option<Duration>,
    /// Writers that undo each other at this rate are in a fight.
    pub fight: Rate,
    /// A name that gets a new object at this rate is in a recreate loop.
    pub recreate_loop: Rate,
    /// A workload that loses pods at this rate, for no reason of its own or its nodes', has pod churn.
    pub pod_churn: Rate,
    /// It must also have lost this many times its size.
    pub pod_churn_times_size: u32,
    /// Fights, recreate loops and evictions are also counted over this longer window, against the
    /// same `changes`. `0s` switches that off.
    #[serde(deserialize_with = "duration")]
    pub slow_loop_window: Duration,
    /// A client that lists a whole resource, opens watches that end at once, or is refused, at any of
    /// these rates, is in a request storm. `changes` is from 3 to 100,000.
    pub request_storm: Vec<Rate>,
    /// An Event is repeating if its count rises by more than this within `eventWindow`.
    pub event_rise: u32,
    /// The window for `eventRise`.
    #[serde(deserialize_with = "duration")]
    pub event_window: Duration,
    /// More new Events than this from one source within `eventFloodWindow` are a flood.
    pub event_flood: u32,
    /// The window for `eventFlood`.
    #[serde(deserialize_with = "duration")]
    pub event_flood_window: Duration,
    /// How long an API counts as in use after a call.
    #[serde(deserialize_with = "duration")]
    pub api_use_window: Duration,
    /// When objects count as piling up.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Growth>")]
    pub growth: Growth,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub changes: u32,
    #[serde(deserialize_with = "duration")]
    pub within: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Resources {
    /// Patterns for resources not to watch, such as `*.example.com`. They are listed as gaps, but
    /// do not make coverage incomplete.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<Vec<Glob>>")]
    pub skip: Vec<Glob>,
    /// Watch Secrets' metadata too. RBAC cannot grant that without granting their data.
    pub watch_secrets: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// How many findings of one check the daemon keeps in full. The rest are only counted.
    pub findings_per_check: usize,
    /// How many findings get a metric series of their own.
    pub finding_series: usize,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Evidence {
    /// False keeps the messages of conditions and Events out of every output.
    pub messages: bool,
}

impl Default for Evidence {
    fn default() -> Self {
        Self { messages: true }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: 1,
            settle: None,
            stuck_after: minutes(10),
            target_version: None,
            checks: BTreeMap::new(),
            thresholds: Thresholds::default(),
            resources: Resources::default(),
            automation: Vec::new(),
            people: Vec::new(),
            team_labels: BTreeMap::new(),
            ignore_annotation: true,
            ignore: Vec::new(),
            limits: Limits::default(),
            evidence: Evidence::default(),
            history: History::default(),
            publish: Publish::default(),
            connection: Connection::default(),
            since: None,
            baseline: Baseline::default(),
        }
    }
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            incident_hold: minutes(60),
            rollout_storm: vec![
                Rate { changes: 5, within: minutes(30) },
                Rate { changes: 10, within: minutes(4 * 60) },
            ],
            write_loop: vec![
                Rate { changes: 120, within: minutes(1) },
                Rate { changes: 200, within: minutes(5) },
            ],
            sustained_loop: None,
            fight: Rate { changes: 10, within: minutes(30) },
            recreate_loop: Rate { changes: 10, within: minutes(30) },
            pod_churn: Rate { changes: 20, within: minutes(30) },
            pod_churn_times_size: 5,
            slow_loop_window: minutes(6 * 60),
            request_storm: vec![
                Rate { changes: 120, within: minutes(1) },
                Rate { changes: 200, within: minutes(5) },
            ],
            event_rise: 20,
            event_window: minutes(10),
            event_flood: 1000,
            event_flood_window: minutes(1),
            api_use_window: minutes(24 * 60),
            growth: Growth::default(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { findings_per_check: 1000, finding_series: 200 }
    }
}

impl Config {
    pub fn is_on(&self, check: &str) -> bool {
        self.checks.get(check) != Some(&false)
    }

    /// The Kubernetes labels that the decoder must keep.
    pub fn wanted_labels(&self) -> Vec<Name> {
        let in_rules = self.ignore.iter().flat_map(|rule| rule.labels.keys());
        let mut labels: Vec<Name> = self.team_labels.values().chain(in_rules).cloned().collect();
        labels.sort();
        labels.dedup();
        labels
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Growth {
    /// One owner's children of one kind, or one manager's ownerless objects in one namespace, are a
    /// pile if this many were created within `within` and still exist.
    pub objects: u32,
    /// The window for `objects`.
    #[serde(deserialize_with = "duration")]
    pub within: Duration,
    /// The same for one owner's ReplicaSets that no rollout explains.
    pub replica_sets: u32,
    /// The window for `replicaSets`.
    #[serde(deserialize_with = "duration")]
    pub replica_sets_within: Duration,
    /// This many Failed pods of one workload, with one reason, are a pile.
    pub failed_pods: u32,
    /// This many objects of one kind and field manager are a slow leak, if they came over days, still
    /// grow, and nothing that exists accounts for them. Five times as many are a warning.
    pub leaked_objects: u32,
}

impl Default for Growth {
    fn default() -> Self {
        Self {
            objects: 1000,
            within: minutes(60),
            replica_sets: 20,
            replica_sets_within: minutes(10),
            failed_pods: 50,
            leaked_objects: 2000,
        }
    }
}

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
