//! A PVC waits for its pods and snapshots, a PersistentVolume for its PVC and its attachments, and
//! a VolumeSnapshot for its content.

use hashbrown::HashMap;

use super::{Deletions, wait_for};
use crate::evidence::Investigation;
use crate::evidence::repairs::delete;
use crate::evidence::statement::Statement;
use crate::finding::HoldingFinalizer;
use crate::finding::fix::Advice;
use crate::finding::text::{Text, text};
use crate::format::agree;
use crate::k8s::finalizers::{ATTACHER, Builtin, PV_PROTECTION, PVC_PROTECTION, SNAPSHOT_SOURCE};
use crate::k8s::resources::{
    NODES, PODS, PVCS, PVS, VOLUME_ATTACHMENTS, VOLUME_SNAPSHOT_CONTENTS, VOLUME_SNAPSHOTS,
};
use crate::model::cluster::Cluster;
use crate::model::facts::{Field, Selector};
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::waits::cause::{Category, Precedence, Reason, RootCause, look_at};
use crate::waits::webhooks::{self, Call, Obstacle, Operation};
use crate::waits::{Blocker, Wait};

/// A command that deletes more pods than this is too long to check.
const MAX_DELETED_PODS: usize = 20;
const MAX_CITED_PODS: usize = 10;
const DATA_GOES: &str = "its data with it, unless the reclaim policy is Retain";

/// The pods that the protection controller counts for each protected PVC: every scheduled pod
/// that names it, finished or not, and an ephemeral volume's pod until its kubelet lets it go.
pub fn pvc_users<'a>(cluster: &'a Cluster, deleted: &[Entry<'a>]) -> HashMap<Uid, Vec<Entry<'a>>> {
    let protected = deleted.iter().filter(|entry| entry.object.has_finalizer(PVC_PROTECTION));
    let by_name: HashMap<(&str, &str), Entry> =
        protected.map(|pvc| ((pvc.object.namespace().as_str(), &*pvc.object.name), *pvc)).collect();
    let mut users: HashMap<Uid, Vec<Entry>> = HashMap::new();
    for entry in cluster.entries(PODS) {
        let is_scheduled = entry.object.pod().is_some_and(|pod| pod.node.is_some());
        for claim in entry.object.claims().filter(|_| is_scheduled) {
            if let Some(pvc) = by_name.get(&(entry.object.namespace().as_str(), claim.as_str())) {
                users.entry(pvc.object.uid).or_default().push(entry);
            }
        }
    }
    for pvc in by_name.values() {
        let pods = users.entry(pvc.object.uid).or_default();
        pods.extend(ephemeral_user(cluster, *pvc));
        pods.sort_unstable_by_key(|pod| pod.address());
        pods.dedup_by_key(|pod| pod.object.uid);
    }
    users
}

/// An ephemeral volume's PVC is controlled by its pod, and named after it.
fn ephemeral_user<'a>(cluster: &'a Cluster, pvc: Entry<'a>) -> Option<Entry<'a>> {
    let pod = cluster.get(PODS, pvc.object.controller()?.uid)?;
    let is_named_after = pvc.object.name.strip_prefix(&*pod.object.name)?.starts_with('-');
    let is_on_node = pod.object.pod()?.node.is_some() && pod.object.grace_seconds() != Some(0);
    (is_named_after && is_on_node).then_some(pod)
}

pub fn pvc_waits<'a>(deletions: &Deletions<'a, '_>, pvc: Entry) -> Vec<Wait<'a>> {
    let users = deletions.users_of(pvc).iter().copied();
    let (leaving, staying): (Vec<_>, Vec<_>) = users.partition(|pod| pod.object.deletion.is_some());
    let mounted = staying.first().map(|&first_pod| Wait::Blocker(Blocker::Mounted { first_pod }));
    leaving.into_iter().map(Wait::Object).chain(mounted).collect()
}

pub fn mounted<'a>(
    deletions: &Deletions<'a, '_>,
    pvc: Entry,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let users = deletions.users_of(pvc);
    let pods: Vec<Entry> =
        users.iter().copied().filter(|it| it.object.deletion.is_none()).collect();
    for pod in pods.iter().take(MAX_CITED_PODS) {
        let state = if pod.object.has_finished() { "has finished" } else { "has not finished" };
        let text = text!("it " {state} ", and has the PVC " {pvc.object.name} " as a volume");
        investigation.cite_field(*pod, text);
    }
    let would_go = |pod: &Entry| pod.object.has_finished() && pod.object.meta.finalizers.is_empty();
    let is_admitted =
        |pod: &Entry| Obstacle::to(Call::on(Operation::Delete, *pod), investigation).is_none();
    let can_be_deleted = users.len() <= MAX_DELETED_PODS
        && users.iter().all(would_go)
        && webhooks::are_all_seen(deletions.cluster)
        && users.iter().all(is_admitted);
    let (category, precedence, fix) = match investigation.fully_read().filter(|_| can_be_deleted) {
        Some(read) => {
            let advice = text!(
                "Delete the finished pods, with their logs. The PVC then goes, and " {DATA_GOES} "."
            );
            let command = Text::join(pods.iter().map(|pod| delete(*pod)), "; ");
            (Category::FinishedPods, Precedence::Ordinary, Advice::destroy(advice, command, read))
        }
        None => {
            let advice = text!(
                "Save the data if it is wanted, then stop those pods. The PVC then goes, and " {DATA_GOES} "."
            );
            (Category::Other, Precedence::InUse, look_at(pvc, advice))
        }
    };
    let (finished, running): (Vec<Entry>, Vec<Entry>) =
        pods.iter().partition(|pod| pod.object.has_finished());
    let have = agree(finished.len() as u64, "has", "have");
    let by_running = (!running.is_empty()).then(|| Text::list(&running));
    let by_finished = (!finished.is_empty())
        .then(|| text!({Text::list(&finished)} ", which " {have} " finished"));
    let (first, total) = (pods.first().map(|pod| &pod.object.name), pods.len() as u64);
    let cause = RootCause::new(
        Reason::VolumeInUse,
        text!(
            "pod " {Text::and_others(first, total, "pod")} " still " {agree(total, "uses", "use")}
            " the PVC"
        ),
        text!(
            "is used by " {Text::join(by_running.iter().chain(&by_finished), ", and by ")} "."
        ),
        fix,
    );
    let short_cause = Some(text!("pod " {first} " still uses the PVC"));
    RootCause { short_cause, category, precedence, blockers: pods, ..cause }
}

