//! Tells from an object's versions what the writes change, and whether that is a fault.

use std::time::Duration;

use crate::checks::write_loop::detect::{FightShape, Kind, Loop, rates};
use crate::config::{Thresholds, minutes};
use crate::k8s::resources::{WORKLOADS, is_custom_resource};
use crate::model::Name;
use crate::model::versions::{ChangeKind, ChangedField, VersionDiff};

/// Reports of progress are throttled. A controller that wakes itself is not.
const TOO_FAST_FOR_PROGRESS: Duration = Duration::from_millis(250);
const TOO_LONG_FOR_PROGRESS: Duration = minutes(60);
/// A field named so counts the controller's own rounds, and no work.
const ROUND_COUNTERS: [&str; 5] = ["generation", "reconcil", "attempt", "retr", "resourceversion"];
/// Where client-go keeps a lock in a ConfigMap or Endpoints.
const LEADER_ANNOTATION: &str = "metadata.annotations[control-plane.alpha.kubernetes.io/leader]";
/// Over hours, a value must come back this often in a sample. Under one manager it takes twice that.
const MIN_RETURNS: usize = 3;
/// Of copies of one controller that each write their own value.
const MAX_SIDES: usize = 3;

pub struct Diagnosis {
    /// False where it cannot be told from healthy behaviour.
    pub is_fault: bool,
    /// Empty if the versions could not be compared.
    pub fields: Vec<Name>,
    /// For a hot loop whose versions were compared.
    pub pattern: Option<Pattern>,
}

/// What the writes of a hot loop change.
#[derive(Clone, Copy, PartialEq, Eq)]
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
}

impl Diagnosis {
    fn without_fields(is_fault: bool) -> Self {
        Self { is_fault, fields: Vec::new(), pattern: None }
    }
}

/// `None` if the evidence clears it, or for a slow one, does not show a fault yet.
pub fn judge(
    found: &Loop,
    diff: Option<&VersionDiff>,
    thresholds: &Thresholds,
) -> Option<Diagnosis> {
    let is_fault = match found.kind {
        Kind::HotLoop { lasted, .. } => {
            let may_be_progress = is_custom_resource(&found.address.resource)
                && found.burst.interval() > TOO_FAST_FOR_PROGRESS
                && lasted < TOO_LONG_FOR_PROGRESS;
            if let Some(diff) = diff {
                let is_work = |it: &Diagnosis| {
                    use Pattern::{NewValues, Progress, SecretData};
                    found.hints.follows_input
                        && matches!(it.pattern, Some(NewValues | Progress | SecretData))
                };
                return hot_loop(diff, may_be_progress).filter(|diagnosis| !is_work(diagnosis));
            }
            !may_be_progress
        }
        Kind::Fight { shape: FightShape::Returning, .. } => {
            return returning(found, diff, thresholds);
        }
        Kind::Fight { shape, .. } => return fight(found, shape, diff),
        Kind::RecreateLoop { has_rival: false, .. } if found.hints.follows_input => {
            match diff.filter(|diff| !diff.is_metadata_only) {
                Some(diff) if has_new_content(diff) => return None,
                Some(_) => true,
                None => false,
            }
        }
        Kind::RecreateLoop { may_be_deliberate, .. } => !may_be_deliberate,
        Kind::PodChurn { .. } | Kind::WastedWrites { .. } => true,
    };
    Some(Diagnosis::without_fields(is_fault))
}

/// Most versions have a value that no earlier one had.
fn has_new_content(diff: &VersionDiff) -> bool {
    let values = diff.fields.iter().filter(|field| field.kind == ChangeKind::Value);
    values.map(|field| field.values() - 1).sum::<usize>() * 2 >= diff.versions
}

fn paths<'a>(fields: impl IntoIterator<Item = &'a ChangedField>) -> Vec<Name> {
    fields.into_iter().map(|field| field.path.clone()).collect()
}

