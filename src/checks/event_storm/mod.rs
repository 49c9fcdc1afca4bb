//! Events that repeat fast on one object, or pour from one source.

mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::sync::Arc;

use hashbrown::HashSet;
use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::finding::{ObjectRef, Role};
use crate::k8s::resources::EVENTS;
use crate::model::Name;
use crate::model::event::{Event, Regarding};
use crate::model::marks::{Mark, Marks};
use crate::model::object::SharedMeta;
use crate::model::status::Health;
use crate::sweep::{Sweep, Symptom, Timing};
use crate::waits::{Deletions, Waits};
use diagnose::{Flood, Group, Storm, Storms};
use explain::{Fault, NO_SOURCE, Reason};
use state::{Class, State};

pub const CHECK: Descriptor = Descriptor {
    name: "event-storm",
    alert: "PlumblineEventStorm",
    title: "Events that repeat fast or flood the API server",
    reasons: Reason::VARIANTS,
    nature: Nature::Storm,
    interests: &[],
    tiers: &[Tier::Symptom],
    needs_time: Some(
        "a rise cannot be measured in one look, so high counts are judged by their time span, and floods not at all",
    ),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineEventStorm.md"),
    listing: Listing {
        finds: "Events that repeat fast or flood.",
        severities: "warning; info where the Events only repeat why an object is not ready, and for a storm that has ended, with `--since`",
        summary: "{object} is in an event storm",
        table: DashboardTable::Storms,
        count_panel: Some(("Event storms", "Events that repeat or flood.")),
    },
};

/// The other objects of a group have the same reason, and mostly the same message.
const MAX_CITED: usize = 3;

#[derive(Default)]
pub struct EventStorm(State);

impl Check for EventStorm {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        Wake::Later.only_if(self.0.observe(input, context, counters))
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let (state, context) = (&mut self.0, sweep.context);
        state.expire(&context);
        let flooding = report_floods(&diagnose::floods(&state.floods, &context), sweep);

        let mut storms = Vec::new();
        for repeats in state.repeats.values() {
            // Whether a total is a storm depends on the workloads and pods.
            if repeats.total.is_some() {
                sweep.follow_all_changes();
            }
            storms.extend(Storm::of(repeats, &context, sweep.index));
        }
        storms.retain(|storm| {
            let Event { source, regarding, .. } = storm.event;
            !flooding.contains(&(source, &regarding.namespace)) && !is_explained(storm, sweep)
        });
        drop_probe_twins(&mut storms);
        // A finding's count changes as each of its storms ends.
        for ends in storms.iter().filter_map(Storm::ends) {
            sweep.has_passed(ends);
        }
        let waits = OnceCell::new();
        for storms in diagnose::group(storms, &mut state.widespread, &context) {
            report_storms(&storms, &waits, sweep);
        }
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        self.0.save(saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.0 = State::restore(restorer);
    }

    fn has_input(&self, context: &Context) -> bool {
        context.cluster.has_any(EVENTS)
    }
}

/// Another check's finding has these Events as its effect or its evidence.
fn is_explained(storm: &Storm, sweep: &Sweep) -> bool {
    let uid = storm.entry.map(|entry| entry.object.uid).or(storm.event.regarding.uid);
    let workload = storm.entry.and_then(|entry| sweep.context.cluster.workload_of(entry.object));
    let events = uid.map(|uid| Symptom::Events(uid, storm.event.reason.clone()));
    let churn = storm.entry.into_iter().chain(workload).map(|it| Symptom::Churn(it.object.uid));
    events
        .into_iter()
        .chain(uid.map(Symptom::AllEvents))
        .chain(churn)
        .any(|symptom| sweep.is_explained(&symptom))
}

/// OpenShift's kubelet writes a second Event for each probe that fails.
fn drop_probe_twins(storms: &mut Vec<Storm>) {
    let unhealthy: HashSet<(&Regarding, bool)> = storms
        .iter()
        .filter(|storm| storm.event.reason == "Unhealthy")
        .map(|storm| (&storm.event.regarding, storm.has_ended()))
        .collect();
    storms.retain(|storm| {
        !storm.event.reason.ends_with("ProbeError")
            || !unhealthy.contains(&(&storm.event.regarding, storm.has_ended()))
    });
}

