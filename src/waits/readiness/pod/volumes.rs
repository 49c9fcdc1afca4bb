//! A pod waits for its PVCs to be bound, and for its volumes to be attached and mounted.

use super::{WaitingPod, held_up};
use crate::evidence::Investigation;
use crate::finding::ObjectRef;
use crate::finding::fix::{Advice, kubectl, kubectl_on};
use crate::finding::text::text;
use crate::k8s::resources::{PVCS, STORAGE_CLASSES};
use crate::model::Name;
use crate::model::facts::Field;
use crate::model::message::Message;
use crate::model::ownership::Index;
use crate::model::pod::Phase;
use crate::model::table::Entry;
use crate::model::workload::Workload;
use crate::waits::cause::{RootCause, look_at};
use crate::waits::readiness::claim::missing_class;

const FAILED_ATTACH: &str = "FailedAttachVolume";
const FAILED_MOUNT: &str = "FailedMount";
const RECREATE: &str = r#"{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}"#;

/// For a pod without a node, of which the scheduler says `message`.
pub(super) fn blocks_scheduling<'a>(
    pod: &WaitingPod<'a, '_>,
    message: &Message,
) -> Option<RootCause<'a>> {
    if message.contains("ReadWriteOncePod")
        && let Some(shared) = shared_with_old_pod(pod)
    {
        return Some(held_by_old_pod(pod, shared, message));
    }
    let name = pod
        .entry
        .object
        .claims()
        .find(|name| message.contains(&format!("\"{name}\" not found")))?;
    let state = text!("needs PVC " {name} ", which does not exist");
    let fix = pod.look("Create the PVC, or correct its name in the pod template.");
    let missing =
        ObjectRef::new("v1", "PersistentVolumeClaim", pod.entry.object.namespace(), &name);
    Some(RootCause { below: vec![missing], ..held_up("a missing PVC", state, message, fix) })
}

/// Of a pod that has not started. `owned` has the PVCs of its ephemeral volumes.
pub fn pending_pvcs<'a>(pod: Entry, owned: &[Entry<'a>], index: &Index<'a>) -> Vec<Entry<'a>> {
    if pod.object.pod().is_none_or(|pod| pod.phase != Phase::Pending) {
        return Vec::new();
    }
    let named =
        pod.object.claims().filter_map(|name| index.named(PVCS, pod.object.namespace(), &name));
    named.chain(owned.iter().copied()).filter(|pvc| pvc.object.pending_pvc().is_some()).collect()
}

/// The first of the pod's Pending PVCs that it waits for. One that waits for its first consumer is
/// Pending too while no node fits the pod, so the scheduler decides where the model cannot.
pub fn unbound_pvc<'a>(
    pod: Entry,
    pending: &[Entry<'a>],
    investigation: &mut Investigation,
) -> Option<Entry<'a>> {
    let has_node = pod.object.pod()?.node.is_some();
    let is_awaited = |entry: &&Entry| {
        let pvc = entry.object.pending_pvc();
        has_node
            || pvc.is_some_and(|pvc| pvc.has_node || missing_class(pvc, investigation).is_some())
    };
    if let Some(pvc) = pending.iter().find(is_awaited) {
        return Some(*pvc);
    }
    pending.first()?;
    let facts = investigation.object(pod)?;
    let verdict = facts.condition("PodScheduled").filter(|condition| {
        let message = condition.message.to_parse().to_lowercase();
        ["unbound", "volumebinding", "volumes to bind"].iter().any(|words| message.contains(words))
    })?;
    investigation.cite_condition(pod, verdict);
    let binds_late = |entry: &Entry| {
        let class = entry.object.pending_pvc().and_then(|pvc| pvc.class.as_ref());
        let class = class.and_then(|name| investigation.index.named(STORAGE_CLASSES, "", name));
        let facts = class.and_then(|class| investigation.object(class));
        facts.is_some_and(|it| {
            it.field(Field::BindingMode).is_some_and(|it| it == "WaitForFirstConsumer")
        })
    };
    pending.iter().copied().min_by_key(binds_late)
}

