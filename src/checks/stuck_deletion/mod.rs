//! Deletions that are long overdue, each followed to the cause at the end of its chain.
//!
//! `blockers` says what holds one terminating object, and `chains` links those into chains.
//! `diagnosis` investigates the end of a chain, and `text` puts its cause into words.

pub mod blockers;
mod cause;
mod chains;
mod commands;
mod controller;
mod diagnosis;
mod finalizer;
mod grouping;
mod namespace;
mod refusals;
mod signs;
mod suspicion;
#[cfg(test)]
mod tests;
mod text;
mod unseen;
mod vocabulary;
mod volumes;
mod webhook;
mod words;

use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::{Check, CheckEvent, Context, Sweep};
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::NAMESPACES;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use blockers::{Blocker, DeletionBlockers, Hold, deadline};
use chains::{End, Graph};
use diagnosis::Heard;
use grouping::group;
use suspicion::Stuck;
pub use text::Explanation;

pub const CHECK: Descriptor = Descriptor {
    name: "stuck-deletion",
    alert: "PlumblineStuckDeletion",
    title: "A deletion that is long past its deadline",
    reasons: &[
        "finalizer",
        "controller-waiting",
        "webhook",
        "broken-reference",
        "unavailable-api",
        "node-unresponsive",
        "volume-in-use",
        "volume-attached",
        "collector",
        "unknown",
    ],
    nature: Nature::Condition(Onset::DeletionRequested),
    interests: &[Interest::Everything],
    tier: Tier::Cause,
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineStuckDeletion.md"),
    listing: Listing {
        finds: "An overdue deletion, and the cause at the end of its chain.",
        severities: "warning; info while a controller works on it and reports no failure",
        summary: "The deletion of {object} is stuck",
        impact: "Its name stays taken, and whatever waits for it is stuck too.",
        table: DashboardTable::Stuck,
        counted: "Objects waiting",
        count_panel: Some(("Stuck deletions", "Causes that hold up one deletion or more.")),
    },
};

/// The namespace controller needs about six seconds for an empty namespace.
const NAMESPACE_TAKES: Duration = Duration::from_secs(15);
/// It retries a namespace that it could not finish about once a minute.
const NAMESPACE_RETRIES_WITHIN: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct StuckDeletion {
    /// When each overdue object last had a known blocker. Once freed, it gets time to finish.
    last_blocked: HashMap<Uid, Steady>,
    /// The same, where that blocker was another deletion.
    last_waited: HashMap<Uid, Steady>,
    heard: Heard,
}

/// What the check would say of one hold on one object. `None` if another hold says it all.
pub fn explain<'a, 's>(
    sweep: &Sweep<'a, 's>,
    blockers: &DeletionBlockers<'a, 's>,
    held: Entry<'a>,
    hold: Hold<'a>,
) -> Option<Explanation<'a>> {
    let diagnosis = diagnosis::diagnose(sweep, blockers, &Heard::default(), held, hold)?;
    let mut explanation = text::explain(sweep, &diagnosis, &[], 1);
    if sweep.context.now.age_of(deadline(held)) < sweep.context.config.stuck_after {
        explanation.fix.text.insert_str(0, "It is not overdue yet, and may finish by itself. ");
    }
    for sentence in diagnosis.investigation.finish().unread {
        explanation.cause += &format!(" {sentence}");
    }
    Some(explanation)
}

