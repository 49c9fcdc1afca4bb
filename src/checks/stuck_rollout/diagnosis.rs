//! Decides whether a suspect rollout is stuck, and finds the cause.

use std::time::Duration;

use hashbrown::HashMap;

use super::crash_loop::has_crashed_since_creation;
use super::hold::{self, HeldPod, Hold, down_node};
use super::progress::is_between_templates;
use super::refusal::{self, Refusal};
use super::suspects::{Rollout, is_ready};
use crate::checks::Sweep;
use crate::evidence::Investigation;
use crate::finding::EvidenceSource;
use crate::k8s::resources::PODS;
use crate::model::event::Event;
use crate::model::facts::{Field, StatusCondition};
use crate::model::message::Message;
use crate::model::ownership::Index;
use crate::model::pod::{Phase, Readiness};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::workload::{Trouble, Workload, WorkloadKind};
use crate::model::{Name, value_hash};

const FAILED_CREATE: &str = "FailedCreate";
/// How many of a workload's pods are read in search of a crash loop.
const MAX_PODS_READ: usize = 3;

pub struct Stall<'a, 'r> {
    pub rollout: &'r Rollout<'a>,
    /// Its own controller says so.
    pub is_past_deadline: bool,
    pub began: Option<Wall>,
    pub cause: Cause<'a>,
    /// What each waiting pod waits for, in a few words.
    pub waits: Vec<&'a str>,
}

pub enum Cause<'a> {
    Refused(Refusal<'a>, Message),
    Held(Box<HeldPod<'a>>, Template),
    NoPodWaits,
    PodsUnseen,
}

/// How the pod template bears on a held pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Template {
    /// Only the pods of the new template fail, and there is an earlier one to go back to.
    NewOneFails,
    /// The template has changed since, but a StatefulSet does not replace a pod that is not ready.
    PodIsOutdated,
    NotImplicated,
}

impl Stall<'_, '_> {
    pub fn reason(&self) -> &'static str {
        match self.cause {
            Cause::Refused(..) => "replica-failure",
            _ if self.is_past_deadline => "deadline-exceeded",
            _ => "no-progress",
        }
    }

    pub fn crash_looping_pod(&self) -> Option<Uid> {
        let Cause::Held(pod, _) = &self.cause else { return None };
        let is_looping =
            matches!(&pod.hold, Hold::CrashLoop(Some(container)) if container.restarts > 0);
        (is_looping && !self.is_past_deadline).then_some(pod.entry.object.uid)
    }

    /// By object and reason. Each is a symptom of this stall, and no finding of its own.
    pub fn explained_events(&self) -> Vec<(Uid, Name)> {
        let Rollout { entry, waiting, .. } = self.rollout;
        match &self.cause {
            Cause::Refused(..) => (self.rollout.newest_set().iter().chain([entry]))
                .map(|creator| (creator.object.uid, FAILED_CREATE.into()))
                .collect(),
            Cause::Held(pod, _) => (waiting.iter().map(|other| other.object.uid))
                .flat_map(|uid| pod.warnings.iter().map(move |reason| (uid, reason.clone())))
                .collect(),
            Cause::NoPodWaits | Cause::PodsUnseen => Vec::new(),
        }
    }
}

/// A rollout that has stopped, before its pods are examined.
#[derive(Default)]
struct Halt<'a> {
    is_past_deadline: bool,
    began: Option<Wall>,
    refusal: Option<Message>,
    /// The pod that shows it to be stuck.
    witness: Option<Entry<'a>>,
}

pub fn diagnose<'a, 'r>(
    rollout: &'r Rollout<'a>,
    sweep: &mut Sweep<'a, '_>,
    investigation: &mut Investigation,
) -> Option<Stall<'a, 'r>> {
    let Halt { is_past_deadline, began, refusal, witness } = match rollout.workload {
        Some(Workload { trouble: Some(trouble), .. }) => {
            by_conditions(rollout, trouble, sweep, investigation)?
        }
        Some(workload) => by_time(rollout, workload, sweep, investigation)?,
        None => by_foreign_condition(rollout, investigation)?,
    };
    let waits: Vec<&str> = rollout.waiting.iter().map(|pod| wait_of(*pod, sweep.index)).collect();
    let cause = if let Some(message) = refusal {
        Cause::Refused(refusal::classify(&message, sweep, investigation), message)
    } else if let Some(pod) = witness.or_else(|| most_telling_pod(rollout, &waits)) {
        let pod = hold::examine(pod, rollout, sweep, investigation)?;
        let template = template_of(&pod, rollout, investigation);
        Cause::Held(Box::new(pod), template)
    } else if sees_pods(rollout, sweep) {
        let namespace = rollout.entry.object.namespace();
        let refusal = refusal::by_broken_webhook(namespace, sweep, investigation);
        refusal.map_or(Cause::NoPodWaits, |refusal| Cause::Refused(refusal, Message::default()))
    } else {
        Cause::PodsUnseen
    };
    Some(Stall { rollout, is_past_deadline, began, cause, waits })
}

