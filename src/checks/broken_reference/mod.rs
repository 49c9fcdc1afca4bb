//! Owner references that the garbage collector cannot follow, or follows to the wrong place.

#[cfg(test)]
mod advice_tests;
mod collected;
mod diagnosis;
mod incident;
mod saved;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;

use super::references::{can_own, cite_owner, cite_reference, cite_writer};
use super::repairs::Child;
use super::{Check, CheckEvent, Context, Proof, Suspicion, Sweep};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::finding::Role;
use crate::finding::descriptor::{
    DashboardTable, Descriptor, Interest, Listing, Nature, Onset, Tier,
};
use crate::finding::snapshot::Counters;
use crate::model::catalog::Access;
use crate::model::observation::DISCOVERY;
use crate::model::ownership::{Flaw, Owner, Verdict};
use crate::model::uid::Uid;
use diagnosis::{Diagnosis, Fault, OwnerState};

pub const CHECK: Descriptor = Descriptor {
    name: "broken-owner-reference",
    alert: "PlumblineBrokenOwnerReference",
    title: "An owner reference that the garbage collector cannot follow",
    reasons: &["unresolvable-type", "wrong-scope", "wrong-identity", "deleted-by-collector"],
    nature: Nature::Condition(Onset::FirstSuspected),
    interests: &[Interest::Everything],
    tier: Tier::Cause,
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
        impact: "The garbage collector leaks such a child, or deletes it while its owner lives.",
        table: DashboardTable::Ownership,
        counted: "Children",
        count_panel: Some((
            "Broken references",
            "References that the garbage collector cannot follow.",
        )),
    },
};

#[derive(Default)]
pub struct BrokenReference {
    collected: collected::Collected,
}

impl Check for BrokenReference {
    fn on_event(
        &mut self,
        check_event: &CheckEvent,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        self.collected.on_event(check_event, context, counters)
    }

    fn save(&mut self, saver: &mut Saver, _: &Context) {
        saved::save(&mut self.collected, saver);
    }

    fn restore(&mut self, restorer: &mut Restorer) {
        saved::restore(&mut self.collected, restorer);
    }

    fn detect(&mut self, sweep: &mut Sweep) {
        let cluster = sweep.context.cluster;
        let mut groups: BTreeMap<(Uid, Fault), Vec<(Child, Owner)>> = BTreeMap::new();
        for &child in sweep.index.unsound() {
            let owners = &child.object.meta.owners;
            let verdict = |reference| cluster.verdict(child.object.namespace(), reference);
            if owners.iter().all(|it| verdict(it).is_lost()) {
                continue;
            }
            for reference in owners {
                let (fault, owner) = match verdict(reference) {
                    Verdict::Misdirected(owner) if can_own(owner, child.object.namespace()) => {
                        (Fault::WrongIdentity, Owner::Alive(owner))
                    }
                    Verdict::Misdirected(owner) => (Fault::OtherNamespace, Owner::Alive(owner)),
                    Verdict::Frozen(Flaw::UnresolvableType, owner) => {
                        (Fault::UnresolvableType, owner)
                    }
                    Verdict::Frozen(Flaw::NamespacedOwner, owner) => {
                        (Fault::NamespacedOwner, owner)
                    }
                    _ => continue,
                };
                groups.entry((reference.uid, fault)).or_default().push(((child, reference), owner));
            }
        }
        for ((_, fault), mut group) in groups {
            // A namespaced child shows where the owner should be, so one of those comes first.
            group.sort_by_key(|((child, _), _)| child.object.namespace().is_empty());
            let Some(&(first, owner)) = group.first() else { continue };
            let children = group.into_iter().map(|(child, _)| child).collect();
            let diagnosis = Diagnosis::new(fault, owner, first, children, &sweep.context);
            let suspicion = suspect(&diagnosis, sweep);
            sweep.report_written(suspicion);
        }
        self.collected.sweep(sweep);
    }
}

fn suspect(diagnosis: &Diagnosis, sweep: &Sweep) -> Suspicion {
    let context = &sweep.context;
    let (fault, (child, reference)) = (diagnosis.fault, diagnosis.first);
    let scope = if fault == Fault::NamespacedOwner { "cluster-scoped" } else { "" };
    let identity = [fault.reason(), &reference.uid_text(), scope];
    let mut suspicion = Suspicion::about(&CHECK, fault.reason(), &identity, child, context.cluster);
    suspicion.finding.related.push(diagnosis.named_owner().in_role(Role::Owner));
    suspicion.covers(&diagnosis.entries());
    suspicion.settle = context.settle(minutes(1));
    suspicion.rests_on_resource(DISCOVERY, "");
    suspicion.proofs.push(Proof::FreshDiscovery);

    let mut investigation = sweep.investigate();
    cite_reference(diagnosis.first, &mut investigation);
    cite_writer(diagnosis.first, &mut investigation);
    if let Some(misplaced) = diagnosis.out_of_reach.first() {
        cite_reference(*misplaced, &mut investigation);
    }
    let namespace = child.object.namespace();
    match diagnosis.owner {
        OwnerState::Alive(owner) => {
            cite_owner(owner, &mut investigation);
            suspicion.rests_on(owner.api, owner.object.namespace());
            let is_frozen = matches!(fault, Fault::UnresolvableType | Fault::NamespacedOwner);
            suspicion.began = child.object.created().filter(|_| is_frozen);
        }
        OwnerState::Gone(Some(api))
            if api.access != Access::CreateOnly && !(api.namespaced && namespace.is_empty()) =>
        {
            suspicion.proofs.push(Proof::absent(api, namespace, &reference.name, reference.uid));
        }
        OwnerState::Gone(_) | OwnerState::Unseen(_) => {}
    }
    suspicion.proofs.push(Proof::unchanged(child));
    suspicion.conclude(investigation);
    text::describe(&mut suspicion.finding, diagnosis, context.cluster);
    suspicion
}
