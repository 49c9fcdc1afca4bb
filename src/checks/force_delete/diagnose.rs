//! Who or what is to blame for an incident, and what shows it.

use super::state::{Blame, Forced, Incident, Reason, Sign};
use crate::activity::Trace;
use crate::evidence::Investigation;
use crate::evidence::actor::{Clue, Culprits};
use crate::finding::evidence::Citation;
use crate::finding::text::{Text, text};
use crate::finding::{Confidence, EvidenceSource, ObjectRef, Severity};
use crate::model::parts_hash;
use crate::model::request::{DeleteRoute, Grace};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Culprit {
    /// The pod's spec forces every delete, so no caller is at fault.
    Spec,
    Person,
    Automation,
    /// Only unverified admission reviews name an actor.
    Unverified,
    /// There is a source of requests, but it did not show this one.
    NotRecorded,
    NoRequestSource,
}

pub struct Diagnosis<'a> {
    pub incident: &'a Incident,
    pub culprit: Culprit,
    /// One for each caller that is named.
    pub traces: Vec<Trace>,
    /// Those callers, or else whoever wrote an Event about the removal.
    pub deleters: Culprits,
    pub severity: Severity,
    pub confidence: Confidence,
}

pub fn diagnose<'a>(incident: &'a Incident, investigation: &mut Investigation) -> Diagnosis<'a> {
    let context = investigation.context;
    let (culprit, named) = match &incident.blame {
        _ if incident.first.reason == Reason::ZeroInSpec => (Culprit::Spec, &[][..]),
        _ if !incident.unverified.is_empty() => (Culprit::Unverified, &incident.unverified[..]),
        blame if incident.is_by_person(context.config) => (Culprit::Person, blame.as_slice()),
        blame @ Some(_) => (Culprit::Automation, blame.as_slice()),
        None if context.sources.audit || context.sources.admission => {
            (Culprit::NotRecorded, &[][..])
        }
        None => (Culprit::NoRequestSource, &[][..]),
    };
    let is_inferred = incident.blame.as_ref().is_some_and(|blame| blame.contested)
        || matches!(incident.first.sign, Sign::State | Sign::Request);
    cite(incident, investigation);
    let traces = Vec::from_iter(named.iter().map(|blame| investigation.trace(&blame.caller)));
    let Forced { pod, at, .. } = &incident.first;
    let source = (investigation.activity.deleters)
        .event_source(parts_hash(&[&pod.kind, &pod.namespace, &pod.name]), *at)
        .filter(|_| culprit != Culprit::Spec);
    let clues = traces.iter().cloned().map(Clue::Audit).chain(source.cloned().map(Clue::Event));
    Diagnosis {
        incident,
        culprit,
        deleters: Culprits::from_clues(clues),
        traces,
        severity: incident.severity(context.config),
        confidence: if is_inferred { Confidence::Inferred } else { Confidence::Observed },
    }
}

fn cite(incident: &Incident, investigation: &mut Investigation) {
    let forced = &incident.first;
    let mut cite = |source, object, text, at| {
        investigation.add(Citation { source, object, text, at: Some(at), file: None });
    };
    if let Some(on_unready) = &incident.first_on_unready_node {
        let node = ObjectRef::new("v1", "Node", "", &on_unready.node);
        cite(EvidenceSource::Condition, node, text!("Ready was not True"), on_unready.at);
    }
    for blame in incident.requests() {
        cite(EvidenceSource::Audit, forced.pod.clone(), request_text(blame), blame.received);
    }
    let state = match (forced.sign, forced.reason) {
        (Sign::Request | Sign::RequestAndPod, _) => return,
        (Sign::State, _) => "It has deletionGracePeriodSeconds 0, and has not finished",
        (Sign::Step, Reason::ZeroInSpec) => "It was deleted with terminationGracePeriodSeconds 0",
        (Sign::Step, _) => "deletionGracePeriodSeconds became 0 before the pod had finished",
    };
    cite(EvidenceSource::Field, forced.pod.clone(), state.into(), forced.at);
}

fn request_text(blame: &Blame) -> Text {
    let request = match blame.route {
        DeleteRoute::Direct => "a delete",
        DeleteRoute::Eviction => "an eviction",
        DeleteRoute::Collection => "a delete of its collection",
    };
    let grace = match blame.grace {
        Grace::Zero => " with grace period 0",
        Grace::NotZero | Grace::Unseen => "; the record shows no grace period",
    };
    let source = blame.caller.is_unverified.then_some("An unverified review says that ");
    text!({source} {Text::user(blame.caller.effective_user())} " sent " {request} {grace})
}