fn by_conditions<'a>(
    rollout: &Rollout,
    trouble: &Trouble,
    sweep: &mut Sweep,
    investigation: &mut Investigation,
) -> Option<Halt<'a>> {
    let stuck_after = sweep.context.config.stuck_after;
    let is_past_deadline = trouble.deadline_exceeded.is_some();
    let failure = trouble.replica_failure.as_ref().filter(|failure| {
        is_past_deadline || failure.since.is_none_or(|since| sweep.is_older(since, stuck_after))
    });
    let condition = failure.or(trouble.deadline_exceeded.as_ref())?;
    investigation.cite_condition(rollout.entry, condition);
    let refusal = failure.map(|failure| failure.message.clone());
    Some(Halt { is_past_deadline, began: condition.since, refusal, witness: None })
}

/// Controllers that copy the Deployment copy its condition too.
fn by_foreign_condition<'a>(
    rollout: &Rollout,
    investigation: &mut Investigation,
) -> Option<Halt<'a>> {
    let facts = investigation.object(rollout.entry)?;
    let condition = facts.condition("Progressing").filter(|condition| {
        let StatusCondition { status, reason, .. } = condition;
        status == "False" && reason == "ProgressDeadlineExceeded"
    })?;
    investigation.cite_condition(rollout.entry, condition);
    let set = rollout.newest_set().filter(|_| rollout.waiting.is_empty());
    let refusal = set.and_then(|set| failed_create(set, rollout, investigation));
    Some(Halt { is_past_deadline: true, began: condition.since, refusal, witness: None })
}

/// A StatefulSet or DaemonSet has no deadline.
fn by_time<'a>(
    rollout: &Rollout<'a>,
    workload: &Workload,
    sweep: &mut Sweep,
    investigation: &mut Investigation,
) -> Option<Halt<'a>> {
    let stuck_after = sweep.context.config.stuck_after;
    let last_moved = last_moved(rollout)?;
    if !sees_pods(rollout, sweep) || !sweep.is_older(last_moved, stuck_after) {
        return None;
    }
    let Workload { desired, updated, ready, min_ready_seconds, .. } = *workload;
    let lacks_pods = rollout.pods.len() < usize::try_from(desired).unwrap_or(0);
    let refusal =
        lacks_pods.then(|| failed_create(rollout.entry, rollout, investigation)).flatten();
    let witness = never_came_up(rollout, sweep, investigation);
    if refusal.is_none() && witness.is_none() {
        // Pods that fail after a finished rollout, or sit on a dead node, are no rollout's fault.
        let is_rolling =
            is_between_templates(workload) || (updated < desired && rollout.waiting.is_empty());
        let min_ready = Duration::from_secs(min_ready_seconds.into());
        if !is_rolling || !sweep.is_older(last_moved, stuck_after + min_ready) {
            return None;
        }
    }
    let text =
        format!("Of {desired} desired pods, its status counts {updated} updated and {ready} ready");
    investigation.cite(EvidenceSource::Field, rollout.entry, text, None);
    Some(Halt { began: Some(last_moved), refusal, witness, ..Halt::default() })
}

/// A pod or revision that was made, or a pod whose grace has yet to end, is progress too.
fn last_moved(rollout: &Rollout) -> Option<Wall> {
    let objects = rollout.pods.iter().chain(&rollout.revisions).chain([&rollout.entry]);
    let stamps = objects.flat_map(|Entry { object, .. }| {
        [object.created(), object.deletion.as_ref().map(|deletion| deletion.deadline)]
    });
    stamps.chain([rollout.track.moved]).flatten().max()
}

fn sees_pods(rollout: &Rollout, sweep: &Sweep) -> bool {
    !rollout.pods.is_empty()
        || sweep.context.cluster.coverage.is_listed(PODS, rollout.entry.object.namespace())
}