impl Check for StuckDeletion {
    fn on_event(&mut self, event: &CheckEvent, _: &Context, _: &mut Counters) -> bool {
        match event {
            CheckEvent::Request(request) => self.heard.refusals.note(request),
            CheckEvent::Event { event, .. } => self.heard.warnings.note(event),
            _ => false,
        }
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        let overdue: HashSet<Uid> = (context.cluster.all_entries())
            .filter(|entry| entry.object.deletion.is_some())
            .filter(|entry| sweep.is_older(deadline(*entry), context.config.stuck_after))
            .map(|entry| entry.object.uid)
            .collect();
        self.last_blocked.retain(|uid, _| overdue.contains(uid));
        self.last_waited.retain(|uid, _| overdue.contains(uid));
        if overdue.is_empty() {
            return;
        }
        let is_overdue = |entry: Entry| overdue.contains(&entry.object.uid);
        let blockers = DeletionBlockers::new(sweep, is_overdue);
        let mut graph = self.graph(&blockers, &overdue, context.now.steady);
        let mut stuck = graph.ends.clone();
        stuck.retain(|end| is_overdue(end.0) && self.is_due(*end, &blockers, sweep));
        graph.reported = stuck.iter().map(|(held, _)| held.object.uid).collect();
        let all = Stuck {
            check: &CHECK,
            blockers: &blockers,
            heard: &self.heard,
            graph: &graph,
            overdue: &overdue,
        };
        for (identity, ends) in group(context.cluster, &blockers, stuck) {
            let identity: Vec<&str> = identity.iter().map(String::as_str).collect();
            all.report(sweep, &identity, ends);
        }
    }
}

impl StuckDeletion {
    fn graph<'a>(
        &mut self,
        blockers: &DeletionBlockers<'a, '_>,
        overdue: &HashSet<Uid>,
        now: Steady,
    ) -> Graph<'a> {
        let mut graph = Graph::default();
        for &entry in &blockers.terminating {
            let uid = entry.object.uid;
            for blocker in blockers.of(entry) {
                graph.add(entry, blocker);
                if !overdue.contains(&uid) {
                    continue;
                }
                if !matches!(blocker, Blocker::End(hold) if is_residual(hold)) {
                    self.last_blocked.insert(uid, now);
                }
                if matches!(blocker, Blocker::WaitsFor(_)) {
                    self.last_waited.insert(uid, now);
                }
            }
        }
        // What leads to no end waits in a ring, which a working collector breaks by itself.
        let explained = graph.above(graph.ends.iter().map(|end| end.0), |_| true);
        let explained: HashSet<Uid> = explained.iter().map(|entry| entry.object.uid).collect();
        for &entry in &blockers.terminating {
            if !explained.contains(&entry.object.uid) {
                self.last_blocked.remove(&entry.object.uid);
                graph.ends.push((entry, Hold::Collector { child: None }));
            }
        }
        graph
    }

    fn is_due(&self, (entry, hold): End, blockers: &DeletionBlockers, sweep: &mut Sweep) -> bool {
        let stuck_after = sweep.context.config.stuck_after;
        if is_residual(hold) {
            let is_namespace = entry.api.resource == NAMESPACES;
            let at_least = |floor| if is_namespace { stuck_after.max(floor) } else { stuck_after };
            // Finalizers on its content hold a namespace whatever else does.
            let freed = match hold {
                Hold::UnseenFinalizer(_) => &self.last_waited,
                _ => &self.last_blocked,
            };
            return match freed.get(&entry.object.uid) {
                Some(at) => sweep.has_passed(at.plus(at_least(NAMESPACE_RETRIES_WITHIN))),
                // It also waits out half the grace of pods that have long stopped.
                None if matches!(hold, Hold::Unknown) => {
                    sweep.is_older(deadline(entry), at_least(NAMESPACE_RETRIES_WITHIN))
                }
                None => sweep.is_older(deadline(entry), at_least(NAMESPACE_TAKES)),
            };
        }
        // A finalizer's controller commonly waits for the children that it has deleted.
        let latest = blockers.terminating_children(entry).map(deadline).max();
        !matches!(hold, Hold::Finalizer(_))
            || latest.is_none_or(|latest| sweep.is_older(latest, stuck_after))
    }
}

/// What remains when nothing else is seen, as it also does while a chain unwinds.
fn is_residual(hold: Hold) -> bool {
    matches!(hold, Hold::Unknown | Hold::UnseenFinalizer(_) | Hold::Collector { .. })
}
