//! A storm's finding, from its cause.

use std::sync::Arc;

use super::CHECK;
use super::diagnosis::{Cause, Course, Storm};
use crate::checks::advice::{fix, kubectl, related};
use crate::checks::sweep::metas;
use crate::checks::{Context, Suspicion, Sweep};
use crate::finding::{Actor, Confidence, Finding, ObjectRef, Role, Severity};
use crate::model::cluster::EVENTS;
use crate::model::event::Event;
use crate::model::object::SharedMeta;
use crate::text::{and_others, count, span, time};

/// The other objects of a group have the same reason, and mostly the same message.
const MAX_CITED: usize = 3;

pub fn suspicion(cause: &Cause, storms: &[Storm], sweep: &Sweep) -> Option<Suspicion> {
    let first = storms.first()?;
    let mut suspicion = match cause {
        Cause::Repeating { subject, reason } => of_subject("repeating", subject, reason, first),
        Cause::Rollouts { subject, reason } => of_subject("rollouts", subject, reason, first),
        Cause::Widespread { source, reason } => {
            Suspicion::new(&CHECK, "repeating", &["source", source, reason], first.object())
        }
    };
    suspicion.began = storms.iter().map(|storm| storm.began).min();
    place(&mut suspicion, storms, &sweep.context);

    let mut investigation = sweep.investigate();
    storms.iter().take(MAX_CITED).for_each(|storm| investigation.cite_event(storm.event));
    let message = investigation.quote(&first.event.message);
    suspicion.conclude(investigation);

    let finding = &mut suspicion.finding;
    finding.count = storms.iter().map(|storm| storm.times).sum();
    finding.related.extend(related(Role::Sibling, storms.iter().skip(1).map(Storm::object)));
    let source = &first.event.source;
    finding.actors.extend((!source.is_empty()).then(|| Actor::manager(source)));
    date(finding, storms, &sweep.context);
    summarise(finding, cause, first, storms);
    explain(finding, cause, first.event, message);
    Some(suspicion)
}

fn of_subject(
    reason: &'static str,
    subject: &ObjectRef,
    event_reason: &str,
    first: &Storm,
) -> Suspicion {
    let identity = [&subject.kind, &subject.namespace, &subject.name, event_reason];
    let mut suspicion = Suspicion::new(&CHECK, reason, &identity, first.object());
    if *subject != suspicion.finding.object {
        suspicion.finding.related.push(subject.clone().in_role(Role::Workload));
    }
    suspicion
}

/// Says whose finding it is. One object's labels must not speak for objects that have others.
fn place(suspicion: &mut Suspicion, storms: &[Storm], context: &Context) {
    let finding = &mut suspicion.finding;
    let homes = storms.iter().map(|storm| storm.event.regarding.namespace.to_string());
    finding.namespaces.extend(homes);
    suspicion.cluster_wide = finding.namespaces.len() > 1;
    let is_one_workload = finding.related.iter().any(|related| related.role == Role::Workload);
    let mut all = storms.iter().map(|storm| {
        storm.entry.map(|entry| metas(context.cluster, entry.object)).unwrap_or_default()
    });
    let first = all.next().unwrap_or_default();
    let has_same_labels = |other: Vec<Arc<SharedMeta>>| {
        other
            .iter()
            .flat_map(|meta| &meta.extras().labels)
            .eq(first.iter().flat_map(|meta| &meta.extras().labels))
    };
    if is_one_workload || all.all(has_same_labels) {
        suspicion.metas = first;
    }
    let stored_in = storms.first().filter(|_| !suspicion.cluster_wide);
    suspicion.rests_on_resource(EVENTS, stored_in.map_or("", |storm| &storm.event.namespace));
}

fn date(finding: &mut Finding, storms: &[Storm], context: &Context) {
    for storm in storms {
        match storm.course {
            Course::Measured(ends) => {
                finding.expires = finding.expires.max(Some(context.now.wall_at(ends)));
            }
            Course::Standing => finding.confidence = Confidence::Inferred,
            Course::Ended(at) => {
                finding.ended = finding.ended.max(Some(at));
                finding.severity = Severity::Info;
            }
        }
    }
}

fn summarise(finding: &mut Finding, cause: &Cause, first: &Storm, storms: &[Storm]) {
    let noun = if matches!(cause, Cause::Widespread { .. }) { "object" } else { "pod" };
    let objects = and_others(&finding.object, storms.len() as u64, noun);
    let spans = storms.iter().map(|storm| storm.over);
    let over = match finding.ended.zip(storms.iter().map(|storm| storm.began).min()) {
        Some((ended, began)) => (ended - began).to_std().unwrap_or_default().max(first.over),
        None => spans.max().unwrap_or_default(),
    };
    let end = finding.ended.map(|at| format!(", and stopped at {}", time(at))).unwrap_or_default();
    finding.summary = format!(
        "The event {} occurred {} within {} on {objects}{end}.",
        first.event.reason,
        count(finding.count, "time"),
        span(over)
    );
}

fn explain(finding: &mut Finding, cause: &Cause, event: &Event, message: Option<&str>) {
    let Event { reason, namespace, regarding, .. } = event;
    let source = source_name(event);
    let has_ended = finding.ended.is_some();
    let keeps = if has_ended { "kept" } else { "keeps" };
    let words = message.map(|message| format!(": \"{message}\"")).unwrap_or_default();
    let reports = format!("{source} {keeps} reporting {reason}{words}.");
    let remedy = if event.warning {
        "Fix what these Events report."
    } else {
        "These Events are Normal. Make their source report changes only, not every pass."
    };
    let of_object =
        format!("--field-selector=involvedObject.name={},reason={reason}", regarding.name);
    let mut command = kubectl(namespace, &["get", "events", &of_object]);
    let advice = match cause {
        Cause::Repeating { .. } => {
            finding.cause = reports;
            finding.short_cause = format!("{reason} repeats");
            remedy.to_owned()
        }
        Cause::Widespread { .. } => {
            finding.cause = format!("{reports} It is one source and one reason on all of them.");
            finding.short_cause = format!("{reason} repeats from {source}");
            let selector = format!("--field-selector=reason={reason}");
            command = match finding.namespaces.len() {
                0 | 1 => kubectl(namespace, &["get", "events", &selector]),
                _ => kubectl("", &["get", "events", &selector, "--all-namespaces"]),
            };
            format!(
                "Look at {source} and at what these objects share, not at each object. {remedy}"
            )
        }
        Cause::Rollouts { .. } => {
            finding.cause = "That is more than one rollout of a workload of this size writes, so it was probably rolled again and again. The input does not show what changed.".to_owned();
            finding.short_cause = "probably rolled repeatedly".to_owned();
            finding.confidence = Confidence::Inferred;
            "A dump that also has the ReplicaSets, ControllerRevisions and ConfigMaps shows the field and its trigger.".to_owned()
        }
    };
    let advice =
        if has_ended { "It is over. Nothing needs doing unless it comes back." } else { &advice };
    finding.fix = fix(advice, command);
}

pub fn source_name(event: &Event) -> &str {
    if event.source.is_empty() { "A source that gives no name" } else { &event.source }
}
