//! The words for a pod that waits.

use super::wording::{Wording, wording};
use crate::checks::advice::{fix, kubectl, kubectl_on};
use crate::checks::stuck_rollout::diagnosis::Template;
use crate::checks::stuck_rollout::hold::{HeldPod, Hold};
use crate::checks::stuck_rollout::suspects::Rollout;
use crate::finding::Fix;
use crate::format::{count, time};
use crate::model::facts::ContainerFacts;
use crate::model::table::Entry;
use crate::model::workload::{Workload, WorkloadKind};

const RECREATE: &str = r#"{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}"#;

pub fn held(held: &HeldPod, rollout: &Rollout) -> Wording {
    let HeldPod { entry, hold, .. } = held;
    let pod = entry.object.pod();
    let node = pod.and_then(|pod| pod.node.as_ref());
    let reason = pod.and_then(|pod| pod.common.waiting.as_deref()).unwrap_or("the kubelet");
    let look = |text: &str| fix(text, kubectl_on("describe", *entry, &[]));
    let (obstacle, state, fix) = match hold {
        Hold::NodeDown(node) => (
            "a node that is not ready",
            "cannot go on, since that node is not ready".into(),
            fix(
                "Bring the node back. If it is gone for good, make sure that it is powered off, and then taint it node.kubernetes.io/out-of-service.",
                kubectl_on("describe", *node, &[]),
            ),
        ),
        Hold::Terminating => (
            "termination",
            "is past its grace period and has not gone".into(),
            look("Find out what keeps the pod from going: its finalizers, or its kubelet."),
        ),
        Hold::NotScheduled => (
            "the scheduler",
            "has had no verdict from a scheduler".into(),
            look("Check that the scheduler in the pod's schedulerName runs."),
        ),
        Hold::SchedulingGates => (
            reason,
            "has scheduling gates".into(),
            look("Find out why the controller that owns the gate has not removed it."),
        ),
        Hold::NoNodeFits => (
            "Unschedulable",
            "fits no node".into(),
            look(
                "Add or free a node that fits, or change the pod's requests, affinity or tolerations.",
            ),
        ),
        Hold::HostPortTaken => (
            "a host port in use",
            "needs a host port that is taken".into(),
            look(
                "Free the port or choose another. If an old pod of this workload has it, set maxSurge to 0 and maxUnavailable to 1 or more, so that it stops first.",
            ),
        ),
        Hold::KeptApart => (
            "anti-affinity or topology spread",
            "fits no node while the old pods run".into(),
            look(
                "If the rule keeps this workload's own pods apart, an old pod must stop first: set maxUnavailable to 1 or more, or add pod-template-hash to the rule's matchLabelKeys. Otherwise add a node that fits.",
            ),
        ),
        Hold::PvcMissing(pvc) => (
            "a missing PVC",
            format!("needs PVC {pvc}, which does not exist"),
            look("Create the PVC, or correct its name in the pod template."),
        ),
        Hold::PvcPending(pvc) => (
            "a pending PVC",
            format!("needs PVC {}, which is Pending", pvc.object.name),
            fix(
                "Check the PVC's StorageClass and its provisioner.",
                kubectl_on("describe", *pvc, &[]),
            ),
        ),
        Hold::VolumeOfOldPod { pvc, old_pod, .. } => (
            "a volume that the old pod holds",
            format!(
                "needs PVC {pvc}, which the old pod {} keeps until the new one is ready",
                old_pod.object.name
            ),
            stop_old_pod_first(rollout),
        ),
        Hold::VolumeAttachedElsewhere => (
            "a volume attached to another node",
            "needs a volume that is attached to another node".into(),
            fix(
                "Find the pod or node that still has the volume. Pods on several nodes cannot share a ReadWriteOnce volume.",
                kubectl("", &["get", "volumeattachments"]),
            ),
        ),
        Hold::Mount => (
            "a volume that does not mount",
            "cannot attach or mount a volume".into(),
            look("Create the ConfigMap or Secret that the volume names, or fix its storage."),
        ),
        Hold::Sandbox => (
            "a sandbox that is not created",
            "gets no sandbox".into(),
            look(
                "Check the node's network plugin and container runtime, and whether it has run out of addresses.",
            ),
        ),
        Hold::Image => (
            reason,
            "cannot pull its image".into(),
            look(
                "Check the image's name and tag, the pull secret, and that the node reaches the registry.",
            ),
        ),
        Hold::ContainerConfig => (
            reason,
            "cannot create or start a container".into(),
            look(
                "Create the ConfigMap, Secret or key that the container needs, or correct its command or security context.",
            ),
        ),
        Hold::CrashLoop(None) => (
            "CrashLoopBackOff",
            "keeps crashing".into(),
            look("Read the log of its last run, with kubectl logs --previous."),
        ),
        Hold::CrashLoop(Some(container)) => (
            "CrashLoopBackOff",
            crashes(*entry, container),
            fix(
                "Read the log of its last run.",
                kubectl_on(
                    "logs",
                    *entry,
                    &[&format!("--container={}", container.name), "--previous"],
                ),
            ),
        ),
        Hold::InitContainer(name) => (
            "an init container",
            format!("waits for its init container {name}"),
            fix(
                "Read that container's log.",
                kubectl_on("logs", *entry, &[&format!("--container={name}")]),
            ),
        ),
        Hold::ReadinessGate => (
            "a readiness gate",
            "waits for a readiness gate".into(),
            look("Check the controller that sets the gate's condition."),
        ),
        Hold::Probe => (
            "a readiness probe that does not pass",
            "runs, but a startup or readiness probe does not pass".into(),
            look("Check the probe's port and path, and the container's log."),
        ),
        Hold::Unknown => (
            reason,
            "has not started".into(),
            look("Read the pod's events, and the kubelet's log on its node."),
        ),
    };
    let place = node.map(|node| format!(" on node {node}")).unwrap_or_default();
    let cause = format!("Pod {}{place} {state}", entry.object.name);
    wording(format!("pods held up by {obstacle}"), cause, fix)
}

