//! Groups the suspects, has their versions compared, and reports each group as one finding.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use hashbrown::{HashMap, HashSet};

use super::diagnosis::{Diagnosis, ENOUGH_VERSIONS, diagnose};
use super::suspect::{Address, Deed, Source, Suspect, Symptom};
use super::text::{Case, how_often, past_tense};
use crate::checks::advice::related;
use crate::checks::callers::{Callers, Trace};
use crate::checks::{Context, Mode, Suspicion, Sweep};
use crate::config::minutes;
use crate::evidence::Investigation;
use crate::finding::descriptor::Descriptor;
use crate::finding::{Actor, Evidence, EvidenceSource, Finding, ObjectRef, Role, Severity};
use crate::format::{count, list};
use crate::k8s::resources::has_derived_status;
use crate::model::catalog::{ApiType, api_version};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::versions::{Sample, VersionDiff};

/// A group's objects are diagnosed until so many are at fault, or still wait for their versions.
const MAX_SAMPLED: usize = 3;
const SAMPLE_AGAIN: Duration = minutes(5);
/// A finding waits this long for enough versions.
const WAIT_FOR_VERSIONS: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Reporter {
    callers: Callers,
    samplings: HashMap<Uid, Sampling>,
}

struct Sampling {
    sample: Sample,
    asked: Steady,
    /// The latest that had enough versions.
    diff: Option<Arc<VersionDiff>>,
    is_used: bool,
}

struct Diagnosed<'a> {
    suspect: &'a Suspect,
    diagnosis: Diagnosis,
    diff: Option<Arc<VersionDiff>>,
}

impl Reporter {
    pub fn report(&mut self, check: &Descriptor, suspects: Vec<Suspect>, sweep: &mut Sweep) {
        let mut groups: BTreeMap<(u8, Vec<String>), Vec<Suspect>> = BTreeMap::new();
        for suspect in suspects {
            groups.entry((rank(suspect.symptom), suspect.identity())).or_default().push(suspect);
        }
        // A fight is a hot loop too, and either causes conflicts. Only the first is reported.
        let mut explained: HashMap<u64, u8> = HashMap::new();
        for ((rank, identity), mut group) in groups {
            group.retain(|suspect| {
                explained.get(&suspect.address.key()).is_none_or(|by| *by == rank)
            });
            group.sort_by(|a, b| a.address.cmp(&b.address));
            let identity: Vec<&str> = identity.iter().map(String::as_str).collect();
            let covered = self.report_group(check, &identity, &group, sweep);
            explained.extend(covered.into_iter().map(|suspect| (suspect.address.key(), rank)));
        }
        self.samplings.retain(|_, sampling| std::mem::take(&mut sampling.is_used));
        self.callers.forget_unused(sweep.context.now.steady);
    }

