//! What ties a PVC to pods, and a PersistentVolume to its PVC and its attachments.

use hashbrown::HashMap;

use crate::evidence::Investigation;
use crate::k8s::finalizers::{ATTACHER, PV_PROTECTION, PVC_PROTECTION};
use crate::k8s::resources::{PODS, PVCS, PVS, VOLUME_ATTACHMENTS, VOLUME_SNAPSHOTS};
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::facts::{Field, Selector, StatusError};
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::uid::Uid;

/// Each costs a read. The rest are judged by their finalizers alone.
const MAX_VOLUMES: usize = 500;

pub enum Volume<'a> {
    /// With its PVC, if that can be seen.
    Bound(Option<Entry<'a>>),
    /// With the attacher's finalizer.
    Attached(&'a Name, Vec<Entry<'a>>),
    Unused,
}

/// The PersistentVolumes among the suspects, as far as they can be read.
pub fn read<'a>(
    suspects: impl Iterator<Item = Entry<'a>>,
    index: &Index<'a>,
    investigation: &mut Investigation,
) -> HashMap<Uid, Volume<'a>> {
    let pvs = suspects.filter(|entry| entry.api.resource == PVS).take(MAX_VOLUMES);
    pvs.filter_map(|pv| Some((pv.object.uid, volume(pv, index, investigation)?))).collect()
}

pub fn volume<'a>(
    pv: Entry<'a>,
    index: &Index<'a>,
    investigation: &mut Investigation,
) -> Option<Volume<'a>> {
    if pv.object.has_finalizer(PV_PROTECTION) {
        let facts = investigation.object(pv)?;
        if facts.phase.as_deref().is_none_or(|phase| phase == "Bound") {
            let claim =
                facts.field(Field::BoundClaimNamespace).zip(facts.field(Field::BoundClaimName));
            return Some(Volume::Bound(
                claim.and_then(|(namespace, name)| index.named(PVCS, namespace, name)),
            ));
        }
    }
    let finalizer = pv.object.meta.finalizers.iter().find(|name| name.starts_with(ATTACHER));
    let Some(finalizer) = finalizer else { return Some(Volume::Unused) };
    let all = investigation.objects(VOLUME_ATTACHMENTS, "", Selector::All).unwrap_or_default();
    let own = all.iter().filter(|facts| {
        facts.field(Field::AttachedVolume).is_some_and(|name| **name == *pv.object.name)
    });
    let mut attachments: Vec<_> =
        own.filter_map(|facts| index.named(VOLUME_ATTACHMENTS, "", &facts.name)).collect();
    attachments.sort_unstable_by_key(|attachment| attachment.address());
    Some(if attachments.is_empty() {
        Volume::Unused
    } else {
        Volume::Attached(finalizer, attachments)
    })
}

/// The VolumeSnapshots of this PVC that are not ready, each with its error. Failed ones come first.
pub fn unready_snapshots<'a>(
    pvc: Entry,
    index: &Index<'a>,
    investigation: &mut Investigation,
) -> Vec<(Entry<'a>, Option<StatusError>)> {
    let namespace = pvc.object.namespace();
    let all = investigation.objects(VOLUME_SNAPSHOTS, namespace, Selector::All).unwrap_or_default();
    let unready = all.iter().filter(|facts| {
        facts.field(Field::SnapshotSource).is_some_and(|source| **source == *pvc.object.name)
            && facts.field(Field::SnapshotReady).is_none_or(|ready| ready != "true")
    });
    let mut snapshots: Vec<_> = unready
        .filter_map(|facts| {
            Some((index.named(VOLUME_SNAPSHOTS, namespace, &facts.name)?, facts.error.clone()))
        })
        .collect();
    snapshots.sort_by_key(|(snapshot, error)| (error.is_none(), snapshot.address()));
    snapshots
}

/// The pods that the protection controller counts for each terminating PVC: every scheduled pod
/// that names it, finished or not, and an ephemeral volume's pod until its kubelet lets it go.
pub fn pvc_users<'a>(
    cluster: &'a Cluster,
    terminating: &[Entry<'a>],
) -> HashMap<Uid, Vec<Entry<'a>>> {
    let protected = terminating.iter().filter(|entry| entry.object.has_finalizer(PVC_PROTECTION));
    let by_name: HashMap<(&str, &str), Entry> =
        protected.map(|pvc| ((pvc.object.namespace().as_str(), &*pvc.object.name), *pvc)).collect();
    let mut users: HashMap<Uid, Vec<Entry>> = HashMap::new();
    if by_name.is_empty() {
        return users;
    }
    for entry in cluster.entries(PODS) {
        let is_scheduled = entry.object.pod().is_some_and(|pod| pod.node.is_some());
        for claim in entry.object.claims().filter(|_| is_scheduled) {
            if let Some(pvc) = by_name.get(&(entry.object.namespace().as_str(), claim.as_str())) {
                users.entry(pvc.object.uid).or_default().push(entry);
            }
        }
    }
    for pvc in by_name.values() {
        users.entry(pvc.object.uid).or_default().extend(ephemeral_user(cluster, *pvc));
    }
    for pods in users.values_mut() {
        pods.sort_unstable_by_key(|pod| pod.address());
        pods.dedup_by_key(|pod| pod.object.uid);
    }
    users
}

/// An ephemeral volume's PVC is controlled by its pod, and named after it.
fn ephemeral_user<'a>(cluster: &'a Cluster, pvc: Entry<'a>) -> Option<Entry<'a>> {
    let pod = cluster.get(PODS, pvc.object.controller()?.uid)?;
    let is_namesake = pvc.object.name.strip_prefix(&*pod.object.name)?.starts_with('-');
    let is_on_node = pod.object.pod()?.node.is_some() && pod.object.grace_seconds() != Some(0);
    (is_namesake && is_on_node).then_some(pod)
}
