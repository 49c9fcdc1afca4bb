//! Deletions that are long overdue, each followed to the cause at the end of its chain.

mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;
use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::finding::Role;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::{CRDS, NODES, PODS};
use crate::model::marks::Mark;
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::sweep::{Proof, Suspect, Sweep, Symptom, Timing};
use crate::waits::webhooks::{Mention, named_in};
use crate::waits::{
    Blocker, Chains, DeletionWarnings, Deletions, End, Graph, Reason, Root, Wait, Waits,
};
use diagnose::{Stuck, diagnose};
use state::LastBlocked;

pub const CHECK: Descriptor = Descriptor {
    name: "stuck-deletion",
    alert: "PlumblineStuckDeletion",
    title: "A deletion that is long past its deadline",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::DeletionRequested),
    interests: &[Interest::Marked(Mark::Terminating)],
    tiers: &[Tier::Deletion],
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineStuckDeletion.md"),
    listing: Listing {
        finds: "An overdue deletion, and the cause at the end of its chain.",
        severities: "warning; info while a controller works on it and reports no failure",
        summary: "The deletion of {object} is stuck",
        table: DashboardTable::Stuck,
        count_panel: Some(("Stuck deletions", "Causes that hold up one deletion or more.")),
    },
};

/// If it is behind in this many namespaces at once, the garbage collector itself is the one cause.
const COLLECTOR_NAMESPACES: usize = 3;

#[derive(Default)]
pub struct StuckDeletion {
    last_blocked: LastBlocked,
    warnings: DeletionWarnings,
}

impl Check for StuckDeletion {
    fn observe(&mut self, input: &Input, _: &Context, counters: &mut Counters) -> Wake {
        let Input::Event { event, .. } = input else { return Wake::No };
        Wake::Later.only_if(self.warnings.note(event, counters))
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let Context { cluster, config, now, .. } = sweep.context;
        let overdue: HashSet<Uid> = (cluster.marked(Mark::Terminating))
            .filter(|entry| sweep.is_older(entry.object.deletion_due(), config.stuck_after))
            .map(|entry| entry.object.uid)
            .collect();
        self.last_blocked.keep_only(&overdue);
        excuse_draining_nodes(sweep);
        if overdue.is_empty() {
            return;
        }
        let is_overdue = |entry: Entry| overdue.contains(&entry.object.uid);
        sweep.note_at_fault(cluster.marked(Mark::Terminating).filter(|it| is_overdue(*it)));
        let waits = Waits::new(Deletions::new(cluster, Some(&self.warnings)).reading(is_overdue));
        let deletions = &waits.deletions;
        let graph = Graph::walk(&waits, deletions.all(), &mut sweep.investigate());
        for entry in deletions.all().iter().filter(|entry| is_overdue(**entry)) {
            self.last_blocked.note(*entry, graph.waits_of(*entry), now.steady);
        }
        // A working garbage collector breaks a cycle by itself.
        let in_cycles = graph.in_cycles(deletions.all());
        in_cycles.iter().for_each(|entry| self.last_blocked.note_cycle(*entry));
        let cycles = in_cycles.into_iter().map(|entry| (entry, Blocker::Collector { child: None }));
        let stuck: Vec<End> = (graph.ends().chain(cycles))
            .filter(|end| {
                is_overdue(end.0) && self.last_blocked.is_stuck(*end, deletions, &graph, sweep)
            })
            .collect();

        let reported = stuck.iter().map(|(entry, _)| entry.object.uid).collect();
        let chains = Chains { graph: &graph, overdue: &overdue, reported };
        for (identity, ends) in group(stuck, &graph, &sweep.investigate()) {
            let mut investigation = sweep.investigate();
            if let Some(stuck) = diagnose(ends, &waits, &chains, &mut investigation) {
                sweep.report(suspect(&stuck, &identity, &chains, sweep), &stuck, investigation);
            }
        }
    }
}

/// Whoever drains a deleted node reports a failure for as long as a pod is left, even within its grace.
fn excuse_draining_nodes(sweep: &mut Sweep) {
    let cluster = sweep.context.cluster;
    let terminating = |resource| cluster.marked_of(resource, Mark::Terminating);
    for node in terminating(NODES) {
        let is_on_it = |pod: Entry| {
            pod.object.pod().is_some_and(|pod| pod.node.as_deref() == Some(&node.object.name))
        };
        let stuck_after = sweep.context.config.stuck_after;
        let last_due = terminating(PODS)
            .filter(|pod| is_on_it(*pod))
            .map(|pod| pod.object.deletion_due())
            .max();
        if last_due.is_some_and(|due| !sweep.is_older(due, stuck_after)) {
            let owners = cluster.controllers(node.object).chain([node]);
            sweep.excuse(&Vec::from_iter(owners.map(|it| Symptom::AllEvents(it.object.uid))));
        }
    }
}

