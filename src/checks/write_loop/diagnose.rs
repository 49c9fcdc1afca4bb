//! Compares the versions of a few looping objects, to tell what the writes change and whether that
//! is a fault.

use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use hashbrown::HashMap;

use super::detect::{Address, FightShape, Kind, Loop, Operation, Source};
use crate::activity::{Burst, Trace};
use crate::config::minutes;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, ObjectRef};
use crate::k8s::resources::{WORKLOADS, has_derived_status, is_custom_resource};
use crate::model::Name;
use crate::model::catalog::{ApiType, api_version};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::versions::{ChangeKind, ChangedField, Sample, VersionDiff};

/// A group's objects are diagnosed until so many are at fault, or still wait for their versions.
const MAX_SAMPLED: usize = 3;
const SAMPLE_AGAIN: Duration = minutes(5);
/// Fewer show no pattern.
const ENOUGH_VERSIONS: usize = 5;
/// A finding waits this long for enough versions.
const WAIT_FOR_VERSIONS: Duration = Duration::from_secs(8);
const MAX_CITED_FIELDS: usize = 4;
/// Reports of progress are throttled. A controller that wakes itself is not.
const TOO_FAST_FOR_PROGRESS: Duration = Duration::from_millis(250);
const TOO_LONG_FOR_PROGRESS: Duration = minutes(60);
/// A field named so counts the controller's own rounds, and no work.
const ROUND_COUNTERS: [&str; 5] = ["generation", "reconcil", "attempt", "retr", "resourceversion"];
/// Where client-go keeps a lock in a ConfigMap or Endpoints.
const LEADER_ANNOTATION: &str = "metadata.annotations[control-plane.alpha.kubernetes.io/leader]";

/// The cause of a group of loops that have one identity.
pub struct Verdict<'g> {
    /// The one that the finding is about.
    pub lead: &'g Loop,
    pub diagnosis: Diagnosis,
    /// One for each of the lead's clients.
    pub traces: Vec<Trace>,
    /// All that the evidence has not cleared, the lead among them.
    pub covered: Vec<&'g Loop>,
    /// More versions are worth waiting for until then.
    pub wait_until: Option<Steady>,
    /// The lead's versions are overdue, and may yet show progress or leader election.
    pub awaits_versions: bool,
    pub has_audit: bool,
}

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

/// The objects whose versions are being compared.
#[derive(Default)]
pub struct Samples(HashMap<Uid, Sampled>);

struct Sampled {
    sample: Sample,
    asked: Steady,
    /// The latest that had enough versions.
    diff: Option<Arc<VersionDiff>>,
    /// Versions are arriving, but there are too few so far.
    is_growing: bool,
    is_used: bool,
}

/// `None` if the evidence clears every loop.
pub fn diagnose<'g>(
    group: &'g [Loop],
    samples: &mut Samples,
    investigation: &mut Investigation,
) -> Option<Verdict<'g>> {
    let (mut diagnosed, mut wait_until) = (Vec::new(), None);
    let (mut undiagnosed, mut counted) = (group.iter(), 0);
    // Objects that prove healthy, such as leader election's locks, must not use up the sample.
    while counted < MAX_SAMPLED
        && let Some(found) = undiagnosed.next()
    {
        let sampled = samples.read(found, investigation);
        let growing = sampled.filter(|sampled| sampled.is_growing);
        wait_until = wait_until.max(growing.map(|sampled| sampled.asked.plus(WAIT_FOR_VERSIONS)));
        let diff = sampled.and_then(|sampled| sampled.diff.clone());
        if let Some(diagnosis) = judge(found, diff.as_deref()) {
            counted += usize::from(diagnosis.is_fault || (sampled.is_some() && diff.is_none()));
            diagnosed.push((found, diagnosis, diff));
        }
    }
    let covered = diagnosed.iter().map(|(found, ..)| *found).chain(undiagnosed).collect();
    let (lead, diagnosis, diff) = diagnosed.into_iter().min_by_key(|(_, it, _)| !it.is_fault)?;
    cite(lead, &diagnosis, diff.as_deref(), investigation);
    Some(Verdict {
        lead,
        diagnosis,
        traces: lead.clients.iter().map(|client| investigation.trace(&client.caller)).collect(),
        covered,
        wait_until,
        awaits_versions: diff.is_none() && investigation.is_late(),
        has_audit: investigation.context.sources.audit,
    })
}

impl Samples {
    /// `None` for a loop that has no versions to compare.
    fn read(&mut self, found: &Loop, investigation: &mut Investigation) -> Option<&Sampled> {
        let Source::Watch { uid, recent_version: after, .. } = found.source else { return None };
        let (Kind::HotLoop { is_status, .. } | Kind::Fight { is_status, .. }) = found.kind else {
            return None;
        };
        let Address { resource, namespace, name } = &found.address;
        let (api, now) =
            (api_of(resource, &investigation.context)?, investigation.context.now.steady);
        let skips_status = !is_status && has_derived_status(resource);
        let sample = Sample { uid, name: name.clone(), after, skips_status };
        let sampled = self.0.entry(uid).or_insert_with(|| Sampled {
            sample: sample.clone(),
            asked: now,
            diff: None,
            is_growing: false,
            is_used: true,
        });
        if now.since(sampled.asked) >= SAMPLE_AGAIN && sampled.sample != sample {
            (sampled.sample, sampled.asked) = (sample, now);
        }
        let answer = investigation.versions(api, namespace, sampled.sample.clone());
        let is_answered = answer.is_some();
        sampled.diff = answer.filter(|it| it.versions >= ENOUGH_VERSIONS).or(sampled.diff.take());
        sampled.is_growing = is_answered && sampled.diff.is_none();
        sampled.is_used = true;
        Some(sampled)
    }