fn crashes(pod: Entry, container: &ContainerFacts) -> String {
    let ContainerFacts { restarts, ref last_exit, .. } = *container;
    let mut text = "keeps crashing".to_owned();
    if restarts > 0 {
        text += &format!(", with {}", count(restarts.into(), "restart"));
        text.extend(pod.object.created().map(|at| format!(" since it was made at {}", time(at))));
    }
    text.extend(
        last_exit
            .as_ref()
            .map(|exit| format!(". Its last exit code was {} ({})", exit.code, exit.reason)),
    );
    text
}

fn stop_old_pod_first(rollout: &Rollout) -> Fix {
    let describe = kubectl_on("describe", rollout.entry, &[]);
    match rollout.workload {
        Some(Workload { desired: 1, .. }) => fix(
            "Set the strategy to Recreate, in the manifest too, so that the old pod stops first. The workload is then down for a moment at each rollout, starting with this one.",
            kubectl_on("patch", rollout.entry, &["--type=merge", "-p", RECREATE]),
        ),
        Some(_) => fix(
            "Several replicas cannot rely on one ReadWriteOnce volume. Run one replica with the Recreate strategy, or use a ReadWriteMany volume or a StatefulSet.",
            describe,
        ),
        None => fix("Use a strategy that stops the old pod first, such as Recreate.", describe),
    }
}

pub fn template_advice(template: Template, rollout: &Rollout) -> &'static str {
    let is_stateful = rollout.workload.is_some_and(|set| set.kind == WorkloadKind::StatefulSet);
    match template {
        Template::NewOneFails if is_stateful => {
            " Only the new template's pods fail. To go back, use kubectl rollout undo, and then delete the waiting pod, which a StatefulSet does not replace by itself."
        }
        Template::NewOneFails => {
            " Only the new template's pods fail. To go back, use kubectl rollout undo."
        }
        Template::PodIsOutdated => {
            " This pod still has an earlier template, and a StatefulSet does not replace a pod that is not ready. If the current template fixes the fault, delete the pod."
        }
        Template::NotImplicated => "",
    }
}