fn suspect<'a>(
    stuck: &Stuck<'a>,
    identity: &[String],
    chains: &Chains<'a, '_>,
    sweep: &Sweep,
) -> Suspect {
    let Stuck { top, bottom, .. } = *stuck;
    let identity: Vec<&str> = identity.iter().map(String::as_str).collect();
    let mut suspect = sweep.suspect(top, &identity, Timing::Overdue);
    // It cannot have begun before its cause existed.
    let caused = stuck.cause.blockers.iter().filter_map(|it| it.object.created()).min();
    let is_about_api = matches!(stuck.ends[..], [(_, Blocker::UnavailableApi(_)), ..]);
    suspect.began = caused.filter(|_| is_about_api).max(Some(top.object.deletion_due()));
    suspect.metas.push(bottom.object.meta.clone());
    let namespace = bottom.object.namespace();
    let is_in_one = stuck.ends.iter().all(|(entry, _)| entry.object.namespace() == namespace);
    if suspect.namespace.is_empty() && is_in_one {
        suspect.namespace = namespace.to_string();
    }
    let all = chains.stuck_behind(&stuck.ends);
    suspect.count = all.len() as u64;
    suspect.spans(&all);
    suspect.stands_for.extend(all.iter().copied().map(Root::from));
    suspect.ends_at(&stuck.cause);
    suspect.confirm_by(Proof::terminating(top));
    suspect.confirm_by(Proof::terminating(bottom));
    suspect.mention(Role::WaitsFor, stuck.named_links().iter().copied());
    suspect.relate(Role::Blocker, stuck.cause.blockers.iter().copied());
    let in_chain: HashSet<Uid> = stuck.links.iter().chain([&top]).map(|it| it.object.uid).collect();
    suspect.mention(Role::Sibling, all.into_iter().filter(|it| !in_chain.contains(&it.object.uid)));
    suspect
}

/// The ends of each finding, by its identity.
fn group<'a>(
    stuck: Vec<End<'a>>,
    graph: &Graph,
    investigation: &Investigation,
) -> BTreeMap<Vec<String>, Vec<End<'a>>> {
    let by_collector = stuck.iter().filter(|end| matches!(end.1, Blocker::Collector { .. }));
    let namespaces: BTreeSet<_> = by_collector.map(|(entry, _)| entry.object.namespace()).collect();
    let is_collector_down = namespaces.len() >= COLLECTOR_NAMESPACES;
    let mut groups: BTreeMap<Vec<String>, Vec<End>> = BTreeMap::new();
    for end in stuck {
        groups.entry(identity(end, is_collector_down, investigation)).or_default().push(end);
    }
    // An unavailable API counts only the namespaces that its repair would free, if there are any.
    let is_api = |wait: Wait| matches!(wait, Wait::Blocker(Blocker::UnavailableApi(_)));
    let would_be_freed = |end: &End| graph.waits_of(end.0).all(is_api);
    for ends in groups.values_mut() {
        let is_about_api = matches!(ends[..], [(_, Blocker::UnavailableApi(_)), ..]);
        if is_about_api && ends.iter().any(would_be_freed) {
            ends.retain(would_be_freed);
        }
    }
    groups
}

/// It comes from the blocker alone, so that a finding keeps its id when the evidence changes its
/// reason. A blocker that has no rule here gets a finding for each object.
fn identity(
    (entry, blocker): End,
    is_collector_down: bool,
    investigation: &Investigation,
) -> Vec<String> {
    let (namespace, uid) = (entry.object.namespace().as_str(), entry.object.uid_text());
    let resource = entry.api.resource.as_str();
    let crd = || investigation.index.named(CRDS, "", resource);
    let parts = |parts: &[&str]| parts.iter().map(ToString::to_string).collect();
    match blocker {
        Blocker::Finalizer(name) if crd().is_some_and(|crd| crd.object.deletion.is_some()) => {
            parts(&["finalizer", "", resource, name])
        }
        Blocker::Finalizer(name) | Blocker::Attached { finalizer: name, .. } => {
            parts(&["finalizer", namespace, resource, name])
        }
        Blocker::Eviction { .. } => parts(&["eviction", &uid]),
        Blocker::SpecFinalizer(name) => parts(&["finalizer", "spec", name]),
        Blocker::UnseenFinalizer(_) => parts(&["finalizer", &uid]),
        Blocker::ContentFailure(failure) => {
            match named_in(investigation.context.cluster, failure) {
                // The same as that of the CRD's own deletion.
                Some(Mention::ConversionFailed { webhook: Some(webhook), .. }) => {
                    parts(&["unknown", &webhook.entry.object.uid_text()])
                }
                Some(
                    Mention::Failed { name, .. }
                    | Mention::Denied { name, .. }
                    | Mention::PolicyDenied { name }
                    | Mention::ConversionFailed { kind: name, .. },
                ) => parts(&["webhook", &name]),
                None => parts(&["unknown", &uid]),
            }
        }
        Blocker::BrokenReference { .. } => parts(&["broken-reference", &uid]),
        Blocker::UnavailableApi(service) => {
            parts(&["unavailable-api", service.map_or("", |service| &service.object.name)])
        }
        Blocker::NodeUnresponsive { name, .. } => parts(&["node-unresponsive", name]),
        Blocker::Kubelet { node } => parts(&["unknown", node]),
        Blocker::Mounted { first_pod: Entry { object: pod, .. } } => {
            let user = pod.controller().map_or_else(|| pod.uid_text(), |owner| owner.uid_text());
            parts(&["volume-in-use", namespace, &user])
        }
        Blocker::Bound { .. } => parts(&["volume-in-use", &uid]),
        Blocker::Collector { .. } if is_collector_down => parts(&["collector"]),
        Blocker::Collector { .. } => parts(&["collector", namespace, "in"]),
        _ => parts(&["unknown", &uid]),
    }
}