pub fn pv_waits<'a>(
    deletions: &Deletions<'a, '_>,
    pv: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Vec<Wait<'a>> {
    let is_read = deletions.may_read(pv);
    is_read.then(|| read_pv_waits(pv, investigation)).flatten().unwrap_or_else(|| {
        let bound = Wait::Blocker(Blocker::Bound { pvc: None });
        Vec::from_iter(pv.object.has_finalizer(PV_PROTECTION).then_some(bound))
    })
}

/// A PersistentVolume's waits rest on reads, so its finding waits for those and names any that fail.
pub fn require_reads<'a>(entry: Entry<'a>, investigation: &mut Investigation<'a, '_>) {
    if entry.api.resource == PVS {
        read_pv_waits(entry, investigation);
    }
}

/// `None` if the volume cannot be read.
fn read_pv_waits<'a>(
    pv: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<Vec<Wait<'a>>> {
    let index = investigation.index;
    if pv.object.has_finalizer(PV_PROTECTION) {
        let facts = investigation.object(pv)?;
        if facts.phase.as_deref().is_none_or(|phase| phase == "Bound") {
            let claim =
                facts.field(Field::BoundClaimNamespace).zip(facts.field(Field::BoundClaimName));
            let pvc = claim.and_then(|(namespace, name)| index.named(PVCS, namespace, name));
            let bound = Blocker::Bound { pvc };
            return Some(vec![pvc.map_or(Wait::Blocker(bound), |pvc| wait_for(pvc, bound))]);
        }
    }
    let finalizer = pv.object.meta.finalizers.iter().find(|name| name.starts_with(ATTACHER));
    let Some(finalizer) = finalizer else { return Some(Vec::new()) };
    let all = investigation.objects(VOLUME_ATTACHMENTS, "", Selector::All).unwrap_or_default();
    let own = all.iter().filter(|facts| {
        facts.field(Field::AttachedVolume).is_some_and(|name| **name == *pv.object.name)
    });
    let mut attachments: Vec<_> =
        own.filter_map(|facts| index.named(VOLUME_ATTACHMENTS, "", &facts.name)).collect();
    attachments.sort_unstable_by_key(|attachment| attachment.address());
    let wait = |attachment| wait_for(attachment, Blocker::Attached { finalizer, attachment });
    Some(attachments.into_iter().map(wait).collect())
}

