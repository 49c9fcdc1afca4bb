//! Objects that pile up, because something makes them and nothing removes them.
//!
//! A pile is read from the model, by the creation times of the objects that still exist. So a
//! watch, a start, a relist and a dump all show the same, and no state is kept for any object.
//! A table is read again only when enough objects have come for a new pile.

mod detect;
mod diagnose;
mod explain;
mod leaks;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::context::Context;
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Onset, Tier};
use crate::finding::snapshot::Counters;
use crate::finding::{ObjectRef, Role};
use crate::k8s::resources::{NODES, PODS};
use crate::model::Name;
use crate::model::table::Entry;
use crate::sweep::{Sweep, Timing};
use detect::{FailedPods, Pile};
use diagnose::{Neighbours, Pattern};
use explain::Reason;
use state::{Creators, Headroom, Leaks};

pub const CHECK: Descriptor = Descriptor {
    name: "runaway-growth",
    alert: "PlumblineRunawayGrowth",
    title: "Objects that pile up",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::FirstSuspected),
    interests: &[],
    tiers: &[Tier::Effect],
    needs_time: None,
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRunawayGrowth.md"),
    listing: Listing {
        finds: "Objects or failed pods that pile up, in minutes or over weeks: the kind, the rate and who makes them.",
        severities: "warning; info once the growth has stopped, and for a slow leak of fewer than 10,000",
        summary: "Objects pile up at {object}",
        table: DashboardTable::Growth,
        count_panel: Some(("Runaway growth", "Piles of objects, and of failed pods.")),
    },
};

/// A restore needs a moment to show itself, and a batch to be cleaned up.
const TIMING: Timing = Timing::Settles(minutes(1));

#[derive(Default)]
pub struct RunawayGrowth {
    headroom: Headroom,
    creators: Creators,
    leaks: Leaks,
}

impl Check for RunawayGrowth {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        Wake::Later.only_if(match input {
            Input::Object(change) => {
                (detect::joins_group(change) && self.headroom.use_one(&change.api.resource))
                    | self.leaks.observe(change, context, counters)
            }
            Input::Request(request) => self.creators.add(request, context, counters),
            _ => false,
        })
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        self.creators.expire(&sweep.context);
        self.headroom.expire(&sweep.context);
        let growing_fast = self.detect_piles(sweep);
        self.detect_leaks(&growing_fast, sweep);
        if self.headroom.is_used_up(PODS) {
            self.detect_failed_pods(sweep);
        }
        if let Some(moment) = self.headroom.next_review() {
            sweep.has_passed(moment);
        }
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        self.creators.save(saver);
        self.leaks.save(saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.creators = Creators::restore(restorer);
        self.leaks = Leaks::restore(restorer);
    }
}

impl RunawayGrowth {
    /// Returns the resource and the creator of each pile that still grows.
    fn detect_piles(&mut self, sweep: &mut Sweep) -> Vec<(Name, u32)> {
        let context = sweep.context;
        let mut piles = Vec::new();
        for table in context.cluster.tables().filter(|table| table.api.resource != PODS) {
            if self.headroom.is_used_up(&table.api.resource) {
                let (found, headroom) = detect::piles(table, &context);
                self.headroom.set(&table.api.resource, headroom);
                piles.extend(found);
            }
        }
        let neighbours = Neighbours::of(&piles, context.cluster);
        // The same fault under several owners is one finding.
        let mut findings: BTreeMap<_, Vec<(&Pile, Pattern)>> = BTreeMap::new();
        for pile in &piles {
            match diagnose::pattern(pile, &neighbours, sweep) {
                Some(pattern) => findings.entry(pile.identity()).or_default().push((pile, pattern)),
                None => self.headroom.review_later(&pile.api().resource, context.now.steady),
            }
        }
        let growing = findings
            .values()
            .flatten()
            .filter(|(pile, _)| pile.stops(&context) > context.now.steady);
        let growing = growing
            .map(|(pile, _)| (pile.api().resource.clone(), pile.first.object.creator))
            .collect();
        for (identity, mut piles) in findings {
            piles.sort_by_key(|(pile, _)| pile.owner().map(|owner| &owner.name));
            self.report_piles(&identity.each_ref().map(String::as_str), &piles, sweep);
        }
        growing
    }

