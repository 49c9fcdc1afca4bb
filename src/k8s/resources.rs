//! The names of resources, as kubectl takes them: the plural, then a dot and the group if it has one.

pub const API_REQUEST_COUNTS: &str = "apirequestcounts.apiserver.openshift.io";
pub const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";
pub const CLUSTER_ROLE_BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";
pub const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
pub const CONFIG_MAPS: &str = "configmaps";
pub const CONTROLLER_REVISIONS: &str = "controllerrevisions.apps";
pub const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub const CRON_JOBS: &str = "cronjobs.batch";
pub const CSRS: &str = "certificatesigningrequests.certificates.k8s.io";
pub const DAEMON_SETS: &str = "daemonsets.apps";
pub const DEPLOYMENTS: &str = "deployments.apps";
pub const ENDPOINT_SLICES: &str = "endpointslices.discovery.k8s.io";
pub const EVENTS: &str = "events";
/// The same objects as [`EVENTS`], through the newer API.
pub const EVENTS_V1: &str = "events.events.k8s.io";
pub const HPAS: &str = "horizontalpodautoscalers.autoscaling";
pub const JOBS: &str = "jobs.batch";
pub const LEASES: &str = "leases.coordination.k8s.io";
pub const MUTATING_WEBHOOKS: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
pub const NAMESPACES: &str = "namespaces";
pub const NODES: &str = "nodes";
pub const PDBS: &str = "poddisruptionbudgets.policy";
pub const PODS: &str = "pods";
pub const PVCS: &str = "persistentvolumeclaims";
pub const PVS: &str = "persistentvolumes";
pub const REPLICA_SETS: &str = "replicasets.apps";
pub const REPLICATION_CONTROLLERS: &str = "replicationcontrollers";
pub const RESOURCE_QUOTAS: &str = "resourcequotas";
pub const ROLE_BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";
pub const ROLES: &str = "roles.rbac.authorization.k8s.io";
pub const SECRETS: &str = "secrets";
pub const SERVICES: &str = "services";
pub const STATEFUL_SETS: &str = "statefulsets.apps";
pub const STORAGE_CLASSES: &str = "storageclasses.storage.k8s.io";
pub const VALIDATING_WEBHOOKS: &str =
    "validatingwebhookconfigurations.admissionregistration.k8s.io";
pub const VOLUME_ATTACHMENTS: &str = "volumeattachments.storage.k8s.io";
pub const VOLUME_SNAPSHOTS: &str = "volumesnapshots.snapshot.storage.k8s.io";
pub const VOLUME_SNAPSHOT_CONTENTS: &str = "volumesnapshotcontents.snapshot.storage.k8s.io";

/// The namespace of the Leases that kubelets renew.
pub const NODE_LEASES: &str = "kube-node-lease";

/// These keep a number of identical pods running.
pub const REPLICATORS: [&str; 2] = [REPLICA_SETS, REPLICATION_CONTROLLERS];
/// These record one version of a workload's pod template.
pub const REVISIONS: [&str; 2] = [REPLICA_SETS, CONTROLLER_REVISIONS];
pub const WORKLOADS: [&str; 3] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS];

/// The groups with a dot that the API server itself serves. Others under `k8s.io`, such as the
/// Gateway API's, come from CRDs or aggregated APIs.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// The plural and the group of a resource such as `deployments.apps`.
pub fn split(resource: &str) -> (&str, &str) {
    resource.split_once('.').unwrap_or((resource, ""))
}

/// A CRD's group must have a dot. Some built-in groups have one too.
pub fn may_have_crd(group: &str) -> bool {
    group.contains('.')
}

/// Whether a CRD or an aggregated API serves it, and not Kubernetes itself.
pub fn is_custom_resource(resource: &str) -> bool {
    let (_, group) = split(resource);
    may_have_crd(group) && !BUILT_IN_GROUPS.contains(&group)
}

/// Its status is worked out from other objects.
pub fn has_derived_status(resource: &str) -> bool {
    WORKLOADS.contains(&resource)
        || REPLICATORS.contains(&resource)
        || [JOBS, RESOURCE_QUOTAS, PDBS, HPAS].contains(&resource)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_under_k8s_io_is_a_custom_resource() {
        for resource in [PODS, DEPLOYMENTS, LEASES, CRDS, "ingresses.networking.k8s.io"] {
            assert!(!is_custom_resource(resource), "{resource}");
        }
        for resource in
            [VOLUME_SNAPSHOTS, "gateways.gateway.networking.k8s.io", "widgets.example.com"]
        {
            assert!(is_custom_resource(resource), "{resource}");
        }
    }
}
