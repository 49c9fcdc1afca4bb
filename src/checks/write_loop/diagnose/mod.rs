//! Compares the versions of a few looping objects, and gives one verdict for all of their group.

mod judge;
mod parts;
mod samples;

use std::time::Duration;

use chrono::SubsecRound;

use super::detect::{Address, FightShape, Kind, Loop, Operation, Source};
use crate::context::Context;
use crate::evidence::Investigation;
use crate::evidence::actor::Clue;
use crate::finding::text::{Text, text};
use crate::finding::{Actor, EvidenceSource, ObjectRef};
use crate::k8s::control_plane::program;
use crate::k8s::finalizers::is_client_tool;
use crate::model::catalog::api_version;
use crate::model::time::Steady;
use crate::model::versions::{ChangedField, VersionDiff};
use crate::sweep::Symptom;
pub use judge::Pattern;
use judge::{Diagnosis, judge};
use parts::Parts;
pub use samples::Samples;
use samples::api_of;

/// A group's objects are diagnosed until so many are at fault, or still wait for their versions.
const MAX_SAMPLED: usize = 3;
/// A finding waits this long for enough versions.
const WAIT_FOR_VERSIONS: Duration = Duration::from_secs(8);
const MAX_CITED_FIELDS: usize = 4;

/// The cause of a group of loops that have one identity.
pub struct Verdict<'g> {
    /// The one that the finding is about.
    pub lead: &'g Loop,
    pub diagnosis: Diagnosis,
    pub parts: Parts,
    /// All that the evidence has not cleared, the lead among them.
    pub covered: Vec<&'g Loop>,
    /// More versions are worth waiting for until then.
    pub wait_until: Option<Steady>,
    /// The lead's versions are overdue, and may yet show progress or leader election.
    pub awaits_versions: bool,
    pub has_audit: bool,
    pub symptoms: Vec<Symptom>,
}

/// `None` if the evidence clears every loop.
pub fn diagnose<'g>(
    group: &'g [Loop],
    samples: &mut Samples,
    investigation: &mut Investigation,
) -> Option<Verdict<'g>> {
    let (context, mut diagnosed, mut wait_until) = (investigation.context, Vec::new(), None);
    let (mut undiagnosed, mut counted, mut slow) = (group.iter(), 0, 0);
    // Objects that prove healthy, such as leader election's locks, must not use up the sample.
    while counted < MAX_SAMPLED
        && let Some(found) = undiagnosed.next()
    {
        // Each slow one holds a watch for long.
        slow += usize::from(found.is_slow);
        let sampled = (!found.is_slow || slow <= MAX_SAMPLED)
            .then(|| samples.read(found, investigation))
            .flatten();
        let growing = sampled.as_ref().filter(|sampled| sampled.is_growing);
        wait_until = wait_until.max(growing.map(|sampled| sampled.asked.plus(WAIT_FOR_VERSIONS)));
        let diff = sampled.as_ref().and_then(|sampled| sampled.diff.clone());
        let diagnosis = judge(found, diff.as_deref(), &context.config.thresholds);
        if let (Kind::Fight { .. }, Some(diff)) = (found.kind, &diff) {
            let fields = diagnosis.as_ref().map(|it| it.fields.clone()).filter(|it| !it.is_empty());
            let is_cleared = diagnosis.is_none() && found.is_slow && diff.is_complete;
            samples
                .verdicts
                .extend(fields.or(is_cleared.then(Vec::new)).map(|it| (found.address.key(), it)));
        }
        if let Some(diagnosis) = diagnosis {
            counted += usize::from(diagnosis.is_fault || (sampled.is_some() && diff.is_none()));
            diagnosed.push((found, diagnosis, diff));
        }
    }
    let alike = undiagnosed
        .filter(|found| !found.is_slow || judge(found, None, &context.config.thresholds).is_some());
    let covered = Vec::from_iter(diagnosed.iter().map(|(found, ..)| *found).chain(alike));
    let (lead, mut diagnosis, diff) =
        diagnosed.into_iter().min_by_key(|(_, it, _)| !it.is_fault)?;
    let awaits_versions = diff.is_none()
        && investigation.is_late()
        && !lead.is_slow
        && !matches!(lead.kind, Kind::RecreateLoop { .. });
    let parts = parts::find(lead, diff.as_deref(), investigation);
    diagnosis.is_fault = is_fault_by(lead, &parts, diagnosis.is_fault);
    if lead.is_slow && !diagnosis.is_fault && matches!(lead.kind, Kind::RecreateLoop { .. }) {
        return None;
    }
    cite(lead, &diagnosis, diff.as_deref(), investigation);
    let symptoms = covered
        .iter()
        .filter(|_| diagnosis.is_fault)
        .flat_map(|it| symptoms(it, investigation))
        .collect();
    Some(Verdict {
        lead,
        diagnosis,
        parts,
        covered,
        wait_until,
        awaits_versions,
        has_audit: context.sources.audit,
        symptoms,
    })
}

