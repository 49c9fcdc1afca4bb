//! Kubernetes' own finalizers, and what the name of any other one says.

use super::control_plane::CONTROLLER_MANAGER;

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";
/// In a Namespace's `spec.finalizers`. The namespace controller removes it once the content is gone.
pub const NAMESPACE_CONTENT: &str = "kubernetes";
pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
/// The Job controller removes it once the kubelet has ended the pod.
pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const PV_PROTECTION: &str = "kubernetes.io/pv-protection";
pub const SNAPSHOT_SOURCE: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
/// The driver's name follows.
pub const ATTACHER: &str = "external-attacher/";

/// Programs that people run. They write a finalizer because a manifest has it, and never remove it.
const CLIENT_TOOLS: &[&str] = &[
    "kubectl",
    "oc",
    "helm",
    "kustomize",
    "k9s",
    "curl",
    "mozilla",
    "hashicorp",
    "terraform",
    "pulumi",
    "before-first-apply",
];

/// One of Kubernetes' own finalizers.
#[derive(Debug)]
pub struct Builtin {
    prefix: &'static str,
    pub controller: &'static str,
    /// Completes "It is removed when".
    pub removed_when: &'static str,
}

const BUILTIN: &[Builtin] = &[
    Builtin {
        prefix: PVC_PROTECTION,
        controller: CONTROLLER_MANAGER,
        removed_when: "no scheduled pod uses the PVC",
    },
    Builtin {
        prefix: PV_PROTECTION,
        controller: CONTROLLER_MANAGER,
        removed_when: "the volume is no longer bound",
    },
    Builtin {
        prefix: JOB_TRACKING,
        controller: CONTROLLER_MANAGER,
        removed_when: "the Job controller has counted the pod",
    },
    Builtin {
        prefix: "kubernetes.io/pv-controller",
        controller: CONTROLLER_MANAGER,
        removed_when: "the disk behind the volume is deleted",
    },
    Builtin {
        prefix: "external-provisioner.volume.kubernetes.io/",
        controller: "the CSI driver's external-provisioner",
        removed_when: "the disk behind the volume is deleted",
    },
    Builtin {
        prefix: ATTACHER,
        controller: "the CSI driver's external-attacher",
        removed_when: "the volume is detached from every node",
    },
    Builtin {
        prefix: "service.kubernetes.io/load-balancer-cleanup",
        controller: "cloud-controller-manager",
        removed_when: "the load balancer is deleted",
    },
    Builtin {
        prefix: "snapshot.storage.kubernetes.io/pvc-as-source",
        controller: "the snapshot controller",
        removed_when: "every VolumeSnapshot of the PVC is ready or gone",
    },
    Builtin {
        prefix: "snapshot.storage.kubernetes.io/volumesnapshot-as-source",
        controller: "the snapshot controller",
        removed_when: "no PVC is being restored from the snapshot",
    },
    Builtin {
        prefix: "snapshot.storage.kubernetes.io/volumesnapshot-bound",
        controller: "the snapshot controller",
        removed_when: "its VolumeSnapshotContent is deleted",
    },
    Builtin {
        prefix: "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound",
        controller: "the CSI driver's external-snapshotter",
        removed_when: "its VolumeSnapshot is deleted, and the storage system has deleted the snapshot",
    },
    Builtin {
        prefix: "provisioner.storage.kubernetes.io/cloning-protection",
        controller: "the CSI driver's external-provisioner",
        removed_when: "no PVC is being cloned from this one",
    },
    Builtin {
        prefix: "networking.k8s.io/service-cidr-finalizer",
        controller: CONTROLLER_MANAGER,
        removed_when: "no Service has an address in the range",
    },
    Builtin {
        prefix: "resource.kubernetes.io/delete-protection",
        controller: CONTROLLER_MANAGER,
        removed_when: "no pod has the claim reserved",
    },
    Builtin {
        prefix: "gateway-exists-finalizer.gateway.networking.k8s.io",
        controller: "the controller that the GatewayClass names",
        removed_when: "no Gateway uses the class",
    },
];

impl Builtin {
    pub fn of(finalizer: &str) -> Option<&'static Self> {
        BUILTIN.iter().find(|builtin| finalizer.starts_with(builtin.prefix))
    }
}

/// The control plane removes it, with no help from an add-on or a driver.
pub fn is_removed_by_kubernetes(finalizer: &str) -> bool {
    matches!(domain(finalizer), "kubernetes.io" | "batch.kubernetes.io")
        || matches!(finalizer, NAMESPACE_CONTENT | ORPHAN | FOREGROUND)
        || domain(finalizer).ends_with(".apiextensions.k8s.io")
}

/// `example.com` of `example.com/cleanup`, and the whole of a name without a path.
pub fn domain(finalizer: &str) -> &str {
    finalizer.split_once('/').map_or(finalizer, |(domain, _)| domain)
}

/// Its name says that it keeps something from being lost, or Kubernetes reserves its domain.
pub fn is_guard(finalizer: &str) -> bool {
    let name = finalizer.to_lowercase();
    let domain = format!(".{}", domain(&name));
    [".kubernetes.io", ".k8s.io"].iter().any(|reserved| domain.ends_with(reserved))
        || ["protect", "in-use", "inuse", "guard", "prevent", "do-not-delete"]
            .iter()
            .any(|word| name.contains(word))
}

/// Whether a field manager is a program that people run, and no controller.
pub fn is_client_tool(manager: &str) -> bool {
    let manager = manager.to_lowercase();
    let mut rests = CLIENT_TOOLS.iter().filter_map(|tool| manager.strip_prefix(tool));
    rests.any(|rest| {
        (rest.is_empty() || rest.starts_with(['-', '.']))
            && !rest.ends_with("controller")
            && !rest.ends_with("operator")
    })
}