/// For a pod that has a node, and no container yet.
pub(super) fn blocks_start<'a>(
    pod: &WaitingPod<'a, '_>,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let attach = pod.warning(&[FAILED_ATTACH]);
    if let Some(event) = attach.filter(|event| event.message.contains("Multi-Attach")) {
        investigation.cite_event(event);
        return Some(match shared_with_old_pod(pod) {
            Some(shared) => held_by_old_pod(pod, shared, &event.message),
            None => held_up(
                "a volume attached to another node",
                "needs a volume that is attached to another node",
                &event.message,
                Advice::look(
                    "Find the pod or node that still has the volume. Pods on several nodes cannot share a ReadWriteOnce volume.",
                    kubectl("", &["get", "volumeattachments"]),
                ),
            ),
        });
    }
    // The Multi-Attach Event is written once, and expires after an hour.
    if attach.is_none()
        && let Some(cause) = on_another_node(pod, investigation)
    {
        return Some(cause);
    }
    let mut reasons = [FAILED_ATTACH, FAILED_MOUNT, "FailedMapVolume"].into_iter();
    let message = reasons.find_map(|reason| pod.cite_warning(&[reason], investigation))?;
    let cause = held_up(
        "a volume that does not mount",
        "cannot attach or mount a volume",
        &message,
        pod.look("Create the ConfigMap or Secret that the volume names, or fix its storage."),
    );
    Some(pod.lacking_config(cause, &message))
}

fn on_another_node<'a>(
    pod: &WaitingPod<'a, '_>,
    investigation: &mut Investigation,
) -> Option<RootCause<'a>> {
    let (name, old_pod) = shared_with_old_pod(pod)?;
    let mount = pod.warning(&[FAILED_MOUNT]);
    let has_other_cause = mount.is_some_and(|event| event.message.contains("MountVolume."));
    if has_other_cause || old_pod.object.pod()?.node == pod.pod.node {
        return None;
    }
    let pvc = investigation.index.named(PVCS, pod.entry.object.namespace(), &name)?;
    if !investigation.object(pvc)?.values(Field::AccessMode).eq(["ReadWriteOnce"]) {
        return None;
    }
    investigation.cite_field(pvc, "Its only access mode is ReadWriteOnce");
    Some(held_by_old_pod(pod, (name, old_pod), &Message::default()).inferred())
}

/// A PVC that the pod shares with a running pod of an earlier revision, and that pod.
fn shared_with_old_pod<'a>(pod: &WaitingPod<'a, '_>) -> Option<(Name, Entry<'a>)> {
    pod.old_pods().find_map(|old| {
        old.object.pod().filter(|old| old.phase == Phase::Running)?;
        let is_shared = |claim: &Name| pod.entry.object.claims().any(|own| own == *claim);
        Some((old.object.claims().find(is_shared)?, old))
    })
}

/// The two pods wait for each other.
fn held_by_old_pod<'a>(
    pod: &WaitingPod,
    (pvc, old_pod): (Name, Entry<'a>),
    message: &Message,
) -> RootCause<'a> {
    let workload = pod.rollout.entry;
    let fix = match pod.rollout.workload {
        Some(Workload { desired: 1, .. }) => Advice::repair(
            "Set the strategy to Recreate, in the manifest too, so that the old pod stops first. The workload is then down for a moment at each rollout, starting with this one.",
            kubectl_on("patch", workload, &["--type=merge", "-p", RECREATE]),
        ),
        Some(_) => look_at(
            workload,
            "Several replicas cannot rely on one ReadWriteOnce volume. Run one replica with the Recreate strategy, or use a ReadWriteMany volume or a StatefulSet.",
        ),
        None => look_at(workload, "Use a strategy that stops the old pod first, such as Recreate."),
    };
    let state = text!(
        "needs PVC " {pvc} ", which the old pod " {old_pod.object.name}
        " keeps until the new one is ready"
    );
    held_up("a volume that the old pod holds", state, message, fix).blocked_by([old_pod])
}
