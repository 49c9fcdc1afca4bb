//! A PVC or a PersistentVolume that is still in use.

use super::explanation::{Explanation, describe, told};
use crate::checks::Sweep;
use crate::checks::advice::{destructive_fix, fix};
use crate::checks::stuck_deletion::commands;
use crate::checks::stuck_deletion::diagnosis::has_finished;
use crate::checks::stuck_deletion::words::Words;
use crate::evidence::Investigation;
use crate::finding::ObjectRef;
use crate::format::{agree, and_others, list};
use crate::k8s::resources::NODES;
use crate::model::Name;
use crate::model::table::Entry;

const DATA_GOES: &str =
    "its data goes with it unless the PersistentVolume's reclaim policy is Retain";

pub fn mounted<'a>(pvc: Entry, pods: &[Entry<'a>], are_leftovers: bool) -> Explanation<'a> {
    let (finished, running): (Vec<Entry>, Vec<Entry>) =
        pods.iter().partition(|pod| has_finished(**pod));
    let names = |pods: &[Entry]| list(pods.iter().map(|pod| ObjectRef::from(*pod)));
    let have = agree(finished.len() as u64, "has", "have");
    let users = match (running.is_empty(), finished.is_empty()) {
        (true, _) => format!("{}, which {have} finished", names(&finished)),
        (_, true) => names(&running),
        _ => format!("{}, and by {}, which {have} finished", names(&running), names(&finished)),
    };
    let advice = if are_leftovers {
        let deletes: Vec<_> = pods.iter().map(|pod| commands::delete(*pod)).collect();
        destructive_fix(
            format!(
                "Delete the finished pods, as the command does; their logs go with them. That lifts the PVC's protection, and {DATA_GOES}."
            ),
            deletes.join("; "),
        )
    } else {
        fix(
            format!(
                "A deletion cannot be taken back: the PVC goes once all those pods are deleted, and {DATA_GOES}. If the data is wanted, set that policy or copy the data first. Otherwise stop those pods through their workloads. Leave the finalizer in place."
            ),
            describe(pvc),
        )
    };
    let first = pods.first().map_or("", |pod| &*pod.object.name);
    let total = pods.len() as u64;
    let headline = format!(
        "pod {} still {} the PVC",
        and_others(&first, total, "pod"),
        agree(total, "uses", "use")
    );
    let cause = format!(
        "is used by {users}. A PVC is protected while any scheduled pod names it, even a finished one."
    );
    let explanation = Explanation::new("volume-in-use", headline, cause, advice);
    Explanation { short_cause: format!("pod {first} still uses the PVC"), ..explanation }
        .blocked_by(pods.iter().copied())
}

pub fn snapshot_source<'a>(
    pvc: Entry,
    snapshots: &[Entry<'a>],
    error: Option<&Words>,
    investigation: &Investigation,
) -> Explanation<'a> {
    let first = snapshots.first().copied().unwrap_or(pvc);
    let name = &first.object.name;
    let report = error
        .map(|words| format!(" On {name}, {}.", told(words, investigation)))
        .unwrap_or_default();
    let cause = format!(
        "is the source of {}, which {} not ready. A PVC is protected until every snapshot of it is ready or gone.{report}",
        list(snapshots.iter().map(|snapshot| ObjectRef::from(*snapshot))),
        agree(snapshots.len() as u64, "is", "are"),
    );
    let advice = fix(
        format!(
            "Fix what keeps the snapshot from being taken, or delete it if it is not wanted. The PVC then goes, and {DATA_GOES}. Leave the finalizer in place."
        ),
        describe(first),
    );
    Explanation::new("volume-in-use", format!("VolumeSnapshot {name} is not ready"), cause, advice)
        .blocked_by(snapshots.iter().copied())
}

pub fn bound<'a>(pv: Entry, pvc: Option<Entry<'a>>) -> Explanation<'a> {
    let advice = fix(
        format!(
            "The volume works on until its PVC is deleted. It then goes at once, and {DATA_GOES}. Delete the PVC only if that is wanted, and leave the finalizer in place."
        ),
        describe(pvc.unwrap_or(pv)),
    );
    let headline = "the volume is still bound to a PVC";
    match pvc {
        Some(pvc) => {
            let cause =
                format!("is protected for as long as {} is bound to it.", ObjectRef::from(pvc));
            Explanation::new("volume-in-use", headline, cause, advice).blocked_by([pvc])
        }
        None => Explanation::new(
            "volume-in-use",
            headline,
            "is protected for as long as a PVC is bound to it.",
            advice,
        )
        .inferred(),
    }
}

pub fn attached<'a>(
    sweep: &Sweep<'a, '_>,
    held: Entry,
    attachment: Entry<'a>,
    node_name: Option<&Name>,
    error: Option<&Words>,
    investigation: &Investigation,
) -> Explanation<'a> {
    let node = node_name.and_then(|name| sweep.index.named(NODES, "", name));
    let place = node_name.map_or("a node".to_owned(), |name| format!("node {name}"));
    let state = match node_name.map(|name| sweep.index.node(name)) {
        Some(Some(status)) if !status.ready => ", which is not ready",
        Some(None) if sweep.context.cluster.coverage.is_listed(NODES, "") => {
            ", which no longer exists"
        }
        _ => "",
    };
    let is_detaching = attachment.object.uid == held.object.uid;
    let opening = if is_detaching {
        format!("stays until the CSI driver has detached its volume from {place}{state}.")
    } else {
        format!(
            "is held by {}, which attaches it to {place}{state}. Nothing has asked for that attachment's deletion.",
            ObjectRef::from(attachment)
        )
    };
    let report = error
        .map(|words| format!(" On the attachment, {}.", told(words, investigation)))
        .unwrap_or_default();
    let step = if is_detaching {
        "Read the log of the CSI driver's external-attacher, and resolve what keeps it from detaching the volume."
    } else {
        "Check whether a pod on that node still uses the volume. If none does, deleting the VolumeAttachment asks the CSI driver to detach it."
    };
    let advice = fix(
        format!(
            "{step} Leave the finalizers in place while the storage system has the volume attached: a second node could then write to it."
        ),
        describe(attachment),
    );
    Explanation::new(
        "volume-attached",
        format!("the volume is still attached to {place}"),
        opening + &report,
        advice,
    )
    .blocked_by((!is_detaching).then_some(attachment).into_iter().chain(node))
}