pub fn bound<'a>(
    pv: Entry,
    pvc: Option<Entry<'a>>,
    investigation: &mut Investigation,
) -> RootCause<'a> {
    if let Some(pvc) = pvc {
        investigation.cite_field(pv, text!("spec.claimRef names " {pvc}));
    }
    let claim = pvc.map_or(text!("a PVC"), |pvc| text!({ pvc }));
    let advice = text!(
        "Delete the PVC only if the volume is to go, and " {DATA_GOES} ". Leave the finalizer in place."
    );
    RootCause::new(
        Reason::VolumeInUse,
        "the volume is still bound to a PVC",
        text!("is protected for as long as " {claim} " is bound to it."),
        look_at(pvc.unwrap_or(pv), advice),
    )
    .blocked_by(pvc)
    .inferred_if(pvc.is_none())
}

/// `entry` is the PersistentVolume, or the attachment itself if that is being deleted.
pub fn attached<'a>(
    entry: Entry,
    attachment: Entry<'a>,
    investigation: &mut Investigation<'a, '_>,
) -> RootCause<'a> {
    let facts = investigation.object(attachment);
    let node_name = facts.as_ref().and_then(|facts| facts.field(Field::AttachedNode)).cloned();
    let error = facts.and_then(|facts| facts.error).map(Statement::Error);
    error.iter().for_each(|error| error.cite(attachment, investigation));
    if let Some(name) = &node_name {
        investigation.cite_field(attachment, text!("spec.nodeName is " {name}));
    }
    let (index, coverage) = (investigation.index, &investigation.context.cluster.coverage);
    let node = node_name.as_ref().and_then(|name| index.named(NODES, "", name));
    let place = node_name.as_ref().map_or(text!("a node"), |name| text!("node " {name}));
    let state = match node_name.map(|name| index.node(&name)) {
        Some(Some(status)) if !status.ready => ", which is not ready",
        Some(None) if coverage.is_listed(NODES, "") => ", which no longer exists",
        _ => "",
    };
    let is_detaching = attachment.object.uid == entry.object.uid;
    let (opening, step) = if is_detaching {
        (
            text!("stays until the CSI driver has detached its volume from " {place} {state} "."),
            "Read the log of the CSI driver's external-attacher.",
        )
    } else {
        (
            text!(
                "is held by " {attachment} ", which attaches it to " {place} {state} "."
            ),
            "If no pod on that node still uses the volume, delete the VolumeAttachment.",
        )
    };
    let keep = " Leave the finalizers in place, or a second node could write to it.";
    RootCause::new(
        Reason::VolumeAttached,
        text!("the volume is still attached to " {place}),
        text!({opening} {error.as_ref().map(|error| text!(" On the attachment, " {error} "."))}),
        look_at(attachment, text!({step} {keep})),
    )
    .blocked_by((!is_detaching).then_some(attachment).into_iter().chain(node))
    .with_precedence(if error.is_some() {
        Precedence::ReportedFailure
    } else {
        Precedence::InUse
    })
}

