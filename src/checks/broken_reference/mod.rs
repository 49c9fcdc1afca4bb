//! Owner references that the garbage collector cannot follow, or follows to the wrong place.

mod diagnose;
mod explain;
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
use crate::evidence::references::can_own;
use crate::evidence::repairs::Child;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::finding::{Confidence, Role};
use crate::model::catalog::Access;
use crate::model::ownership::{Flaw, Owner, Verdict};
use crate::model::uid::Uid;
use crate::sweep::{Cause, Proof, Sweep, Timing};
use diagnose::{Broken, Collected, Fault, OwnerState};
use explain::Reason;
use state::{Incident, State};

pub const CHECK: Descriptor = Descriptor {
    name: "broken-owner-reference",
    alert: "PlumblineBrokenOwnerReference",
    title: "An owner reference that the garbage collector cannot follow",
    reasons: Reason::VARIANTS,
    nature: Nature::Condition(Onset::FirstSuspected),
    interests: &[Interest::Ownership],
    tiers: &[Tier::Cause],
    needs_time: Some(
        "a child that the collector deletes by mistake is gone at once, and seldom leaves a trace",
    ),
    reads_api_use: false,
    lost_owner: Some(|_| "owner, missed by the reference"),
    runbook: include_str!("../../../docs/runbooks/PlumblineBrokenOwnerReference.md"),
    listing: Listing {
        finds: "A child that will leak, can never be collected, or was deleted while its owner lives.",
        severities: "warning; critical if deleted",
        summary: "{object} has a broken owner reference",
        table: DashboardTable::Ownership,
        count_panel: Some((
            "Broken references",
            "References that the garbage collector cannot follow.",
        )),
    },
};

#[derive(Default)]
pub struct BrokenReference(State);

impl Check for BrokenReference {
    fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> Wake {
        Wake::Soon.only_if(self.0.observe(input, context, counters))
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        for ((_, fault), mut group) in faulty_references(sweep) {
            // A namespaced child shows where the owner should be, so one of those comes first.
            group.sort_by_key(|((child, _), _)| child.object.namespace().is_empty());
            let Some(&(first, owner)) = group.first() else { continue };
            let children = group.into_iter().map(|(child, _)| child).collect();
            report_references(fault, owner, first, children, sweep);
        }
        self.0.judge_deletions(sweep);
        self.0.incidents.retain(|_, incident| {
            let has_expired = incident.has_expired(sweep);
            // Each list brings the collector's old Events again, so an expired one is not reported.
            if !has_expired || incident.confidence == Confidence::Observed {
                report_incident(incident, has_expired, sweep);
            }
            !has_expired
        });
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        self.0.save(saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        self.0.restore(restorer);
    }
}

type Groups<'a> = BTreeMap<(Uid, Fault), Vec<(Child<'a>, Owner<'a>)>>;

/// By owner and fault. A child whose owners are all gone is left to `orphaned-child`.
fn faulty_references<'a>(sweep: &Sweep<'a, '_>) -> Groups<'a> {
    let mut groups = Groups::new();
    for &child in sweep.index.unsound() {
        let (owners, namespace) = (&child.object.meta.owners, child.object.namespace());
        let verdict = |reference| sweep.context.cluster.verdict(namespace, reference);
        if owners.iter().all(|it| verdict(it).is_lost()) {
            continue;
        }
        for reference in owners {
            let (fault, owner) = match verdict(reference) {
                Verdict::Misdirected(owner) if can_own(owner, namespace) => {
                    (Fault::WrongIdentity, Owner::Alive(owner))
                }
                Verdict::Misdirected(owner) => (Fault::OtherNamespace, Owner::Alive(owner)),
                Verdict::Frozen(Flaw::UnresolvableType, owner) => (Fault::UnresolvableType, owner),
                Verdict::Frozen(Flaw::NamespacedOwner, owner) => (Fault::NamespacedOwner, owner),
                _ => continue,
            };
            groups.entry((reference.uid, fault)).or_default().push(((child, reference), owner));
        }
    }
    groups
}

fn report_references<'a>(
    fault: Fault,
    owner: Owner<'a>,
    first: Child<'a>,
    children: Vec<Child<'a>>,
    sweep: &mut Sweep<'a, '_>,
) {
    let mut investigation = sweep.investigate();
    let cause = Broken::diagnose(fault, owner, first, children, &mut investigation);
    let (child, reference) = first;
    let scope = if fault == Fault::NamespacedOwner { "cluster-scoped" } else { "" };
    let identity: [&str; 3] = [cause.reason().into(), &reference.uid_text(), scope];
    let mut suspect = sweep.suspect(child, &identity, Timing::Settles(minutes(1)));
    suspect.mention(Role::Owner, [cause.named_owner()]);
    suspect.covers(&cause.entries());
    suspect.confirm_by(Proof::FreshDiscovery);
    let namespace = child.object.namespace();
    match cause.owner {
        OwnerState::Alive(owner) => {
            suspect.rests_on(owner.api, owner.object.namespace());
            let is_frozen = matches!(fault, Fault::UnresolvableType | Fault::NamespacedOwner);
            suspect.began = child.object.created().filter(|_| is_frozen);
        }
        OwnerState::Gone(Some(api))
            if api.access != Access::CreateOnly && cause.owner.can_reach(namespace) =>
        {
            suspect.confirm_by(Proof::absent(api, namespace, &reference.name, reference.uid));
        }
        OwnerState::Gone(_) | OwnerState::Unseen(_) => {}
    }
    suspect.confirm_by(Proof::unchanged(child));
    sweep.report(suspect, &cause, investigation);
}

fn report_incident(incident: &Incident, has_expired: bool, sweep: &mut Sweep) {
    let mut investigation = sweep.investigate();
    let Some(cause) = Collected::diagnose(incident, &mut investigation) else { return };
    let end = incident.last + sweep.context.config.thresholds.incident_hold;
    let timing =
        if has_expired { Timing::Expired(end) } else { Timing::Happened { expires: Some(end) } };
    let identity: [&str; 2] = [cause.reason().into(), &cause.reference.uid_text()];
    let mut suspect = sweep.suspect_named(cause.child.clone(), &identity, timing, &[]);
    suspect.began = Some(incident.first);
    suspect.count = incident.count;
    suspect.metas = vec![incident.meta.clone()];
    suspect.mention(Role::Owner, [incident.owner.clone()]);
    suspect.mention(Role::Sibling, incident.children.iter().skip(1).cloned());
    sweep.report(suspect, &cause, investigation);
}
