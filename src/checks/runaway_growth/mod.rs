//! Objects that pile up, because something makes them and nothing removes them.
//!
//! A pile is read from the model, by the creation times of the objects that still exist. So a
//! watch, a start, a relist and a dump all show the same, and no state is kept for any object.
//!
//! ```text
//! crowds ─┬─ piles ─ diagnosis ─ text ─ creators (audit log)
//!         └─ failed_pods
//! ```

mod creators;
mod crowds;
mod diagnosis;
mod failed_pods;
mod piles;
mod saved;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;

use super::{Check, CheckEvent, Context, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::model::request::Action;
use creators::Creators;
use diagnosis::{Cause, Neighbours, diagnose};
use piles::Pile;

pub const CHECK: Descriptor = Descriptor {
    name: "runaway-growth",
    alert: "PlumblineRunawayGrowth",
    title: "Objects that pile up",
    reasons: &["children", "unowned", "failed-pods"],
    nature: Nature::Condition(Onset::FirstSuspected),
    interests: &[Interest::Everything],
    tier: Tier::Effect,
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRunawayGrowth.md"),
    listing: Listing {
        finds: "Objects or failed pods that pile up: the kind, the rate and who makes them.",
        severities: "warning; info once the growth has stopped",
        summary: "Objects pile up at {object}",
        impact: "They fill etcd, and slow down everything that lists them.",
        table: DashboardTable::Growth,
        counted: "Objects",
        count_panel: Some(("Runaway growth", "Piles of objects, and of failed pods.")),
    },
};

#[derive(Default)]
pub struct RunawayGrowth {
    creators: Creators,
}

impl Check for RunawayGrowth {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let CheckEvent::Request(request) = check_event else { return false };
        let Action::Write(write) = &request.action else { return false };
        self.creators.add(request, write, context, counters)
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        saved::save(&mut self.creators, saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(&mut self.creators, restorer);
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        self.creators.forget_old(&context);
        let piles = piles::find(&context);
        let neighbours = Neighbours::of(&piles, context.cluster);
        // The same fault under several owners is one finding.
        let mut groups: BTreeMap<Vec<String>, Vec<(&Pile, Cause)>> = BTreeMap::new();
        for pile in &piles {
            if let Some(cause) = diagnose(pile, &neighbours, sweep) {
                groups.entry(pile.identity()).or_default().push((pile, cause));
            }
        }
        let mut suspicions = Vec::new();
        for (identity, mut group) in groups {
            group.sort_by_key(|(pile, _)| pile.owner().map(|owner| &owner.name));
            suspicions.extend(text::describe(&CHECK, &identity, &group, &mut self.creators, sweep));
        }
        suspicions.extend(failed_pods::find(&CHECK, sweep));
        for mut suspicion in suspicions {
            // A restore needs a moment to show itself, and a batch to be cleaned up.
            suspicion.settle = context.settle(minutes(1));
            sweep.report_written(suspicion);
        }
    }
}