/// The snapshot controller names a content after its snapshot.
pub fn snapshot_waits<'a>(snapshot: Entry, investigation: &Investigation<'a, '_>) -> Vec<Wait<'a>> {
    let name = format!("snapcontent-{}", snapshot.object.uid_text());
    let content = investigation.index.named(VOLUME_SNAPSHOT_CONTENTS, "", &name);
    Vec::from_iter(content.filter(|it| it.object.deletion.is_some()).map(Wait::Object))
}

/// `None` unless it is a storage finalizer for which another object or a node shows the cause.
pub fn finalizer<'a>(
    entry: Entry<'a>,
    name: &str,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    if entry.api.resource == VOLUME_ATTACHMENTS && name.starts_with(ATTACHER) {
        return Some(attached(entry, entry, investigation));
    }
    if entry.api.resource == PVS && name.starts_with(ATTACHER) {
        return detached(entry, name, investigation);
    }
    (name == SNAPSHOT_SOURCE).then(|| unready_snapshots(entry, investigation)).flatten()
}

/// `None` unless it is known that no VolumeAttachment names the volume, and nothing else is in the way.
fn detached<'a>(
    pv: Entry<'a>,
    finalizer: &str,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let is_last = pv.object.meta.finalizers.iter().all(|it| it == finalizer || it == PV_PROTECTION);
    let is_unattached = is_last
        && read_pv_waits(pv, investigation)?.is_empty()
        && Obstacle::to(Call::on(Operation::Update, pv), investigation).is_none();
    investigation.fully_read().filter(|_| is_unattached)?;
    investigation.cite_field(pv, "No VolumeAttachment names it");
    let name = Text::value(finalizer);
    let cause = RootCause::new(
        Reason::Finalizer,
        text!("finalizer " {name} " is not being removed"),
        text!(
            "is held by the finalizer " {name}
            ", although no VolumeAttachment for it remains."
        ),
        look_at(
            pv,
            "Restart the CSI driver's external-attacher. If it is uninstalled, remove the finalizer only once the storage system shows the volume detached.",
        ),
    );
    let controller = Builtin::of(finalizer).map(|builtin| builtin.controller.to_owned());
    Some(RootCause {
        short_cause: Some(text!("finalizer " {name})),
        finalizer: Some(HoldingFinalizer { name: finalizer.to_owned(), controller }),
        ..cause.inferred()
    })
}

fn unready_snapshots<'a>(
    pvc: Entry,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let (index, namespace) = (investigation.index, pvc.object.namespace());
    let all = investigation.objects(VOLUME_SNAPSHOTS, namespace, Selector::All)?;
    let unready = all.iter().filter(|facts| {
        facts.field(Field::SnapshotSource).is_some_and(|source| **source == *pvc.object.name)
            && facts.field(Field::SnapshotReady).is_none_or(|ready| ready != "true")
    });
    let mut unready: Vec<_> = unready
        .filter_map(|it| Some((index.named(VOLUME_SNAPSHOTS, namespace, &it.name)?, &it.error)))
        .collect();
    unready.sort_by_key(|(snapshot, error)| (error.is_none(), snapshot.address()));
    let &(first, error) = unready.first()?;
    let error = error.clone().map(Statement::Error);
    error.iter().for_each(|error| error.cite(first, investigation));
    let source = text!("its source is " {pvc.object.name} ", and readyToUse is not true");
    investigation.cite_field(first, source);

    let snapshots: Vec<Entry> = unready.iter().map(|(snapshot, _)| *snapshot).collect();
    let advice = text!(
        "Fix the snapshot, or delete it. The PVC then goes, and "
        {DATA_GOES} "."
    );
    let cause = RootCause::new(
        Reason::VolumeInUse,
        text!("VolumeSnapshot " {first.object.name} " is not ready"),
        text!(
            "is the source of " {Text::list(&snapshots)} "."
            {error.as_ref().map(|error| text!(" On " {first.object.name} ", " {error} "."))}
        ),
        look_at(first, advice),
    );
    Some(cause.blocked_by(snapshots).with_precedence(Precedence::InUse))
}
