//! Workloads that roll again and again, and what drives them.
//!
//! Event counts cannot show this: the client drops most of a fast storm's events, and one large
//! healthy rollout counts higher. Changes of the template are counted instead.

mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};

use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::finding::ObjectRef;
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::{NAMESPACES, REPLICATORS, WORKLOADS};
use crate::sweep::{Suspect, Sweep, Timing};
use diagnose::{Owner, ReplicaFight, Rollouts, Sharers, Storm};
use explain::Reason;
use state::{Changes, CustomOwner, Rollout, State, Trigger, burst_of};

pub const CHECK: Descriptor = Descriptor {
    name: "rollout-storm",
    alert: "PlumblineRolloutStorm",
    title: "A workload that is rolled or scaled again and again",
    reasons: Reason::VARIANTS,
    nature: Nature::Storm,
    // `observe` wakes it for each rollout.
    interests: &[],
    tiers: &[Tier::Cause],
    needs_time: Some(
        "past rollouts are read from revisions, which name no writer and show no fight over replicas",
    ),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineRolloutStorm.md"),
    listing: Listing {
        finds: "A workload rolled over and over: the field, its writer and its trigger.",
        severities: "warning; info for releases",
        summary: "{object} is changed over and over",
        table: DashboardTable::Storms,
        count_panel: Some(("Rollout storms", "Workloads that are changed over and over.")),
    },
};

#[derive(Default)]
pub struct RolloutStorm(State);

impl Check for RolloutStorm {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        match input {
            Input::Object(change) => {
                return Wake::Later.only_if(self.0.observe_change(change, context, counters));
            }
            Input::Event { event, .. } => self.0.observe_event(event, context),
            _ => {}
        }
        Wake::No
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let awaiting_templates = self.0.refresh(sweep);
        let (state, context) = (&self.0, sweep.context);
        let sharers = Sharers::new(context.cluster, state);
        for (&uid, changes) in state.workloads.iter() {
            let is_rolling = changes.custom.as_ref().is_none_or(|custom| !custom.is_not_rolling);
            let rollouts = changes.rollout_burst(&context).filter(|_| is_rolling);
            let reversals = burst_of(changes.reversals.iter().map(|scaling| scaling.at), &context);
            let storm = |burst| Storm::new(uid, changes, burst, context.cluster);
            if rollouts.or(reversals).is_none() {
                keep_requests(changes, sweep);
                continue;
            }
            // A workload that is out of view may come back.
            sweep.follow_all_changes();
            if let Some(storm) = rollouts.and_then(storm)
                && let Some(mut suspect) = suspect_if_changed(storm, None, &sharers, sweep)
            {
                suspect.may_start = !awaiting_templates.contains(&uid);
                let mut investigation = sweep.investigate();
                let cause = Rollouts::diagnose(storm, &sharers, &mut suspect, &mut investigation);
                sweep.report(suspect, &cause, investigation);
            }
            if let Some(storm) = reversals.and_then(storm)
                && let Some(mut suspect) =
                    suspect_if_changed(storm, Some("replica-fight"), &sharers, sweep)
            {
                let mut investigation = sweep.investigate();
                let cause = ReplicaFight::diagnose(storm, &mut suspect, &mut investigation);
                sweep.report(suspect, &cause, investigation);
            }
        }
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        self.0.save(saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.0.restore(restorer);
    }

    fn has_input(&self, context: &Context) -> bool {
        WORKLOADS.iter().chain(&REPLICATORS).any(|resource| context.cluster.has_any(resource))
    }
}

/// `None` if its finding stands as it is. `part` tells a workload's findings apart.
fn suspect_if_changed(
    storm: Storm,
    part: Option<&str>,
    sharers: &Sharers,
    sweep: &mut Sweep,
) -> Option<Suspect> {
    let Context { cluster, now, .. } = sweep.context;
    let timing = Timing::Happened { expires: Some(now.wall_at(storm.burst.ends)) };
    let named = |custom: &CustomOwner| ObjectRef::named_by(&custom.reference, &custom.namespace);
    let uid = match storm.owner {
        Owner::Watched(entry) => entry.object.uid_text(),
        Owner::Unwatched(custom) => named(custom).uid,
    };
    let identity = Vec::from_iter([uid.as_str()].into_iter().chain(part));
    let suspect = match storm.owner {
        Owner::Watched(entry) => sweep.suspect(entry, &identity, timing),
        Owner::Unwatched(custom) => {
            let in_use = REPLICATORS.into_iter().filter(|resource| cluster.count(resource) > 0);
            let basis = Vec::from_iter(in_use.map(|resource| (resource, &*custom.namespace)));
            sweep.suspect_named(named(custom), &identity, timing, &basis)
        }
    };
    sweep.has_passed(storm.burst.ends);
    if sweep.is_unchanged(&identity, version(storm, &suspect, sharers, sweep)) {
        return None;
    }
    keep_requests(storm.changes, sweep);
    Some(suspect)
}

/// A hash of all that a storm's finding is made from. It costs far less than the diagnosis.
fn version(storm: Storm, suspect: &Suspect, sharers: &Sharers, sweep: &Sweep) -> u64 {
    let (Storm { changes, burst, .. }, context) = (storm, &sweep.context);
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    let namespace = sweep.index.named(NAMESPACES, "", &suspect.namespace).map(|it| &it.object.meta);
    let expires = context.now.wall_at(burst.ends).timestamp();
    (changes.version, expires, storm.revision(), &suspect.metas, namespace).hash(&mut hasher);
    for rate in &context.config.thresholds.rollout_storm {
        changes.count_within(rate.within, context.now.steady).hash(&mut hasher);
    }
    changes.links().next().map(|_| sharers.version()).hash(&mut hasher);

    let addresses = changes.triggers().map(Trigger::address).chain([changes.address]);
    let mut callers = Vec::new();
    for write in addresses.flat_map(|address| sweep.activity.requests.writes.of(address)) {
        write.at.hash(&mut hasher);
        if !callers.contains(&&write.caller) {
            callers.push(&write.caller);
            let trace = sweep.activity.callers.trace(&write.caller, context);
            (trace.actor, trace.related).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// Has the request log keep the writes that may have made these changes. An unchanged storm has no
/// new ones, and the log drops none before a full sweep, in which every storm counts as changed.
fn keep_requests(changes: &Changes, sweep: &Sweep) {
    let (writes, now) = (&sweep.activity.requests.writes, sweep.context.now);
    let rollouts = changes.rollouts.iter().filter_map(Rollout::seen_at);
    let times = rollouts.chain(changes.reversals.iter().map(|scaling| scaling.at));
    writes.keep(changes.address, times.map(|at| now.wall_at(at)));
    for trigger in changes.triggers() {
        let links = changes.links().filter(|link| link.trigger == *trigger);
        writes.keep(trigger.address(), links.filter_map(|link| Some(now.wall_at(link.at?))));
    }
}
