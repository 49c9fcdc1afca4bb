//! What the history says of findings, as the outputs read it.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::finding::{Actor, ChangeKind, EndReason, Evidence, Finding, Severity};
use crate::model::time::Wall;
use crate::outputs::filter::Filter;
use crate::outputs::names::Names;

/// The findings of one snapshot, joined with the history. A call may block for a few seconds.
pub trait Records {
    /// `None` where no history is kept, as for a dump. The other calls then answer from the snapshot.
    fn status(&self) -> Option<HistoryStatus>;

    /// The page that the filter's `limit` and `offset` ask for: the snapshot's findings, worst
    /// first, then one finding for each stored episode, the latest end first.
    fn list(&self, filter: &Filter) -> Result<Listing, Unavailable>;

    /// Counts all that the filter picks in `buckets` spans of `step`, of which the first begins at `from`.
    fn timeline(
        &self,
        filter: &Filter,
        from: Wall,
        step: Duration,
        buckets: usize,
    ) -> Result<Vec<Bucket>, Unavailable>;

    /// The namespaces and teams of the stored episodes that the filter picks.
    fn namespaces_and_teams(&self, filter: &Filter) -> Result<Names, Unavailable>;

    /// `None` for an id that neither the snapshot nor the history has.
    fn record(&self, id: &str) -> Result<Option<Record>, Unavailable>;
}

/// Why the history cannot be read now.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the history cannot be read: {0}")]
pub struct Unavailable(pub String);

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryStatus {
    /// False if it is in memory, and so ends with the process.
    pub on_disk: bool,
    /// What ended before this was not recorded, or has been removed.
    pub since: Wall,
    /// What is missing from it, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// One that has not ended, yet is not in the snapshot, is `stale`: it fired before a restart and
    /// is not confirmed yet, or it is beyond `limits.findingsPerCheck`.
    pub findings: Vec<Arc<Finding>>,
    /// How many the filter picks, on all pages.
    pub total: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bucket {
    pub from: Wall,
    /// How many began in it.
    pub started: u64,
    /// How many were firing at some time in it, by severity.
    pub critical: u64,
    pub warning: u64,
    pub info: u64,
}

/// All that is known of one id.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// As it is now, or once it has ended, as it was at its largest.
    #[serde(flatten)]
    pub finding: Arc<Finding>,
    /// What the same episode had at other times.
    #[serde(skip_serializing_if = "Names::is_empty")]
    pub also_had: Names,
    /// Oldest first.
    pub episodes: Vec<Episode>,
    /// Earlier episodes that are stored, and that a list with `q=ID` gives.
    pub episodes_omitted: u64,
    /// Of those episodes, oldest first.
    pub changes: Vec<Change>,
    pub changes_omitted: u64,
}

/// One time that a finding fired, from its start to its end.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Episode {
    pub since: Wall,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Wall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_because: Option<EndReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_detail: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub successors: Vec<String>,
    pub severity: Severity,
    pub count: u64,
    pub summary: String,
}

/// What a finding said at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub at: Wall,
    pub kind: ChangeKind,
    pub severity: Severity,
    pub reason: String,
    pub count: u64,
    pub stale: bool,
    /// For an end: why it ended.
    pub summary: String,
    /// Empty for an end, as are the actors and the evidence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actors: Vec<Actor>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
}

impl Episode {
    pub fn of(finding: &Finding) -> Self {
        Self {
            since: finding.since,
            ended: finding.ended,
            ended_because: finding.ended_because,
            ended_detail: finding.ended_detail.clone(),
            successors: finding.successors.clone(),
            severity: finding.severity,
            count: finding.count,
            summary: finding.summary.clone(),
        }
    }
}

impl Change {
    pub fn of(finding: &Finding, kind: ChangeKind, at: Wall) -> Self {
        let mut change = Self {
            at,
            kind,
            severity: finding.severity,
            reason: finding.reason.to_owned(),
            count: finding.count,
            stale: finding.stale,
            summary: finding.ended_detail.as_ref().unwrap_or(&finding.summary).clone(),
            cause: String::new(),
            actors: Vec::new(),
            evidence: Vec::new(),
        };
        if kind != ChangeKind::Ended {
            change.cause.clone_from(&finding.cause);
            change.actors.clone_from(&finding.actors);
            change.evidence.clone_from(&finding.evidence);
        }
        change
    }
}
