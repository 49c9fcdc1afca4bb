//! An owner waits for the garbage collector: to delete its blocking children in a foreground
//! deletion, or to release all its children in an orphaning one.

use super::refused::{self, Need};
use super::{Deletions, wait_for};
use crate::evidence::Investigation;
use crate::evidence::references::{can_own, why_unresolvable, written_type};
use crate::evidence::repairs::Repairs;
use crate::evidence::statement::Statement;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::text;
use crate::k8s::control_plane::Component;
use crate::k8s::finalizers::{FOREGROUND, ORPHAN};
use crate::model::catalog::Extent;
use crate::model::object::OwnerRef;
use crate::model::ownership::{Flaw, Owner, Verdict};
use crate::model::table::Entry;
use crate::waits::cause::{Category, Precedence, Reason, Repair, RootCause, look_at};
use crate::waits::webhooks::{Call, Mention, Obstacle, Operation};
use crate::waits::{Blocker, Wait};

const CHECK_MANAGER: &str = "Check that kube-controller-manager runs, and read its log.";

pub fn foreground_waits<'a>(deletions: &Deletions<'a, '_>, owner: Entry<'a>) -> Vec<Wait<'a>> {
    let cluster = deletions.cluster;
    let wait = |&(reference, child): &(&'a OwnerRef, Entry<'a>)| {
        if child.object.uid == owner.object.uid {
            return Wait::Blocker(Blocker::BrokenReference { child, reference });
        }
        let frozen = child.object.meta.owners.iter().find(|reference| {
            matches!(cluster.verdict(child.object.namespace(), reference), Verdict::Frozen(..))
        });
        let broken = frozen.map(|reference| Blocker::BrokenReference { child, reference });
        wait_for(child, broken.unwrap_or(Blocker::Collector { child: Some(child) }))
    };
    let children = deletions.children(owner).iter();
    let waits: Vec<Wait> =
        children.filter(|(reference, _)| reference.blocks_deletion).map(wait).collect();
    // The blocking child may be of a type that cannot be seen.
    let sees_all = cluster.coverage.iter().all(|(_, _, state)| state.listed)
        && cluster.catalog.extent == Extent::Everything;
    if waits.is_empty() && sees_all {
        return vec![Wait::Blocker(Blocker::Collector { child: None })];
    }
    waits
}

/// `child` is the one that the collector has yet to delete, if any.
pub fn diagnose<'a>(
    deletions: &Deletions<'a, '_>,
    owner: Entry<'a>,
    child: Option<Entry<'a>>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let to_release =
        deletions.children(owner).first().filter(|_| owner.object.has_finalizer(ORPHAN));
    let (operation, target, need) = match (child, to_release) {
        (Some(child), _) => (Operation::Delete, child, Need::DeleteChild(child)),
        (None, Some(&(_, child))) if child.object.uid != owner.object.uid => {
            (Operation::Update, child, Need::ReleaseChild(child))
        }
        (None, _) => (Operation::Update, owner, Need::Finalize),
    };
    let (report, obstacle) = obstacle_to(operation, target, owner, investigation);
    if let Some(obstacle) = obstacle {
        return refused::by(&obstacle, owner, need, report.as_ref(), investigation);
    }
    let cause = match (report, child) {
        (Some(refusal), _) => request_refused(owner, child, &refusal),
        (None, Some(child)) => child_not_deleted(owner, child),
        (None, None) => finalizer_not_removed(),
    };
    let precedence = if child.is_some() { Precedence::Ordinary } else { Precedence::Last };
    cause.blocked_by(child).with_precedence(precedence)
}

fn request_refused<'a>(owner: Entry, child: Option<Entry>, refusal: &Statement) -> RootCause<'a> {
    let task = child.map_or(text!("finish it"), |child| text!("delete " {child}));
    RootCause::new(
        Reason::Collector,
        "the API server refuses the garbage collector",
        text!("waits for the garbage collector to " {task} ", but " {refusal} "."),
        look_at(
            child.unwrap_or(owner),
            "Change what refuses the request, if the deletion is wanted.",
        ),
    )
}

fn child_not_deleted<'a>(owner: Entry, child: Entry) -> RootCause<'a> {
    let recreated = (child.object.created() > Some(owner.object.deletion_requested())).then_some(
        " The child is newer than the deletion, so a controller may be making it again.",
    );
    RootCause::new(
        Reason::Collector,
        "the garbage collector has not deleted a child",
        text!(
            "waits for " {child}
            ", whose deletion was never asked for. The collector is down, stalled or refused."
            {recreated}
        ),
        look_at(
            child,
            text!(
                {CHECK_MANAGER}
                " Deleting the child with --dry-run=server shows whether admission refuses it."
            ),
        ),
    )
    .inferred()
}

fn finalizer_not_removed<'a>() -> RootCause<'a> {
    RootCause::new(
        Reason::Collector,
        "the garbage collector has not removed its finalizer",
        "waits for no child in view. The collector is down, stalled or refused, or the child is a Secret.",
        Advice::look(
            text!({CHECK_MANAGER} " An unavailable APIService can stall it."),
            kubectl("", &["get", "apiservices"]),
        ),
    )
    .inferred()
}

