//! The clients that a distribution or a cloud installs, and upgrades with the cluster.

use super::control_plane::service_account;

/// Those of AKS, EKS and GKE. A trailing `:` or `-` makes an entry a prefix.
const USERS: [&str; 11] = [
    "aksService",
    "eks:",
    "system:addon-manager",
    "system:cloud-controller-manager",
    "system:cluster-autoscaler",
    "system:clustermetrics",
    "system:gcp-controller-manager",
    "system:gke-",
    "system:kubestore-collector",
    "system:l7-lb-controller",
    "system:managed-certificate-controller",
];

/// The namespaces of OpenShift's release payload, after `openshift-` and before any `-operator`.
/// Optional operators, which are upgraded by themselves, have names such as `openshift-gitops` too.
const PAYLOAD: &str = "apiserver authentication catalogd cloud-controller-manager cloud-credential \
    cloud-network-config-controller cluster-api cluster-csi-drivers cluster-machine-approver \
    cluster-node-tuning cluster-olm cluster-samples cluster-storage cluster-version config console \
    controller-manager dns etcd image-registry infra ingress insights kube-apiserver \
    kube-controller-manager kube-scheduler kube-storage-version-migrator machine-api machine-config \
    monitoring multus network network-diagnostics network-node-identity oauth-apiserver \
    operator-controller operator-lifecycle-manager ovn-kubernetes route-controller-manager sdn \
    service-ca user-workload-monitoring";

/// Whether an upgrade of the cluster replaces the program that calls as this user.
pub fn is_upgraded_with_the_cluster(user: &str) -> bool {
    let Some((namespace, _)) = service_account(user) else {
        let fits = |it: &&str| user == *it || (it.ends_with([':', '-']) && user.starts_with(it));
        return USERS.iter().any(fits);
    };
    let name = namespace.strip_prefix("openshift-");
    let name = name.map(|name| name.strip_suffix("-operator").unwrap_or(name));
    PAYLOAD.split(' ').any(|part| Some(part) == name)
}
