//! From a suspect and the fields that change in it to what kind of loop it is, if any.

use std::time::Duration;

use super::control_plane::LEADER_ANNOTATION;
use super::suspect::{FightShape, Suspect, Symptom};
use crate::config::minutes;
use crate::k8s::resources::{WORKLOADS, is_custom_resource};
use crate::model::Name;
use crate::model::request::WriteVerb;
use crate::model::versions::{ChangeKind, ChangedField, VersionDiff};

/// Fewer show no pattern.
pub const ENOUGH_VERSIONS: usize = 5;
/// Reports of progress are throttled. A controller that wakes itself is not.
const TOO_FAST_FOR_PROGRESS: Duration = Duration::from_millis(250);
const TOO_LONG_FOR_PROGRESS: Duration = minutes(60);
/// A field named so counts the controller's own rounds, and no work.
const ROUND_COUNTERS: [&str; 5] = ["generation", "reconcil", "attempt", "retr", "resourceversion"];

#[derive(Clone, Debug, PartialEq)]
pub enum Diagnosis {
    Hot {
        pattern: Pattern,
        fields: Vec<Name>,
    },
    /// No fields if the versions could not be compared.
    Fight {
        shape: FightShape,
        fields: Vec<Name>,
        is_certain: bool,
    },
    Recreated {
        may_be_deliberate: bool,
    },
    Churn {
        size: usize,
        evicted: usize,
    },
    Wasted {
        verb: WriteVerb,
        code: u16,
    },
}

/// What the writes of a hot loop change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Timestamps,
    Reordering,
    /// Values come back.
    Flipping,
    NewValues,
    /// It takes values that it never had, as it does when work goes on.
    Progress,
    /// Nothing but managedFields.
    Nothing,
    SecretData,
    Unknown {
        may_be_progress: bool,
    },
}

impl Diagnosis {
    /// False where it cannot be told from healthy behaviour.
    pub fn is_fault(&self) -> bool {
        match self {
            Self::Hot { pattern, .. } => {
                !matches!(pattern, Pattern::Progress | Pattern::Unknown { may_be_progress: true })
            }
            Self::Fight { is_certain, .. } => *is_certain,
            Self::Recreated { may_be_deliberate } => !may_be_deliberate,
            Self::Churn { .. } | Self::Wasted { .. } => true,
        }
    }
}

/// `None` if the evidence clears it.
pub fn diagnose(suspect: &Suspect, diff: Option<&VersionDiff>) -> Option<Diagnosis> {
    let diff = diff.filter(|diff| diff.versions >= ENOUGH_VERSIONS);
    match suspect.symptom {
        Symptom::Hot { lasted, .. } => {
            let may_be_progress = is_custom_resource(&suspect.address.resource)
                && suspect.burst.interval() > TOO_FAST_FOR_PROGRESS
                && lasted < TOO_LONG_FOR_PROGRESS;
            match diff {
                Some(diff) => hot_loop(diff, may_be_progress),
                None => Some(Diagnosis::Hot {
                    pattern: Pattern::Unknown { may_be_progress },
                    fields: Vec::new(),
                }),
            }
        }
        Symptom::Fight { shape, .. } => fight(suspect, shape, diff),
        Symptom::Recreated { may_be_deliberate } => {
            Some(Diagnosis::Recreated { may_be_deliberate })
        }
        Symptom::Churn { size, evicted } => Some(Diagnosis::Churn { size, evicted }),
        Symptom::Wasted { verb, code } => Some(Diagnosis::Wasted { verb, code }),
    }
}

fn paths<'a>(fields: impl IntoIterator<Item = &'a ChangedField>) -> Vec<Name> {
    fields.into_iter().map(|field| field.path.clone()).collect()
}

/// `keeps_books`: it may be a custom resource whose spec records work, as a block of IP addresses does.
fn hot_loop(diff: &VersionDiff, keeps_books: bool) -> Option<Diagnosis> {
    // What changed only once or twice is no part of a loop.
    let (regular, rare): (Vec<&ChangedField>, Vec<&ChangedField>) =
        diff.fields.iter().partition(|field| field.changes > (diff.versions / 4).min(2));
    if matches!(regular[..], [field] if field.path == LEADER_ANNOTATION) {
        return None;
    }
    let may_report = |field: &ChangedField| {
        field.is_in_status()
            || field.path == "spec.replicas"
            || (keeps_books && !field.path.starts_with("metadata"))
    };
    let steps = diff.fields.iter().filter(|field| may_report(field) && advances(field));
    let steps: usize = steps.map(|field| field.changes).sum();
    let only_reports =
        regular.iter().all(|field| may_report(field) || field.kind == ChangeKind::Time);
    // A loop does the same every time. Work touches something else with each write.
    let is_varied = rare.len() > diff.versions / 2;
    let fields = if regular.is_empty() { rare } else { regular };
    let has = |kind: ChangeKind| fields.iter().any(|field| field.kind == kind);
    let pattern = if is_varied || (only_reports && steps > (diff.versions / 4).max(2)) {
        Pattern::Progress
    } else if fields.is_empty() {
        if diff.is_metadata_only { Pattern::SecretData } else { Pattern::Nothing }
    } else if fields.iter().any(|field| field.kind == ChangeKind::Value && field.returns > 0) {
        Pattern::Flipping
    } else if has(ChangeKind::Value) {
        Pattern::NewValues
    } else if has(ChangeKind::Order) {
        Pattern::Reordering
    } else {
        Pattern::Timestamps
    };
    Some(Diagnosis::Hot { pattern, fields: paths(fields) })
}

fn advances(field: &ChangedField) -> bool {
    let name = field.path.rsplit('.').next().unwrap_or_default().to_lowercase();
    field.kind == ChangeKind::Value
        && field.returns == 0
        && !ROUND_COUNTERS.iter().any(|word| name.contains(word))
}

/// Two managers that share a list take it from each other with every write, and undo nothing. So
/// a value has to come back.
fn fight(suspect: &Suspect, shape: FightShape, diff: Option<&VersionDiff>) -> Option<Diagnosis> {
    // With audit records of one client only, it removes the field itself.
    if let ([only], [_]) = (&suspect.clients[..], &suspect.managers[..])
        && only.count * 2 > suspect.burst.count * 3
    {
        return None;
    }
    let unconfirmed = |is_certain| Some(Diagnosis::Fight { shape, fields: Vec::new(), is_certain });
    let Some(diff) = diff else { return unconfirmed(shape != FightShape::Mutual) };
    let is_workload = WORKLOADS.contains(&suspect.address.resource.as_str());
    // A fight over the replicas is a rollout storm.
    let is_contested = |field: &&ChangedField| {
        field.returns > 0 && !(is_workload && field.path == "spec.replicas")
    };
    let fields = paths(diff.fields.iter().filter(is_contested));
    if fields.is_empty() {
        return unconfirmed(true).filter(|_| diff.is_metadata_only);
    }
    Some(Diagnosis::Fight { shape, fields, is_certain: true })
}
