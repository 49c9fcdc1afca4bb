//! Puts piles into words. No command deletes: nothing shows which of the objects are still needed.

use std::collections::BTreeSet;

use chrono::SubsecRound;

use super::creators::Creators;
use super::diagnosis::Cause;
use super::piles::{Pile, objects, rate};
use crate::checks::advice::{fix, kubectl, kubectl_on, related};
use crate::checks::webhooks::{Call, Operation, matching};
use crate::checks::{Suspicion, Sweep};
use crate::evidence::Investigation;
use crate::finding::descriptor::Descriptor;
use crate::finding::{Actor, Confidence, EvidenceSource, Finding, ObjectRef, Role, Severity};
use crate::format::{and_others, list, time};
use crate::k8s::resources::MUTATING_WEBHOOKS;
use crate::model::cluster::Cluster;
use crate::model::object::Detail;
use crate::model::table::Entry;
use crate::model::{Name, value_hash};

/// How many piles of a finding are cited.
const MAX_CITED: usize = 4;

/// The piles of `group` have one identity.
pub fn describe(
    check: &Descriptor,
    identity: &[String],
    group: &[(&Pile, Cause)],
    creators: &mut Creators,
    sweep: &mut Sweep,
) -> Option<Suspicion> {
    let context = sweep.context;
    let &(pile, cause) = group.first()?;
    let piles: Vec<&Pile> = group.iter().map(|(pile, _)| *pile).collect();
    let from = piles.iter().map(|pile| pile.spurt.from).min()?;
    let to = piles.iter().map(|pile| pile.spurt.to).max()?;
    let has_stopped = sweep.has_passed(piles.iter().map(|pile| pile.stops(&context)).max()?);
    // Its status is written, and an Event sent, for each ReplicaSet.
    let colliding =
        group.iter().filter(|(_, cause)| matches!(cause, Cause::Collisions(_)) && !has_stopped);
    let mut suspicion = open(check, identity, &piles, context.cluster)?;
    suspicion.explains.storming.extend(colliding.filter_map(|(pile, _)| Some(pile.owner()?.uid)));

    let mut investigation = sweep.investigate();
    for pile in piles.iter().take(MAX_CITED) {
        let of =
            pile.owner().map_or("no owner".to_owned(), |owner| format!("the owner {}", owner.name));
        let text = format!(
            "is the oldest of {} with {of}, of which {} were created from {} to {}",
            pile.all.len(),
            pile.gained().len(),
            time(pile.spurt.from),
            time(pile.spurt.to)
        );
        investigation.cite(EvidenceSource::Field, pile.first, text, pile.first.object.created());
    }
    let managers = managers(&piles, &mut investigation);
    let finding = &mut suspicion.finding;
    let mut makers = (!managers.is_empty()).then(|| list(&managers));
    finding.actors = managers.iter().map(|manager| Actor::manager(manager)).collect();
    if let Some(creator) = creators.of(&piles, &managers, &context) {
        let account = creator.trace.describe();
        let text = format!("{account} created {}", objects(creator.creates as usize, pile.api()));
        investigation.cite(
            EvidenceSource::Audit,
            pile.first,
            text,
            Some(creator.last.trunc_subsecs(0)),
        );
        makers =
            Some(makers.map_or(account.clone(), |managers| format!("{managers} as {account}")));
        finding.actors.push(creator.trace.actor);
        finding.related.extend(creator.trace.related);
    }

    let total: usize = piles.iter().map(|pile| pile.all.len()).sum();
    let gained: usize = piles.iter().map(|pile| pile.gained().len()).sum();
    let (kind, pile_of) = (&pile.api().kind, objects(total, pile.api()));
    finding.count = total as u64;
    finding.summary = match (pile.owner(), pile.namespace().as_str()) {
        (Some(_), _) => {
            format!(
                "{pile_of} have piled up under {}.",
                and_others(&finding.object, piles.len() as u64, "owner")
            )
        }
        (None, "") => format!("{pile_of} without an owner have piled up."),
        (None, namespace) => {
            format!("{pile_of} without an owner have piled up in namespace {namespace}.")
        }
    };
    let maker = makers.as_deref().unwrap_or("Something");
    finding.cause =
        format!("{maker} created {}, and they are still there.", rate(gained, from, to));
    finding.short_cause = format!("{kind} objects pile up");
    let maker = makers.as_deref().unwrap_or("what creates them");
    let by_age = ["get", &pile.api().resource, "--sort-by=.metadata.creationTimestamp"];
    let (pattern, advice) = match cause {
        Cause::Unowned => (
            " Without an owner, the garbage collector never removes them.",
            format!("Stop {maker} first, or have it reuse or delete what it makes."),
        ),
        _ => (
            " That is usually a controller that does not recognise the child it made, and makes another at each reconcile, or two owners that undo each other's result.",
            format!("Read the owner's status and the log of {maker}, and stop the loop first."),
        ),
    };
    finding.fix = fix(
        format!(
            "{advice} Then delete the objects that are not needed. The command lists that kind by age."
        ),
        kubectl(pile.namespace(), &by_age),
    );
    match (cause, owner(pile, context.cluster)) {
        (Cause::Collisions(collisions), Some(owner)) => {
            let text = format!("status.collisionCount is {collisions}");
            investigation.cite(EvidenceSource::Field, owner, text, None);
            finding.cause = format!(
                "Its controller created {}, and status.collisionCount is {collisions}: each one differs from the Deployment's template once it is stored, so the controller makes another.",
                rate(gained, from, to)
            );
            blame_webhooks(finding, pile, owner, sweep, &mut investigation);
        }
        _ => finding.cause += pattern,
    }
    if pile.owner().is_none() && makers.is_none() {
        finding.confidence = Confidence::Inferred;
        finding.cause +=
            " No field manager is known for them, so they may have more than one source.";
    }
    if has_stopped {
        finding.severity = Severity::Info;
        finding.cause += &format!(" The growth slowed or stopped at {}.", time(to));
    }
    suspicion.conclude(investigation);
    Some(suspicion)
}