    /// Call it at the end of each sweep.
    pub fn forget_unused(&mut self) {
        self.0.retain(|_, sampled| std::mem::take(&mut sampled.is_used));
    }
}

impl Diagnosis {
    fn without_fields(is_fault: bool) -> Self {
        Self { is_fault, fields: Vec::new(), pattern: None }
    }
}

/// `None` if the evidence clears it.
fn judge(found: &Loop, diff: Option<&VersionDiff>) -> Option<Diagnosis> {
    let is_fault = match found.kind {
        Kind::HotLoop { lasted, .. } => {
            let may_be_progress = is_custom_resource(&found.address.resource)
                && found.burst.interval() > TOO_FAST_FOR_PROGRESS
                && lasted < TOO_LONG_FOR_PROGRESS;
            if let Some(diff) = diff {
                return hot_loop(diff, may_be_progress);
            }
            !may_be_progress
        }
        Kind::Fight { shape, .. } => return fight(found, shape, diff),
        Kind::RecreateLoop { may_be_deliberate } => !may_be_deliberate,
        Kind::PodChurn { .. } | Kind::WastedWrites { .. } => true,
    };
    Some(Diagnosis::without_fields(is_fault))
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
    let Some(diff) = diff else {
        return Some(Diagnosis::without_fields(shape != FightShape::Mutual));
    };
    let is_workload = WORKLOADS.contains(&found.address.resource.as_str());
    // A fight over the replicas is a rollout storm.
    let is_contested = |field: &&ChangedField| {
        field.returns > 0 && !(is_workload && field.path == "spec.replicas")
    };
    let fields = paths(diff.fields.iter().filter(is_contested));
    let is_fight = !fields.is_empty() || diff.is_metadata_only;
    is_fight.then_some(Diagnosis { is_fault: true, fields, pattern: None })
}

fn cite(
    found: &Loop,
    diagnosis: &Diagnosis,
    diff: Option<&VersionDiff>,
    investigation: &mut Investigation,
) {
    let (object, now) = (object_ref(found, &investigation.context), investigation.context.now);
    let mut add = |source, text: Text, at: Option<Steady>| {
        let at = at.map(|at| now.wall_at(at).trunc_subsecs(0));
        investigation.cite(source, object.clone(), text, at);
    };
    for client in &found.clients {
        let (user, program) = (Text::user(&client.caller.user), client.caller.program());
        let program = (!program.is_empty()).then(|| text!(" (" {Text::value(program)} ")"));
        let did = match client.operation {
            Operation::Update | Operation::Refused => " wrote ",
            Operation::Create => " created ",
            Operation::Delete => " deleted ",
            Operation::Evict => " evicted ",
        };
        let what = if matches!(found.kind, Kind::PodChurn { .. }) { "its pods" } else { "it" };
        let text = text!({user} {program} {did} {what} " " {Text::count(client.count, "time")});
        add(EvidenceSource::Audit, text, Some(client.last));
    }
    if found.uid().is_some() || found.clients.is_empty() {
        let what = match found.kind {
            Kind::RecreateLoop { .. } => "Created with a new uid",
            Kind::PodChurn { .. } => "A pod was replaced",
            Kind::Fight { .. } => "Fields were taken back",
            Kind::HotLoop { .. } | Kind::WastedWrites { .. } => "Updated",
        };
        let by = (!found.managers.is_empty()).then(|| text!(" by " {Text::list(&found.managers)}));
        let text = text!({what} {by} " " {how_often(found.burst)});
        add(EvidenceSource::Write, text, Some(found.burst.last));
    }
    let Some(VersionDiff { fields, versions, .. }) = diff else { return };
    let fields = fields.iter().filter(|field| diagnosis.fields.contains(&field.path));
    for ChangedField { path, changes, returns, .. } in fields.take(MAX_CITED_FIELDS) {
        let changes = Text::count(*changes as u64, "change");
        let back =
            (*returns > 0).then(|| text!(", " {returns} " of them back to an earlier value"));
        let text = text!({path} " had " {changes} " in " {versions} " versions" {back});
        add(EvidenceSource::Field, text, None);
    }
}

/// `130 times in 26s (5 a second)`.
pub fn how_often(burst: Burst) -> Text {
    let per_second = 1.0 / burst.interval().as_secs_f64().max(0.001);
    let (seconds, unit) = match per_second {
        0.95.. => (1.0, "a second"),
        0.016.. => (60.0, "a minute"),
        _ => (3600.0, "an hour"),
    };
    let rate = (per_second * seconds).round_ties_even() as u64;
    let lasted = burst.span().max(Duration::from_secs(1));
    text!({Text::count(burst.count, "time")} " in " {lasted} " (" {rate} " " {unit} ")")
}

fn api_of<'a>(resource: &str, context: &Context<'a>) -> Option<&'a Arc<ApiType>> {
    context.cluster.catalog.types().iter().find(|api| api.resource == resource)
}

/// An audit record names no kind, so for a type that is not known its resource has to do.
pub fn object_ref(found: &Loop, context: &Context) -> ObjectRef {
    let Address { resource, namespace, name } = &found.address;
    if let Some(entry) = found.uid().and_then(|uid| context.cluster.get(resource, uid)) {
        return entry.into();
    }
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    match (api_of(resource, context), &found.source) {
        (Some(api), _) => ObjectRef::new(&api.api_version(), &api.kind, namespace, name),
        (None, Source::AuditLog(version)) => {
            ObjectRef::new(&api_version(group, version), plural, namespace, name)
        }
        (None, Source::Watch { .. }) => ObjectRef::new("", plural, namespace, name),
    }
}
