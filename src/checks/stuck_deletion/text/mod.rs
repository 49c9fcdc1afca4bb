//! Puts the cause at the end of a chain into words, with its reason, severity and fix.

mod collector;
mod explanation;
mod finalizer;
mod namespace;
mod node;
mod volume;
mod webhook;

use super::cause::Cause;
use super::diagnosis::Diagnosis;
use crate::checks::Sweep;
use crate::checks::advice::fix;
use crate::finding::ObjectRef;
use crate::format::list;
use crate::model::table::Entry;
pub use explanation::Explanation;
use explanation::describe;

/// `lead` tells the story. The `others` stand behind the same blocker, as do `total` in all.
pub fn explain<'a>(
    sweep: &Sweep<'a, '_>,
    lead: &Diagnosis<'a, '_>,
    others: &[Diagnosis<'a, '_>],
    total: usize,
) -> Explanation<'a> {
    let mut explanation = explain_one(sweep, lead);
    if !explanation.fix.destructive && !matches!(lead.cause, Cause::BrokenReference { .. }) {
        return explanation;
    }
    // A command that acts is joined by that of each other object whose own evidence allows it.
    let mut commands = Vec::from_iter(explanation.fix.command.take());
    let mut covered = vec![ObjectRef::from(lead.held)];
    for other in others {
        let own = explain_one(sweep, other);
        if own.fix.text != explanation.fix.text
            || own.fix.destructive != explanation.fix.destructive
        {
            continue;
        }
        covered.push(other.held.into());
        commands.extend(own.fix.command.filter(|command| !commands.contains(command)));
        let known = explanation.blockers.clone();
        let is_new =
            |blocker: &Entry| known.iter().all(|known| known.object.uid != blocker.object.uid);
        explanation.blockers.extend(own.blockers.into_iter().filter(is_new));
    }
    // One APIService holds them all.
    if covered.len() < total && !matches!(lead.cause, Cause::UnavailableApi(_)) {
        let reach = covered.len();
        covered.dedup();
        explanation.fix.text += &format!(
            " The command covers {reach} of the {total}, for {}; the finding then moves on to the rest.",
            list(&covered)
        );
    }
    explanation.fix.command = (!commands.is_empty()).then(|| commands.join("; "));
    explanation
}

fn explain_one<'a>(sweep: &Sweep<'a, '_>, diagnosis: &Diagnosis<'a, '_>) -> Explanation<'a> {
    let Diagnosis { held, cause, investigation } = diagnosis;
    let held = *held;
    match cause {
        Cause::Finalizer(finalizer) => finalizer::explain(sweep, held, finalizer, investigation),
        Cause::Webhook { obstacle, need, report } => webhook::explain(held, obstacle, need, report.as_ref(), investigation),
        Cause::SpecFinalizer(name) => namespace::spec_finalizer(held, name),
        Cause::UnseenFinalizer(status) => namespace::unseen_finalizer(held, status),
        Cause::UnseenWarning(event) => namespace::unseen_warning(event, investigation),
        Cause::ContentFailure(failure) => namespace::content_failure(held, failure, investigation),
        Cause::Instances { failure, are_listed } => namespace::instances(held, failure.as_ref(), *are_listed, investigation),
        Cause::UnavailableApi(service) => namespace::unavailable_api(held, *service, investigation),
        Cause::BrokenReference { child, reference } => collector::broken_reference(sweep.context.cluster, held, *child, reference),
        Cause::Collector { child, refusal: Some(words) } => collector::refused(held, *child, words, investigation),
        Cause::Collector { child, refusal: None } => collector::stalled(held, *child),
        Cause::NodeUnresponsive { name, node } => node::unresponsive(name, *node),
        Cause::Kubelet { node, failure } => node::kubelet(held, node, failure.as_ref(), investigation),
        Cause::Mounted { pods, are_leftovers } => volume::mounted(held, pods, *are_leftovers),
        Cause::SnapshotSource { snapshots, error } => volume::snapshot_source(held, snapshots, error.as_ref(), investigation),
        Cause::Bound { pvc } => volume::bound(held, *pvc),
        Cause::Attached { attachment, node, error } => volume::attached(sweep, held, *attachment, node.as_ref(), error.as_ref(), investigation),
        Cause::Unknown => Explanation::new(
            "unknown",
            "nothing that Plumbline can see holds it",
            format!("waits for nothing that can be seen{}.", namespace::remains(held)),
            fix(
                "Read its status and conditions, check that kube-controller-manager runs, and look at the coverage gaps.",
                describe(held),
            ),
        )
        .inferred(),
    }
}
