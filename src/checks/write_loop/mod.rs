//! Controllers that never come to rest.
//!
//! ```text
//! watch ─┬─ updates ───┐
//!        ├─ creations ─┤
//!        └─ lost pods ─┼─ Stream ─ detect ─ Loop ─ diagnose ─ explain
//! audit ─── requests ──┘
//! ```
//!
//! Where an object is watched, the watch gives its stream of writes, and an audit log only names
//! the accounts and shows the wasted requests. Elsewhere the audit log gives the stream.

mod detect;
mod diagnose;
mod explain;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use chrono::SubsecRound;
use hashbrown::HashMap;
use strum::VariantNames;

use super::{Check, Wake};
use crate::activity::Input;
use crate::checkpoint::{Restorer, Saver};
use crate::context::{Context, Mode};
use crate::finding::Role;
use crate::finding::descriptor::{DashboardTable, Descriptor, Listing, Nature, Tier};
use crate::finding::snapshot::Counters;
use crate::model::table::Entry;
use crate::sweep::{Sweep, Symptom, Timing};
use detect::{Address, Kind, Loop, Reason, Source};
use diagnose::{Samples, diagnose, object_ref};
use state::State;

pub const CHECK: Descriptor = Descriptor {
    name: "write-loop",
    alert: "PlumblineWriteLoop",
    title: "A controller that never comes to rest",
    reasons: Reason::VARIANTS,
    nature: Nature::Storm,
    interests: &[],
    tiers: &[Tier::Loop],
    needs_time: Some("one look shows no loop; an audit log shows who writes, but not which fields"),
    reads_api_use: false,
    lost_owner: None,
    runbook: include_str!("../../../docs/runbooks/PlumblineWriteLoop.md"),
    listing: Listing {
        finds: "An object that is rewritten, fought over or recreated without end: the writer and the field.",
        severities: "warning; info if it cannot be told from real progress or from deploys",
        summary: "{object} never comes to rest",
        table: DashboardTable::Loops,
        count_panel: Some(("Write loops", "Controllers that never come to rest.")),
    },
};

#[derive(Default)]
pub struct WriteLoop {
    state: State,
    samples: Samples,
}

impl Check for WriteLoop {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        Wake::Later.only_if(self.state.observe(input, context, counters))
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let mut groups: BTreeMap<(u8, Vec<String>), Vec<Loop>> = BTreeMap::new();
        for found in self.state.loops(sweep) {
            if found.burst.is_reported(&sweep.context) && !is_explained(&found, sweep) {
                groups.entry((rank(found.kind), found.identity())).or_default().push(found);
            }
        }
        let mut reported: HashMap<u64, u8> = HashMap::new();
        for ((rank, identity), mut group) in groups {
            group.retain(|found| reported.get(&found.address.key()).is_none_or(|by| *by == rank));
            group.sort_by(|a, b| a.address.cmp(&b.address));
            let identity = Vec::from_iter(identity.iter().map(String::as_str));
            let covered = self.report(&identity, &group, sweep);
            reported.extend(covered.into_iter().map(|found| (found.address.key(), rank)));
        }
        self.samples.forget_unused();
        for (key, fields) in self.samples.verdicts.drain(..) {
            self.state.updates.note_contested(key, fields);
        }
        // A loop's own Events reach their limit long before it does.
        let context = sweep.context;
        for (resource, uid) in self.state.updates.busy(&context) {
            let owners = context
                .cluster
                .get(resource, uid)
                .into_iter()
                .flat_map(|it| &it.object.meta.owners);
            sweep.excuse(&Vec::from_iter(
                owners.map(|owner| owner.uid).chain([uid]).map(Symptom::AllEvents),
            ));
        }
    }

    fn save(&mut self, saver: &mut Saver, context: &Context) {
        self.state.save(saver, context);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.state.restore(restorer);
    }

    /// A dump's objects show no writes.
    fn has_input(&self, context: &Context) -> bool {
        context.scope.mode == Mode::Live || context.sources.audit
    }
}

