//! Objects whose owner is gone, or has let go of them.

#[cfg(test)]
mod advice_tests;
mod collector;
mod diagnosis;
mod orphans;
mod refusal;
mod released;
#[cfg(test)]
mod tests;
mod text;

use super::references::{cite_owner, cite_reference, cite_writer};
use super::{Check, CheckEvent, Context, Suspicion, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::finding::{ObjectRef, Role};
use diagnosis::{Diagnosis, Obstacle};
use orphans::{Orphans, find_orphans};

pub const CHECK: Descriptor = Descriptor {
    name: "orphaned-child",
    alert: "PlumblineOrphanedChild",
    title: "An object that has outlived its owner or lost its controller",
    reasons: &["owner-gone", "owner-replaced", "released", "collector-stalled"],
    nature: Nature::Condition(Onset::FirstSuspected),
    interests: &[Interest::Everything],
    tier: Tier::Cause,
    needs_time: None,
    reads_api_use: false,
    lost_owner: Some(
        |reason| if reason == "released" { "former controller" } else { "owner, gone" },
    ),
    runbook: include_str!("../../../docs/runbooks/PlumblineOrphanedChild.md"),
    listing: Listing {
        finds: "A child whose owner is gone, was replaced or let go of it.",
        severities: "warning; critical if the collector is stalled",
        summary: "{object} has lost its owner",
        impact: "Nothing manages it or will clean it up, and an orphaned pod can stop a drain.",
        table: DashboardTable::Ownership,
        counted: "Children",
        count_panel: Some(("Lost owners", "Owners that are gone while their children stay.")),
    },
};

const SETTLE: std::time::Duration = minutes(5);

#[derive(Default)]
pub struct OrphanedChild {
    collector: collector::Collector,
    released: released::Released,
}

impl Check for OrphanedChild {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        if let CheckEvent::Object(change) = check_event {
            self.collector.on_event(change, context);
            self.released.on_event(change, counters);
        }
        false
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        self.released.save(saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.released.restore(restorer);
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let groups = find_orphans(&sweep.context, sweep.index);
        let stall = self.collector.review(&groups, sweep);
        let backlog = self.collector.has_backlog(sweep);
        for orphans in groups.values().filter(|it| !stall.contains(&it.reference.uid)) {
            let is_overdue = self.collector.is_overdue(orphans.reference.uid, sweep);
            let mut suspicion = suspect(orphans, is_overdue, sweep);
            suspicion.may_start = orphans.flaw.is_some() || !backlog;
            sweep.report_written(suspicion);
        }
        self.released.sweep(sweep);
    }
}

/// Webhooks are looked into only once the children are overdue: most orphans go within seconds.
fn suspect<'a>(orphans: &Orphans<'a>, is_overdue: bool, sweep: &Sweep<'a, '_>) -> Suspicion {
    let context = &sweep.context;
    let mut investigation = sweep.investigate();
    let diagnosis = Diagnosis::new(orphans, is_overdue, sweep, &mut investigation);
    let identity = orphans.reference.uid_text();
    let mut suspicion =
        Suspicion::about(&CHECK, diagnosis.reason(), &[&identity], orphans.first, context.cluster);
    let related = &mut suspicion.finding.related;
    related.push(orphans.owner().in_role(Role::Owner));
    if let Some(replacement) = diagnosis.replacement {
        related.push(ObjectRef::from(replacement).in_role(Role::Replacement));
    }
    if let Obstacle::Refused(refusal) = &diagnosis.obstacle {
        related.extend(refusal.blocker());
    }
    suspicion.covers(&orphans.entries());
    suspicion.settle = context.settle(SETTLE);
    orphans.ground(&mut suspicion);

    let first = (orphans.first, orphans.reference);
    cite_reference(first, &mut investigation);
    if orphans.flaw.is_some() {
        cite_writer(first, &mut investigation);
    }
    if let Some(replacement) = diagnosis.replacement {
        cite_owner(replacement, &mut investigation);
    }
    suspicion.conclude(investigation);
    suspicion.finding.evidence.push(orphans.absence(context));
    text::describe(&mut suspicion.finding, orphans, &diagnosis, context);
    suspicion
}