pub fn broken_reference<'a>(
    owner: Entry,
    child: Entry<'a>,
    reference: &'a OwnerRef,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let written = written_type(reference);
    investigation.cite_field(child, text!("ownerReferences names " {written} " " {reference.name}));
    let (cluster, namespace) = (investigation.context.cluster, child.object.namespace());
    let verdict = cluster.verdict(namespace, reference);
    let names_blocked = reference.uid == owner.object.uid;
    let (repair, target) = match verdict {
        _ if child.object.uid == owner.object.uid => (Repair::RemoveFromItself, None),
        Verdict::Frozen(_, Owner::Alive(meant)) if can_own(meant, namespace) => {
            (Repair::Correct { names_blocked }, Some(meant))
        }
        Verdict::Frozen(Flaw::UnresolvableType, Owner::Unknown) => (Repair::CorrectByHand, None),
        _ => (Repair::Remove { names_blocked }, None),
    };
    let fix = repair_advice(repair, (child, reference), target, investigation);
    let cause = if repair == Repair::RemoveFromItself {
        let text = "names itself as a blocking owner, so a foreground deletion waits for ever.";
        RootCause::new(Reason::BrokenReference, "it owns itself", text, fix)
    } else {
        let why = match verdict {
            Verdict::Frozen(Flaw::NamespacedOwner, _) => {
                text!("a cluster-scoped object cannot have a namespaced owner")
            }
            _ => why_unresolvable(&cluster.catalog, reference),
        };
        RootCause::new(
            Reason::BrokenReference,
            text!({child.api.kind} " " {child.object.name} " has a broken owner reference"),
            text!(
                "waits for " {child}
                ", which the garbage collector will never delete: its owner reference says "
                {written} ", but " {why} "."
            ),
            fix,
        )
    };
    cause.blocked_by([child]).in_category(Category::BrokenReference(repair))
}

/// `target` is the owner that a corrected reference names.
fn repair_advice<'a>(
    repair: Repair,
    (child, reference): (Entry<'a>, &'a OwnerRef),
    target: Option<Entry<'a>>,
    investigation: &Investigation,
) -> Advice {
    let text = match repair {
        Repair::RemoveFromItself => {
            text!("Remove the reference to itself, and the deletion finishes.")
        }
        Repair::Remove { names_blocked: true } => {
            text!("Remove the reference. The child stays: delete it if it is not needed.")
        }
        Repair::Remove { names_blocked: false } => {
            text!("Remove the reference. The collector then deletes the child.")
        }
        Repair::Correct { names_blocked: true } => text!(
            "Correct the reference. The collector then deletes the child. To keep the child, remove the reference instead."
        ),
        Repair::Correct { names_blocked: false } => {
            text!("Correct the reference. The child then stays with that other owner.")
        }
        Repair::CorrectByHand => {
            return look_at(
                child,
                "Correct the reference's apiVersion and kind. Plumbline cannot see the owner that it means.",
            );
        }
    };
    let children = vec![(child, reference)];
    let repairs = match target {
        Some(owner) => {
            Repairs { target: Some(owner.into()), to_correct: children, to_remove: Vec::new() }
        }
        None => Repairs { to_remove: children, ..Repairs::default() },
    };
    match (repairs.command(investigation.context.cluster), investigation.fully_read()) {
        (Some(command), _) if target.is_some() => Advice::repair(text, command),
        (Some(command), Some(read)) => Advice::destroy(text, command, read),
        _ => Advice::without_command(text),
    }
}

/// For a foreground deletion whose children may be of a type that cannot be seen. If a webhook is
/// called for the collector's last update, that is the one thing in view that can hold it.
pub fn behind_webhook<'a>(
    owner: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    if !owner.object.has_finalizer(FOREGROUND) {
        return None;
    }
    let (report, obstacle) = obstacle_to(Operation::Update, owner, owner, investigation);
    let mut cause = refused::by(&obstacle?, owner, Need::Finalize, report.as_ref(), investigation);
    if report.is_none() {
        cause.text.push(" It could also wait for a child that Plumbline cannot list.");
    }
    Some(cause)
}

/// What is in the way of the collector's request on `target`, with the refusal if one is on record.
fn obstacle_to<'a>(
    operation: Operation,
    target: Entry<'a>,
    owner: Entry,
    investigation: &mut Investigation<'a, '_>,
) -> (Option<Statement>, Option<Obstacle<'a>>) {
    let refusal = (investigation.activity.requests)
        .refusal(target, owner.object.deletion_requested())
        .filter(|refusal| refusal.caller.component() == Some(Component::ControllerManager));
    let report = refusal.cloned().map(Statement::Refusal);
    report.iter().for_each(|report| report.cite(target, investigation));
    let obstacle = match refusal {
        Some(refusal) => Obstacle::named_in(&refusal.message, investigation)
            .filter(|obstacle| !matches!(obstacle, Obstacle::Named(Mention::PolicyDenied { .. }))),
        None => Obstacle::to(Call::on(operation, target), investigation),
    };
    (report, obstacle)
}