/// Returns each source and namespace whose storms a flood's finding accounts for.
fn report_floods<'a>(floods: &[Flood<'a>], sweep: &mut Sweep) -> HashSet<(&'a Name, &'a Name)> {
    let now = sweep.context.now;
    let (mut reported, mut flooding) = (HashSet::new(), HashSet::new());
    for flood in floods {
        let Flood { key, sample, burst, .. } = *flood;
        let object = match key.source.as_str() {
            _ if !flood.is_cluster_wide() => flood.example(),
            "" => ObjectRef::new("", "", "", NO_SOURCE),
            source => ObjectRef::new("", "", "", source),
        };
        let timing = Timing::Happened { expires: Some(now.wall_at(burst.ends)) };
        let basis = [(EVENTS, flood.stored_in())];
        let mut suspect = sweep.suspect_named(object, &["flood", &key.source], timing, &basis);
        if flood.namespaces.is_none() {
            suspect.narrow(&["flood", &key.source, &key.namespace]);
        }
        suspect.cluster_wide = flood.is_cluster_wide();
        suspect.began = Some(now.wall_at(burst.first));
        suspect.count = burst.count;
        // A source that floods with two classes of Events has one finding.
        if !reported.insert(suspect.key) {
            continue;
        }
        let mut investigation = sweep.investigate();
        investigation.cite_event(&sample.typical);
        let stands = sweep.report(suspect, flood, investigation);
        if stands && key.class == Class::Ordinary && flood.namespaces.is_none() {
            flooding.insert((&key.source, &key.namespace));
        }
    }
    flooding
}

fn report_storms<'a>(storms: &Storms, waits: &OnceCell<Waits<'a, '_>>, sweep: &mut Sweep<'a, '_>) {
    let (Storms { group, all }, first, context) = (storms, storms.first(), sweep.context);
    let Event { source, reason, namespace, .. } = first.event;
    let homes = || all.iter().map(|storm| &storm.event.regarding.namespace);
    let is_cluster_wide = homes().any(|home| *home != first.event.regarding.namespace);
    let expires = all.iter().filter_map(Storm::ends).max().map(|at| context.now.wall_at(at));
    let mut suspect = sweep.suspect_named(
        first.object(),
        &["source", source, reason],
        Timing::Happened { expires },
        &[(EVENTS, if is_cluster_wide { "" } else { namespace.as_str() })],
    );
    match group {
        Group::Subject(subject, _) => {
            suspect.narrow(&[&subject.kind, &subject.namespace, &subject.name, reason]);
            if *subject != suspect.object {
                suspect.mention(Role::Workload, [subject.clone()]);
            }
        }
        Group::Widespread(sender) => {
            if let Some(namespace) = &sender.namespace {
                suspect.narrow(&["source", source, reason, "in", namespace]);
            }
        }
    }
    // One object's labels must not speak for objects that have others.
    let metas = |storm: &Storm| {
        storm.entry.map(|entry| context.cluster.metas_above(entry.object)).unwrap_or_default()
    };
    let is_one_workload = !suspect.related.is_empty();
    let own = metas(first);
    if is_one_workload || all[1..].iter().all(|other| have_same_labels(&metas(other), &own)) {
        suspect.metas = own;
    }
    suspect.mention(Role::Sibling, all[1..].iter().map(Storm::object));
    suspect.namespaces.extend(homes().map(Name::to_string));
    suspect.cluster_wide = is_cluster_wide;
    suspect.count = all.iter().map(|storm| storm.times).sum();
    suspect.includes(all.iter().filter_map(|storm| storm.entry));
    suspect.began = all.iter().map(|storm| storm.began).min();
    suspect.ended = all.iter().filter_map(Storm::stopped).max();

    let mut investigation = sweep.investigate();
    all.iter().take(MAX_CITED).for_each(|storm| investigation.cite_event(storm.event));
    let cluster = context.cluster;
    let failing = first.entry.filter(|_| first.event.warning && !first.has_ended());
    let failing = failing.and_then(|entry| cluster.get(&entry.api.resource, entry.object.uid));
    let chain = failing
        .filter(|entry| {
            // Its Events show that a controller is at work on it, though it has no status.
            let has_no_status = entry.object.status().is_some_and(|it| it.health == Health::Absent);
            Marks::of(entry.object).has(Mark::NotReady)
                && !has_no_status
                && !matches!(group, Group::Widespread(_))
        })
        .and_then(|entry| {
            waits
                .get_or_init(|| Waits::new(Deletions::new(cluster, None)))
                .follow(entry, &mut investigation)
        });
    match chain {
        Some(chain) => sweep.report(suspect, &Fault { storms, chain }, investigation),
        None => sweep.report(suspect, storms, investigation),
    };
}

fn have_same_labels(one: &[Arc<SharedMeta>], other: &[Arc<SharedMeta>]) -> bool {
    let [one, other] = [one, other].map(|all| all.iter().flat_map(|meta| &meta.extras().labels));
    one.eq(other)
}