/// Who takes part can outweigh what the versions show.
fn is_fault_by(found: &Loop, Parts { writers, removers, .. }: &Parts, by_versions: bool) -> bool {
    match found.kind {
        Kind::RecreateLoop { .. } => {
            by_versions || matches!(removers.clue(), Some(Clue::Label(..)))
        }
        // A day of deploys undoes a controller's change as often, and needs a person each time.
        Kind::Fight { .. } if found.is_slow => {
            let mut actors = writers.actors().into_iter().chain(removers.actors());
            let is_tool = |actor: Actor| {
                is_client_tool(
                    actor.manager.as_deref().unwrap_or(program(actor.user_agent.as_deref())),
                )
            };
            by_versions && !actors.any(is_tool)
        }
        _ => by_versions,
    }
}

/// A controller writes an Event for each round, about the object or about its owner.
fn symptoms(found: &Loop, investigation: &Investigation) -> Vec<Symptom> {
    let Address { resource, namespace, name } = &found.address;
    let named = || investigation.index.named(resource, namespace, name).map(|it| it.object);
    let uid = found.uid().or_else(|| Some(named()?.uid));
    let meta = found.meta(&investigation.context).or_else(|| Some(&named()?.meta));
    let owners =
        meta.into_iter().flat_map(|meta| &meta.owners).map(|owner| Symptom::AllEvents(owner.uid));
    let is_denied = matches!(found.kind, Kind::WastedWrites { code: 401 | 403, .. });
    let refusals = found
        .clients
        .iter()
        .filter(|_| is_denied)
        .map(|it| Symptom::Refusals(it.caller.user.clone()));
    uid.map(Symptom::Churn).into_iter().chain(owners).chain(refusals).collect()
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
        // With no count, since fewer records are kept than the watch has counted.
        add(EvidenceSource::Audit, text!({user} {program} {did} {what}), Some(client.last));
    }
    if found.uid().is_some() || found.clients.is_empty() {
        let what = match found.kind {
            Kind::RecreateLoop { .. } => "Created with a new uid",
            Kind::PodChurn { .. } => "A pod was replaced",
            Kind::Fight { shape: FightShape::Returning, .. } => "Updated",
            Kind::Fight { .. } => "Fields were taken back",
            Kind::HotLoop { .. } | Kind::WastedWrites { .. } => "Updated",
        };
        let by = (!found.managers.is_empty()).then(|| text!(" by " {Text::list(&found.managers)}));
        let text = text!({what} {by} " " {found.burst});
        add(EvidenceSource::Write, text, Some(found.burst.last));
    }
    if let Some(source) = &found.hints.event_source {
        add(EvidenceSource::Event, text!({source} " reports the removal of its pods"), None);
    }
    let Some(VersionDiff { fields, versions, .. }) = diff else { return };
    let fields = fields.iter().filter(|field| diagnosis.fields.contains(&field.path));
    for ChangedField { path, changes, returns, .. } in fields.take(MAX_CITED_FIELDS) {
        let back =
            (*returns > 0).then(|| text!(", " {returns} " of them back to an earlier value"));
        let text = text!("In a sample of " {versions} " versions, " {path} " had " {Text::count(*changes as u64, "change")} {back});
        add(EvidenceSource::Field, text, None);
    }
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