/// All that these controllers say of a refused pod. A pod that was made since outdates it.
fn failed_create(
    creator: Entry,
    rollout: &Rollout,
    investigation: &mut Investigation,
) -> Option<Message> {
    let newest_pod = rollout.pods.iter().filter_map(|pod| pod.object.created()).max();
    let is_current = |event: &&Event| event.last.is_none() || event.last >= newest_pod;
    let events = investigation.events(creator)?;
    let event = events.iter().find(|event| event.reason == FAILED_CREATE).filter(is_current)?;
    investigation.cite_event(event);
    Some(event.message.clone())
}

fn never_came_up<'a>(
    rollout: &Rollout<'a>,
    sweep: &Sweep,
    investigation: &mut Investigation,
) -> Option<Entry<'a>> {
    let candidates = (rollout.waiting.iter().copied())
        .filter(|pod| pod.object.deletion.is_none() && down_node(*pod, sweep.index).is_none());
    let is_proven = |entry: &Entry| {
        entry.object.pod().is_some_and(|pod| pod.readiness == Readiness::NeverReady)
            || rollout.track.crash_looping_pod == Some(entry.object.uid)
    };
    candidates.clone().find(is_proven).or_else(|| {
        candidates.take(MAX_PODS_READ).find(|pod| {
            let age = pod.object.created().map(|created| sweep.context.now.age_of(created));
            investigation.object(*pod).zip(age).is_some_and(|(facts, age)| {
                facts.containers.iter().any(|container| has_crashed_since_creation(container, age))
            })
        })
    })
}

fn wait_of<'a>(entry: Entry<'a>, index: &Index) -> &'a str {
    let Some(pod) = entry.object.pod() else { return "" };
    match &pod.common.waiting {
        _ if down_node(entry, index).is_some() => "a node that is not ready",
        _ if entry.object.deletion.is_some() => "termination",
        Some(reason) => reason,
        None if pod.node.is_none() => "the scheduler",
        None if pod.phase == Phase::Running => "a container that is not ready",
        None => "the kubelet",
    }
}

/// One of the newest revision, if any waits, and among those one with the commonest wait.
fn most_telling_pod<'a>(rollout: &Rollout<'a>, waits: &[&str]) -> Option<Entry<'a>> {
    let mut pods_with: HashMap<&str, usize> = HashMap::new();
    waits.iter().for_each(|wait| *pods_with.entry(*wait).or_default() += 1);
    let pods = rollout.waiting.iter().zip(waits).rev();
    let best = pods.max_by_key(|(pod, wait)| (rollout.is_in_newest_set(**pod), pods_with[**wait]));
    best.map(|(pod, _)| *pod)
}

fn template_of(pod: &HeldPod, rollout: &Rollout, investigation: &mut Investigation) -> Template {
    // `kubectl rollout undo` does not know other kinds.
    let Some(workload) = rollout.workload else { return Template::NotImplicated };
    if matches!(pod.hold, Hold::NodeDown(_) | Hold::Terminating) {
        return Template::NotImplicated;
    }
    let is_stateful = workload.kind == WorkloadKind::StatefulSet;
    if is_stateful && is_outdated(pod, rollout, investigation) {
        return Template::PodIsOutdated;
    }
    let only_new_pods_fail = match workload.kind {
        WorkloadKind::Deployment => {
            rollout.pods.iter().all(|pod| rollout.is_in_newest_set(*pod) != is_ready(pod.object))
        }
        _ => usize::try_from(workload.updated) == Ok(rollout.waiting.len()),
    };
    let has_earlier = rollout.revisions.len() > 1 && (!is_stateful || workload.between_revisions);
    let lies_in_template = matches!(
        pod.hold,
        Hold::Image
            | Hold::ContainerConfig
            | Hold::CrashLoop(_)
            | Hold::Probe
            | Hold::InitContainer(_)
    );
    if only_new_pods_fail && has_earlier && lies_in_template {
        return Template::NewOneFails;
    }
    Template::NotImplicated
}

fn is_outdated(pod: &HeldPod, rollout: &Rollout, investigation: &mut Investigation) -> bool {
    let Some(set) = investigation.object(rollout.entry) else { return false };
    let revision =
        pod.facts.as_ref().and_then(|facts| facts.label(value_hash("controller-revision-hash")));
    let wanted = set.field(Field::UpdateRevision).map(|name| value_hash(name));
    revision.zip(wanted).is_some_and(|(revision, wanted)| revision != wanted)
}