    fn detect_leaks(&mut self, growing_fast: &[(Name, u32)], sweep: &mut Sweep) {
        let (context, cluster) = (sweep.context, sweep.context.cluster);
        if let Some(moment) = self.leaks.update(&context) {
            sweep.has_passed(moment);
        }
        for (resource, leak) in self.leaks.growing(context.now.steady) {
            let ends = [leak.oldest, leak.newest].map(|uid| cluster.get(resource, uid));
            let [Some(oldest), Some(newest)] = ends else { continue };
            if growing_fast.contains(&(resource.clone(), leak.creator)) {
                continue;
            }
            let owner = detect::owner_of(oldest.object).filter(|_| leak.has_one_owner);
            let owner = owner.and_then(|owner| cluster.owner(oldest.object.namespace(), owner));
            let identity = ["slow-leak", resource, &leak.creator.to_string()];
            let mut suspect = sweep.suspect(owner.unwrap_or(oldest), &identity, TIMING);
            (suspect.began, suspect.count) = (Some(leak.began), leak.leaked as u64);
            suspect.namespaces.extend(leak.namespaces.iter().map(Name::to_string));
            suspect.cluster_wide = leak.namespaces.len() > 1;
            if suspect.cluster_wide {
                suspect.namespace.clear();
            }
            suspect.rests_on(oldest.api, &suspect.namespace.clone());
            let mut investigation = sweep.investigate();
            let cause = diagnose::leak(leak, [oldest, newest], &self.creators, &mut investigation);
            suspect.related.extend(cause.creators.related());
            sweep.report(suspect, &cause, investigation);
        }
    }

    /// The finding is about the first owner, or else about the oldest object.
    fn report_piles<'a>(
        &mut self,
        identity: &[&str],
        piles: &[(&Pile<'a>, Pattern)],
        sweep: &mut Sweep<'a, '_>,
    ) {
        let (context, cluster) = (sweep.context, sweep.context.cluster);
        let Some(&(pile, _)) = piles.first() else { return };
        self.headroom.set(&pile.api().resource, 0);
        let mut suspect =
            sweep.suspect(pile.owner_in(cluster).unwrap_or(pile.first), identity, TIMING);
        suspect.rests_on(pile.api(), pile.namespace());
        suspect.began = piles.iter().map(|(pile, _)| pile.began).min();
        suspect.count = piles.iter().map(|(pile, _)| pile.all.len() as u64).sum();
        suspect.namespace = pile.namespace().to_string();
        // An owner's type may be one that is not watched.
        let mut owners = piles.iter().filter_map(|(pile, _)| {
            let named = ObjectRef::named_by(pile.owner()?, pile.namespace());
            Some(pile.owner_in(cluster).map_or(named, ObjectRef::from))
        });
        suspect.object = owners.next().unwrap_or(suspect.object);
        suspect.mention(Role::Sibling, owners);

        let stops = piles.iter().map(|(pile, _)| pile.stops(&context)).max().unwrap_or_default();
        let (has_stopped, mut investigation) = (sweep.has_passed(stops), sweep.investigate());
        let Some(cause) = diagnose::piles(piles, has_stopped, &self.creators, &mut investigation)
        else {
            return;
        };
        suspect.related.extend(cause.creators.related());
        suspect.mention(Role::Blocker, cause.webhook_configurations());
        sweep.report(suspect, &cause, investigation);
    }

    fn detect_failed_pods(&mut self, sweep: &mut Sweep) {
        let context = sweep.context;
        let (ordinary, runaway): (Vec<_>, Vec<_>) =
            detect::failed_pods(&context).into_iter().partition(|failed| failed.is_ordinary);
        // Failed pods are cheap to find, but to call some ordinary takes a pass over all pods.
        self.headroom.set(&PODS.into(), usize::from(runaway.is_empty() && !ordinary.is_empty()));
        if !ordinary.is_empty() {
            self.headroom.review_later(&PODS.into(), context.now.steady);
        }
        for failed in &runaway {
            report_failed_pods(failed, sweep);
        }
    }
}

fn report_failed_pods(failed: &FailedPods, sweep: &mut Sweep) {
    let (cluster, growth) = (sweep.context.cluster, &sweep.context.config.thresholds.growth);
    let Some(&oldest) = failed.pods.first() else { return };
    let Entry { api, object: pod } = oldest;
    let Some(controller) = pod.controller() else { return };
    let workload = cluster.workload_of(pod);
    let object = workload.map_or(ObjectRef::named_by(controller, pod.namespace()), ObjectRef::from);
    let identity = ["failed-pods", &object.uid, failed.reason];
    let mut suspect = sweep.suspect(workload.unwrap_or(oldest), &identity, TIMING);
    suspect.rests_on(api, pod.namespace());
    let at_threshold = failed.pods.get((growth.failed_pods as usize).saturating_sub(1));
    suspect.began = at_threshold.and_then(|pod| pod.object.created());
    suspect.count = failed.pods.len() as u64;
    suspect.namespace = pod.namespace().to_string();
    suspect.object = object;

    let mut investigation = sweep.investigate();
    let cause = diagnose::failed_pods(failed, oldest, &mut investigation);
    let node = cause
        .main_node
        .filter(|_| cause.involves_node())
        .and_then(|(node, _)| sweep.index.named(NODES, "", node));
    suspect.mention(Role::Blocker, node);
    sweep.report(suspect, &cause, investigation);
}