impl WriteLoop {
    /// Reports loops with one identity as one finding, and returns those that it covers.
    fn report<'g>(
        &mut self,
        identity: &[&str],
        group: &'g [Loop],
        sweep: &mut Sweep,
    ) -> Vec<&'g Loop> {
        let (context, mut investigation) = (sweep.context, sweep.investigate());
        let Some(verdict) = diagnose(group, &mut self.samples, &mut investigation) else {
            return Vec::new();
        };
        let (lead, covered, now) = (verdict.lead, &verdict.covered, context.now);
        let bursts = || covered.iter().map(|found| found.burst);
        let ends = bursts().map(|burst| burst.ends).max().unwrap_or(lead.burst.ends);
        let expires = (context.scope.mode == Mode::Live).then(|| now.wall_at(ends));
        let object = object_ref(lead, &context);
        let mut suspect = sweep.suspect_named(object, identity, Timing::Happened { expires }, &[]);
        suspect.count = bursts().map(|burst| burst.count).sum();
        suspect.began = bursts().map(|burst| now.wall_at(burst.first)).min();
        if ends <= now.steady {
            suspect.ended = bursts().map(|burst| now.wall_at(burst.last).trunc_subsecs(0)).max();
        }
        suspect.may_start = verdict.wait_until.is_none_or(|moment| sweep.has_passed(moment));

        let Address { resource, namespace, .. } = &lead.address;
        suspect.namespaces.extend(covered.iter().map(|found| found.address.namespace.to_string()));
        suspect.cluster_wide = suspect.namespaces.len() > 1;
        if lead.uid().is_some() {
            let namespace = if suspect.cluster_wide { "" } else { namespace.as_str() };
            suspect.rests_on_resource(resource, namespace);
        }
        suspect.metas = match (&lead.source, entry_of(lead, sweep)) {
            (Source::Watch { meta: Some(meta), .. }, _) => vec![meta.clone()],
            (_, Some(entry)) => context.cluster.metas_above(entry.object),
            (_, None) => Vec::new(),
        };
        let others = covered.iter().filter(|other| other.address != lead.address);
        suspect.mention(Role::Sibling, others.map(|other| object_ref(other, &context)));
        for caller in verdict.parts.writers.related().chain(verdict.parts.removers.related()) {
            if !suspect.related.contains(&caller) {
                suspect.related.push(caller);
            }
        }
        sweep.report(suspect, &verdict, investigation);
        verdict.covered
    }
}

/// Of an object's loops, only those of the lowest rank are reported: a fight is a hot loop too, and
/// either causes conflicts.
fn rank(kind: Kind) -> u8 {
    match kind {
        Kind::RecreateLoop { .. } => 0,
        Kind::Fight { .. } => 1,
        Kind::HotLoop { .. } => 2,
        Kind::WastedWrites { .. } => 3,
        Kind::PodChurn { .. } => 4,
    }
}

/// The writes to a workload in a rollout storm, and to what it owns, are that finding's evidence.
fn is_explained(found: &Loop, sweep: &Sweep) -> bool {
    if matches!(found.kind, Kind::WastedWrites { .. }) {
        return false;
    }
    let Some(entry) = entry_of(found, sweep) else { return false };
    let mut chain = std::iter::once(entry).chain(sweep.context.cluster.controllers(entry.object));
    chain.any(|entry| sweep.is_explained(&Symptom::Churn(entry.object.uid)))
}

fn entry_of<'a>(found: &Loop, sweep: &Sweep<'a, '_>) -> Option<Entry<'a>> {
    let Address { resource, namespace, name } = &found.address;
    match found.uid() {
        Some(uid) => sweep.context.cluster.get(resource, uid),
        None => sweep.index.named(resource, namespace, name),
    }
}