fn owner<'a>(pile: &Pile, cluster: &'a Cluster) -> Option<Entry<'a>> {
    cluster.owner(pile.namespace(), pile.owner()?)
}

/// About the first owner, or else about the oldest object.
fn open(
    check: &Descriptor,
    identity: &[String],
    piles: &[&Pile],
    cluster: &Cluster,
) -> Option<Suspicion> {
    let pile = piles.first()?;
    let identity: Vec<&str> = identity.iter().map(String::as_str).collect();
    let reason = if pile.owner().is_some() { "children" } else { "unowned" };
    let about = owner(pile, cluster).unwrap_or(pile.first);
    let mut suspicion = Suspicion::about(check, reason, &identity, about, cluster);
    suspicion.rests_on(pile.api(), pile.namespace());
    suspicion.began = piles.iter().map(|pile| pile.began).min();
    // An owner's type may be one that is not watched.
    let mut owners = piles.iter().filter_map(|pile| {
        let named = ObjectRef::named_by(pile.owner()?, pile.namespace());
        Some(owner(pile, cluster).map_or(named, ObjectRef::from))
    });
    let finding = &mut suspicion.finding;
    finding.object = owners.next().unwrap_or_else(|| pile.first.into());
    finding.namespace = pile.namespace().to_string();
    finding.related.extend(related(Role::Sibling, owners));
    Some(suspicion)
}

/// Those that made the piles' oldest objects.
fn managers(piles: &[&Pile], investigation: &mut Investigation) -> Vec<Name> {
    let manager = |pile: &&Pile| {
        let object = pile.first.object;
        let is_creator = |manager: &Name| value_hash(manager) == object.creator;
        match (pile.owner(), &object.detail) {
            (Some(owner), _) => owner.writer.clone(),
            _ if object.creator == 0 => None,
            (_, Detail::Config(write)) if write.manager.as_ref().is_some_and(is_creator) => {
                write.manager.clone()
            }
            _ => {
                let writes = investigation.object(pile.first)?.writes;
                writes.into_iter().map(|write| write.manager).find(is_creator)
            }
        }
    };
    piles.iter().filter_map(manager).collect::<BTreeSet<_>>().into_iter().collect()
}

fn blame_webhooks(
    finding: &mut Finding,
    pile: &Pile,
    owner: Entry,
    sweep: &Sweep,
    investigation: &mut Investigation,
) {
    let mut webhooks = matching(Call::on(Operation::Create, pile.first), sweep, investigation);
    webhooks.retain(|(webhook, _)| webhook.entry.api.resource == MUTATING_WEBHOOKS);
    finding.short_cause = "new ReplicaSets differ from the template".to_owned();
    let cleanup =
        "The Deployment then finishes its rollout, and prunes its old ReplicaSets by itself.";
    let Some((first, _)) = webhooks.first() else {
        finding.cause += if sweep.context.cluster.coverage.is_listed(MUTATING_WEBHOOKS, "") {
            " No mutating webhook matches them now. A MutatingAdmissionPolicy, or a controller that edits ReplicaSets, has the same effect."
        } else {
            " That is usually a mutating webhook on ReplicaSets; the webhook configurations are not in view."
        };
        finding.fix = fix(
            format!(
                "Compare a ReplicaSet's template with the Deployment's, and stop what changes it. {cleanup}"
            ),
            kubectl(
                pile.namespace(),
                &[
                    "get",
                    &format!("{}/{}", owner.api.resource, owner.object.name),
                    &format!("{}/{}", pile.api().resource, pile.first.object.name),
                    "-o",
                    "yaml",
                ],
            ),
        );
        return;
    };
    for (webhook, _) in &webhooks {
        let text = format!("webhook {} may change new ReplicaSets", webhook.spec.name);
        investigation.cite(EvidenceSource::Webhook, webhook.entry, text, None);
    }
    let configurations: BTreeSet<ObjectRef> =
        webhooks.iter().map(|(webhook, _)| webhook.entry.into()).collect();
    finding.related.extend(related(Role::Blocker, configurations));
    finding.confidence = Confidence::Inferred;
    let names = list(webhooks.iter().map(|(webhook, _)| webhook));
    finding.cause += &format!(" They pass through {names}, which can change them.");
    finding.fix = fix(
        format!(
            "Have the webhook change pods or Deployments, and leave ReplicaSets' templates alone. {cleanup}"
        ),
        kubectl_on("get", first.entry, &["-o", "yaml"]),
    );
}