/// `spec_may_report`: it may be a custom resource whose spec records work, as a block of IP
/// addresses does.
fn hot_loop(diff: &VersionDiff, spec_may_report: bool) -> Option<Diagnosis> {
    // What changed only once or twice is no part of a loop.
    let (regular, rare): (Vec<&ChangedField>, Vec<&ChangedField>) =
        diff.fields.iter().partition(|field| field.changes > (diff.versions / 4).min(2));
    if matches!(regular[..], [field] if field.path == LEADER_ANNOTATION) {
        return None;
    }
    let may_report = |field: &ChangedField| {
        field.is_in_status()
            || field.path == "spec.replicas"
            || (spec_may_report && !field.path.starts_with("metadata"))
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
    let is_fault = pattern != Pattern::Progress;
    Some(Diagnosis { is_fault, fields: paths(fields), pattern: Some(pattern) })
}

fn advances(field: &ChangedField) -> bool {
    let name = field.path.rsplit('.').next().unwrap_or_default().to_lowercase();
    field.kind == ChangeKind::Value
        && field.returns == 0
        && !ROUND_COUNTERS.iter().any(|word| name.contains(word))
}

/// Two managers that share a list take it from each other with every write, and undo nothing. So
/// a value has to come back.
fn fight(found: &Loop, shape: FightShape, diff: Option<&VersionDiff>) -> Option<Diagnosis> {
    // With audit records of one client only, it removes the field itself.
    if let ([only], [_]) = (&found.clients[..], &found.managers[..])
        && only.count * 2 > found.burst.count * 3
    {
        return None;
    }
    let is_workload = WORKLOADS.contains(&found.address.resource.as_str());
    let needs_pattern = found.is_slow && shape == FightShape::Mutual;
    let fields = contested(found, diff, |field, diff| {
        // In hours, any condition of a shared list changes back now and then.
        let is_regular = field.returns >= MIN_RETURNS
            && (!field.is_in_status() || field.changes * 3 >= (diff.versions - 1) * 2);
        // A fight over the replicas is a rollout storm.
        field.returns > 0
            && (is_regular || !needs_pattern)
            && !(is_workload && field.path == "spec.replicas")
    });
    match diff {
        None if fields.is_empty() => {
            (!needs_pattern).then(|| Diagnosis::without_fields(shape != FightShape::Mutual))
        }
        Some(diff) if fields.is_empty() && !diff.is_metadata_only => None,
        _ => Some(Diagnosis { is_fault: true, fields, pattern: None }),
    }
}

/// States and measurements return all the time, and so do locks and requests, which are set and
/// cleared. So it must be a name or an address that goes back and forth while nothing else advances.
fn returning(
    found: &Loop,
    diff: Option<&VersionDiff>,
    thresholds: &Thresholds,
) -> Option<Diagnosis> {
    if found.burst.count < thresholds.fight.changes.into()
        || rates::is_hot_pace(found.burst.interval(), thresholds)
    {
        return None;
    }
    let fields = contested(found, diff, |field, diff| {
        let is_work = diff.fields.iter().any(|it| advances(it) && it.changes >= MIN_RETURNS);
        let is_identifier = field.kind == ChangeKind::Value
            && field.has_identifier
            && !field.path.contains("conditions")
            && (!field.was_absent || field.is_in_status());
        is_identifier && field.values() <= MAX_SIDES && field.returns >= 2 * MIN_RETURNS && !is_work
    });
    (!fields.is_empty()).then_some(Diagnosis { is_fault: true, fields, pattern: None })
}

/// Until a comparison is complete, what an earlier one has shown still holds.
fn contested(
    found: &Loop,
    diff: Option<&VersionDiff>,
    is_contested: impl Fn(&ChangedField, &VersionDiff) -> bool,
) -> Vec<Name> {
    let shown =
        diff.map(|diff| paths(diff.fields.iter().filter(|field| is_contested(field, diff))));
    let is_complete = diff.is_some_and(|diff| diff.is_complete);
    shown
        .filter(|fields| is_complete || !fields.is_empty())
        .unwrap_or_else(|| found.hints.contested.clone())
}
