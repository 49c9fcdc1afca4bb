//! A storm's finding, from its cause.

use std::sync::Arc;

use super::CHECK;
use super::diagnosis::{Cause, Course, Sender, Storm};
use crate::checks::advice::{fix, kubectl, related};
use crate::checks::{Context, Suspicion, Sweep};
use crate::finding::{Actor, Confidence, Finding, Role, Severity};
use crate::format::{and_others, count, span, time};
use crate::k8s::resources::EVENTS;
use crate::model::event::Event;
use crate::model::object::SharedMeta;
use crate::model::size::is_too_long;

/// The other objects of a group have the same reason, and mostly the same message.
const MAX_CITED: usize = 3;

pub fn suspicion(cause: &Cause, storms: &[Storm], sweep: &Sweep) -> Option<Suspicion> {
    let first = storms.first()?;
    let Event { source, reason, .. } = first.event;
    let kind = if matches!(cause, Cause::Rollouts { .. }) { "rollouts" } else { "repeating" };
    let mut suspicion = Suspicion::new(&CHECK, kind, &["source", source, reason], first.object());
    match cause {
        Cause::Repeating { subject, reason } | Cause::Rollouts { subject, reason } => {
            suspicion.narrow(&[&subject.kind, &subject.namespace, &subject.name, reason]);
            if *subject != suspicion.finding.object {
                suspicion.finding.related.push(subject.clone().in_role(Role::Workload));
            }
        }
        Cause::Widespread(Sender { namespace: Some(namespace), .. }) => {
            suspicion.narrow(&["source", source, reason, "in", namespace]);
        }
        Cause::Widespread(_) => {}
    }
    suspicion.began = storms.iter().map(|storm| storm.began).min();
    place(&mut suspicion, storms, &sweep.context);

    let mut investigation = sweep.investigate();
    storms.iter().take(MAX_CITED).for_each(|storm| investigation.cite_event(storm.event));
    let message = investigation.quote(&first.event.message);
    suspicion.conclude(investigation);

    let finding = &mut suspicion.finding;
    finding.count = storms.iter().map(|storm| storm.times).sum();
    finding.related.extend(related(Role::Sibling, storms.iter().skip(1).map(Storm::object)));
    finding.actors.extend((!source.is_empty()).then(|| Actor::manager(source)));
    date(finding, storms, &sweep.context);
    summarise(finding, cause, first, storms);
    explain(finding, cause, first.event, message);
    Some(suspicion)
}

/// Says whose finding it is. One object's labels must not speak for objects that have others.
fn place(suspicion: &mut Suspicion, storms: &[Storm], context: &Context) {
    let finding = &mut suspicion.finding;
    let homes = storms.iter().map(|storm| storm.event.regarding.namespace.to_string());
    finding.namespaces.extend(homes);
    suspicion.cluster_wide = finding.namespaces.len() > 1;
    let is_one_workload = finding.related.iter().any(|related| related.role == Role::Workload);
    let mut all = storms.iter().map(|storm| {
        storm.entry.map(|entry| context.cluster.metas_above(entry.object)).unwrap_or_default()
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
    let noun = if matches!(cause, Cause::Widespread(_)) { "object" } else { "pod" };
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
    // An Event stands for itself if the object that it names is beyond its reach.
    let name = Some(regarding.name.as_str()).filter(|_| regarding.kind != "Event");
    let mut command = list_events(namespace, name, reason);
    let advice = match cause {
        Cause::Repeating { .. } => {
            finding.cause = reports;
            finding.short_cause = format!("{reason} repeats");
            remedy.to_owned()
        }
        Cause::Widespread(_) => {
            finding.cause = format!("{reports} It is one source and one reason on all of them.");
            finding.short_cause = format!("{reason} repeats from {source}");
            let is_local = finding.namespaces.len() <= 1;
            command = list_events(if is_local { namespace } else { "" }, None, reason);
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

/// An empty namespace stands for all. A name that has been cut would select nothing.
pub fn list_events(namespace: &str, name: Option<&str>, reason: &str) -> String {
    let fields = [("involvedObject.name", name), ("reason", Some(reason))].into_iter();
    let fields = fields.filter_map(|(field, value)| {
        Some(format!("{field}={}", value.filter(|value| !is_too_long(value))?))
    });
    let selector = format!("--field-selector={}", Vec::from_iter(fields).join(","));
    let everywhere: &[&str] = if namespace.is_empty() { &["--all-namespaces"] } else { &[] };
    kubectl(namespace, &[&["get", "events", &selector], everywhere].concat())
}

pub fn source_name(event: &Event) -> &str {
    if event.source.is_empty() { "A source that gives no name" } else { &event.source }
}
