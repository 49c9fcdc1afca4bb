//! A pod waits for its PVCs to be bound, and for its volumes to be attached and mounted.

use super::{WaitingPod, held_up};
use crate::evidence::Investigation;
use crate::finding::fix::{Advice, kubectl, kubectl_on};
use crate::finding::text::text;
use crate::k8s::resources::PVCS;
use crate::model::Name;
use crate::model::facts::Field;
use crate::model::message::Message;
use crate::model::pod::Phase;
use crate::model::table::Entry;
use crate::model::workload::Workload;
use crate::waits::cause::{RootCause, look_at};

const FAILED_ATTACH: &str = "FailedAttachVolume";
const FAILED_MOUNT: &str = "FailedMount";
const RECREATE: &str = r#"{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}"#;

/// For a pod without a node, of which the scheduler says `message`.
pub(super) fn blocks_scheduling<'a>(
    pod: &WaitingPod<'a, '_>,
    message: &Message,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    if message.contains("ReadWriteOncePod")
        && let Some(shared) = shared_with_old_pod(pod)
    {
        return Some(held_by_old_pod(pod, shared, message));
    }
    // A PVC that waits for its first consumer is Pending too while no node fits the pod.
    let blames_pvc = message.to_parse().to_lowercase().contains("persistentvolumeclaim")
        || message.contains("VolumeBinding");
    let mut claims = pod.entry.object.claims().filter(|_| blames_pvc);
    claims.find_map(|name| unbound_pvc(pod, &name, message, investigation))
}

fn unbound_pvc<'a>(
    pod: &WaitingPod,
    name: &Name,
    message: &Message,
    investigation: &mut Investigation<'a, '_>,
) -> Option<RootCause<'a>> {
    let Some(pvc) = investigation.index.named(PVCS, pod.entry.object.namespace(), name) else {
        return message.contains(&format!("\"{name}\" not found")).then(|| {
            let state = text!("needs PVC " {name} ", which does not exist");
            let fix = pod.look("Create the PVC, or correct its name in the pod template.");
            held_up("a missing PVC", state, message, fix)
        });
    };
    if investigation.object(pvc)?.phase? != "Pending" {
        return None;
    }
    investigation.cite_field(pvc, "Its phase is Pending");
    let events = investigation.events(pvc).unwrap_or_default();
    if let Some(event) = events.iter().find(|event| event.warning).or(events.first()) {
        investigation.cite_event(event);
    }
    let state = text!("needs PVC " {name} ", which is Pending");
    let fix = look_at(pvc, "Check the PVC's StorageClass and its provisioner.");
    Some(held_up("a pending PVC", state, message, fix).blocked_by([pvc]))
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
    Some(held_up(
        "a volume that does not mount",
        "cannot attach or mount a volume",
        &reasons.find_map(|reason| pod.cite_warning(&[reason], investigation))?,
        pod.look("Create the ConfigMap or Secret that the volume names, or fix its storage."),
    ))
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