    /// Returns the suspects that the finding covers.
    fn report_group<'g>(
        &mut self,
        check: &Descriptor,
        identity: &[&str],
        group: &'g [Suspect],
        sweep: &mut Sweep,
    ) -> Vec<&'g Suspect> {
        let context = sweep.context;
        let mut investigation = sweep.investigate();
        let (mut diagnosed, mut covered, mut may_start) = (Vec::new(), Vec::new(), true);
        let (mut undiagnosed, mut sampled) = (group.iter(), 0);
        // Objects that prove healthy, such as leader election's locks, must not use up the sample.
        while sampled < MAX_SAMPLED
            && let Some(suspect) = undiagnosed.next()
        {
            let (diff, wait_until) = self.compare_versions(suspect, &mut investigation, &context);
            may_start &= wait_until.is_none_or(|moment| sweep.has_passed(moment));
            if let Some(diagnosis) = diagnose(suspect, diff.as_deref()) {
                let is_sampled = suspect.uid().is_some_and(|uid| self.samplings.contains_key(&uid));
                sampled += usize::from(diagnosis.is_fault() || (is_sampled && diff.is_none()));
                diagnosed.push(Diagnosed { suspect, diagnosis, diff });
                covered.push(suspect);
            }
        }
        let Some(lead) = diagnosed.iter().min_by_key(|found| !found.diagnosis.is_fault()) else {
            return Vec::new();
        };
        covered.extend(undiagnosed);

        let suspect = lead.suspect;
        let mut suspicion = Suspicion::new(
            check,
            suspect.symptom.reason(),
            identity,
            object_ref(suspect, &context),
        );
        let traces: Vec<Trace> = suspect
            .clients
            .iter()
            .map(|client| self.callers.trace(&client.caller, &context))
            .collect();
        let (objects, has_audit) = (covered.len() as u64, context.sources.audit);
        Case { suspect, diagnosis: &lead.diagnosis, traces: &traces, objects, has_audit }
            .render(&mut suspicion.finding);
        // The versions may yet show progress or leader election, so nobody is paged before then.
        if lead.diff.is_none() && investigation.is_late() {
            suspicion.finding.severity = Severity::Info;
        }
        cite(lead, &context, &mut suspicion.finding);
        suspicion.finding.actors = actors(suspect, &traces);
        let others = covered.iter().filter(|other| other.address != suspect.address);
        suspicion
            .finding
            .related
            .extend(related(Role::Sibling, others.map(|other| object_ref(other, &context))));
        for caller in traces.into_iter().flat_map(|trace| trace.related) {
            if !suspicion.finding.related.contains(&caller) {
                suspicion.finding.related.push(caller);
            }
        }
        place(&mut suspicion, suspect, &covered, &context);
        if let Some(ends) = covered
            .iter()
            .map(|suspect| suspect.burst.ends)
            .max()
            .filter(|_| context.scope.mode == Mode::Live)
        {
            sweep.has_passed(ends);
            suspicion.finding.expires = Some(context.now.wall_at(ends));
        }
        if covered.iter().all(|suspect| suspect.burst.ends <= context.now.steady) {
            let last = covered.iter().map(|suspect| context.now.wall_at(suspect.burst.last)).max();
            suspicion.finding.ended = last.map(|last| last.trunc_subsecs(0));
        }
        suspicion.may_start = may_start;
        suspicion.conclude(investigation);
        sweep.report_written(suspicion);
        covered
    }

    /// Also gives the time until which more versions are worth waiting for.
    fn compare_versions(
        &mut self,
        suspect: &Suspect,
        investigation: &mut Investigation,
        context: &Context,
    ) -> (Option<Arc<VersionDiff>>, Option<Steady>) {
        let (
            Source::Watch { uid, recent_version, .. },
            Symptom::Hot { is_status, .. } | Symptom::Fight { is_status, .. },
            Some(api),
        ) = (&suspect.seen_in, suspect.symptom, api_of(&suspect.address, context))
        else {
            return (None, None);
        };
        let (Address { resource, namespace, name }, now) = (&suspect.address, context.now.steady);
        let sample = Sample {
            uid: *uid,
            name: name.clone(),
            after: *recent_version,
            skips_status: !is_status && has_derived_status(resource),
        };
        let sampling = self.samplings.entry(*uid).or_insert_with(|| Sampling {
            sample: sample.clone(),
            asked: now,
            diff: None,
            is_used: true,
        });
        if now.since(sampling.asked) >= SAMPLE_AGAIN && sampling.sample != sample {
            sampling.sample = sample;
            sampling.asked = now;
        }
        sampling.is_used = true;
        let answer = investigation.versions(api, namespace, sampling.sample.clone());
        let is_growing = answer.is_some();
        sampling.diff =
            answer.filter(|diff| diff.versions >= ENOUGH_VERSIONS).or(sampling.diff.take());
        let wait_until =
            (is_growing && sampling.diff.is_none()).then(|| sampling.asked.plus(WAIT_FOR_VERSIONS));
        (sampling.diff.clone(), wait_until)
    }
}

/// The order in which symptoms explain one another.
fn rank(symptom: Symptom) -> u8 {
    match symptom {
        Symptom::Recreated { .. } => 0,
        Symptom::Fight { .. } => 1,
        Symptom::Hot { .. } => 2,
        Symptom::Wasted { .. } => 3,
        Symptom::Churn { .. } => 4,
    }
}

fn api_of<'a>(address: &Address, context: &Context<'a>) -> Option<&'a Arc<ApiType>> {
    context.cluster.catalog.types().iter().find(|api| api.resource == address.resource)
}

/// An audit record names no kind, so for a type that is not known its resource has to do.
fn object_ref(suspect: &Suspect, context: &Context) -> ObjectRef {
    let Address { resource, namespace, name } = &suspect.address;
    if let Some(entry) = suspect.uid().and_then(|uid| context.cluster.get(resource, uid)) {
        return entry.into();
    }
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    match (api_of(&suspect.address, context), &suspect.seen_in) {
        (Some(api), _) => ObjectRef::new(&api.api_version(), &api.kind, namespace, name),
        (None, Source::AuditLog(version)) => {
            ObjectRef::new(&api_version(group, version), plural, namespace, name)
        }
        (None, Source::Watch { .. }) => ObjectRef::new("", plural, namespace, name),
    }
}

/// Sets what the suspicion covers and rests on, and whose it is.
fn place(suspicion: &mut Suspicion, lead: &Suspect, covered: &[&Suspect], context: &Context) {
    let Address { resource, namespace, .. } = &lead.address;
    let namespaces: HashSet<&str> =
        covered.iter().map(|suspect| suspect.address.namespace.as_str()).collect();
    suspicion.cluster_wide = namespaces.len() > 1;
    suspicion.finding.namespaces.extend(namespaces.into_iter().map(str::to_owned));
    suspicion.finding.count = covered.iter().map(|suspect| suspect.burst.count as u64).sum();
    suspicion.began = covered.iter().map(|suspect| context.now.wall_at(suspect.burst.first)).min();
    let cluster = context.cluster;
    suspicion.metas = match &lead.seen_in {
        Source::Watch { uid, meta, .. } => {
            suspicion.rests_on_resource(
                resource.clone(),
                if suspicion.cluster_wide { "" } else { namespace },
            );
            let entry = cluster.get(resource, *uid).filter(|_| meta.is_none());
            entry.map_or_else(
                || meta.iter().cloned().collect(),
                |entry| cluster.metas_above(entry.object),
            )
        }
        Source::AuditLog(_) => {
            let entry = cluster.find_name(resource, namespace, &lead.address.name);
            entry.map(|entry| cluster.metas_above(entry.object)).unwrap_or_default()
        }
    };
}

fn cite(lead: &Diagnosed, context: &Context, finding: &mut Finding) {
    let Diagnosed { suspect, diagnosis, diff } = lead;
    let object = finding.object.clone();
    let mut add = |source, text, at: Option<Steady>| {
        let at = at.map(|at| context.now.wall_at(at).trunc_subsecs(0));
        finding.evidence.push(Evidence { source, object: object.clone(), text, at, file: None });
    };
    for client in &suspect.clients {
        let (user, times) = (&client.caller.user, count(client.count as u64, "time"));
        let what = if matches!(diagnosis, Diagnosis::Churn { .. }) { "its pods" } else { "it" };
        let agent = Some(client.caller.program()).filter(|program| !program.is_empty());
        let agent = agent.map(|program| format!(" ({program})")).unwrap_or_default();
        add(
            EvidenceSource::Audit,
            format!("{user}{agent} {} {what} {times}", past_tense(client.deed)),
            Some(client.last),
        );
    }
    if suspect.uid().is_some() || suspect.clients.is_empty() {
        let by = if suspect.managers.is_empty() {
            String::new()
        } else {
            format!(" by {}", list(&suspect.managers))
        };
        let what = match suspect.symptom {
            Symptom::Recreated { .. } => "Created with a new uid",
            Symptom::Churn { .. } => "A pod was replaced",
            Symptom::Fight { .. } => "Fields were taken back",
            Symptom::Hot { .. } | Symptom::Wasted { .. } => "Updated",
        };
        add(
            EvidenceSource::Write,
            format!("{what}{by} {}", how_often(suspect.burst)),
            Some(suspect.burst.last),
        );
    }
    let (Some(diff), Diagnosis::Hot { fields, .. } | Diagnosis::Fight { fields, .. }) =
        (diff, diagnosis)
    else {
        return;
    };
    for field in diff.fields.iter().filter(|field| fields.contains(&field.path)).take(4) {
        let back = if field.returns == 0 {
            String::new()
        } else {
            format!(", {} of them back to an earlier value", field.returns)
        };
        add(
            EvidenceSource::Field,
            format!(
                "{} had {} in {} versions{back}",
                field.path,
                count(field.changes as u64, "change"),
                diff.versions
            ),
            None,
        );
    }
}

/// A manager and an account are one actor if the user agent gave the manager its name, or if each
/// is the only one that did that.
fn actors(suspect: &Suspect, traces: &[Trace]) -> Vec<Actor> {
    let mut actors: Vec<Actor> = traces.iter().map(|trace| trace.actor.clone()).collect();
    let may_be_it = |position: &usize| suspect.clients[*position].deed != Deed::Deleted;
    let candidates: Vec<usize> = (0..suspect.clients.len()).filter(may_be_it).collect();
    for manager in &suspect.managers {
        let named = candidates
            .iter()
            .find(|position| suspect.clients[**position].caller.program() == *manager);
        let is_only = suspect.managers.len() == 1
            && candidates.len() == 1
            && !matches!(suspect.symptom, Symptom::Fight { .. });
        match named.or(candidates.first().filter(|_| is_only)) {
            Some(position) => actors[*position].manager = Some(manager.to_string()),
            None => actors.push(Actor::manager(manager)),
        }
    }
    actors.dedup();
    actors
}
