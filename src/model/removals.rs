//! The built-in API versions that Kubernetes has removed, and what replaces them.
//!
//! The server's own word on a removal comes first. This table adds the replacement, and knows
//! the APIs that are already gone, about which the server says nothing.

use super::api_use::{ApiName, Release};

#[derive(Debug)]
pub struct Removal {
    pub group: &'static str,
    pub version: &'static str,
    pub resources: &'static [&'static str],
    pub removed_in: Release,
    /// The apiVersion to move to, if there is one.
    pub replacement: Option<&'static str>,
}

/// Group, version, resources, the minor release that removes them, and the replacement.
type Row = (&'static str, &'static str, &'static [&'static str], u16, &'static str);

const APPS: &[&str] =
    &["deployments", "daemonsets", "replicasets", "statefulsets", "controllerrevisions"];
const FLOW: &str = "flowcontrol.apiserver.k8s.io";
const FLOW_RESOURCES: &[&str] = &["flowschemas", "prioritylevelconfigurations"];
const FLOW_V1: &str = "flowcontrol.apiserver.k8s.io/v1";
const REVIEWS: &[&str] = &[
    "subjectaccessreviews",
    "localsubjectaccessreviews",
    "selfsubjectaccessreviews",
    "selfsubjectrulesreviews",
];
const ROLES: &[&str] = &["roles", "rolebindings", "clusterroles", "clusterrolebindings"];
const STORAGE: &[&str] = &["csidrivers", "csinodes", "storageclasses", "volumeattachments"];
const WEBHOOKS: &[&str] = &["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("extensions", "v1beta1", &["deployments", "daemonsets", "replicasets"], 16, "apps/v1"),
    ("extensions", "v1beta1", &["networkpolicies"], 16, "networking.k8s.io/v1"),
    ("extensions", "v1beta1", &["podsecuritypolicies"], 16, ""),
    ("apps", "v1beta1", &["deployments", "statefulsets", "controllerrevisions"], 16, "apps/v1"),
    ("apps", "v1beta2", APPS, 16, "apps/v1"),
    ("admissionregistration.k8s.io", "v1beta1", WEBHOOKS, 22, "admissionregistration.k8s.io/v1"),
    ("apiextensions.k8s.io", "v1beta1", &["customresourcedefinitions"], 22, "apiextensions.k8s.io/v1"),
    ("apiregistration.k8s.io", "v1beta1", &["apiservices"], 22, "apiregistration.k8s.io/v1"),
    ("authentication.k8s.io", "v1beta1", &["tokenreviews"], 22, "authentication.k8s.io/v1"),
    ("authorization.k8s.io", "v1beta1", REVIEWS, 22, "authorization.k8s.io/v1"),
    ("certificates.k8s.io", "v1beta1", &["certificatesigningrequests"], 22, "certificates.k8s.io/v1"),
    ("coordination.k8s.io", "v1beta1", &["leases"], 22, "coordination.k8s.io/v1"),
    ("extensions", "v1beta1", &["ingresses"], 22, "networking.k8s.io/v1"),
    ("networking.k8s.io", "v1beta1", &["ingresses", "ingressclasses"], 22, "networking.k8s.io/v1"),
    ("rbac.authorization.k8s.io", "v1beta1", ROLES, 22, "rbac.authorization.k8s.io/v1"),
    ("scheduling.k8s.io", "v1beta1", &["priorityclasses"], 22, "scheduling.k8s.io/v1"),
    ("storage.k8s.io", "v1beta1", STORAGE, 22, "storage.k8s.io/v1"),
    ("autoscaling", "v2beta1", &["horizontalpodautoscalers"], 25, "autoscaling/v2"),
    ("batch", "v1beta1", &["cronjobs"], 25, "batch/v1"),
    ("discovery.k8s.io", "v1beta1", &["endpointslices"], 25, "discovery.k8s.io/v1"),
    ("events.k8s.io", "v1beta1", &["events"], 25, "events.k8s.io/v1"),
    ("node.k8s.io", "v1beta1", &["runtimeclasses"], 25, "node.k8s.io/v1"),
    ("policy", "v1beta1", &["poddisruptionbudgets"], 25, "policy/v1"),
    ("policy", "v1beta1", &["podsecuritypolicies"], 25, ""),
    ("autoscaling", "v2beta2", &["horizontalpodautoscalers"], 26, "autoscaling/v2"),
    (FLOW, "v1beta1", FLOW_RESOURCES, 26, FLOW_V1),
    ("storage.k8s.io", "v1beta1", &["csistoragecapacities"], 27, "storage.k8s.io/v1"),
    (FLOW, "v1beta2", FLOW_RESOURCES, 29, FLOW_V1),
    (FLOW, "v1beta3", FLOW_RESOURCES, 32, FLOW_V1),
];

pub fn all() -> impl Iterator<Item = Removal> {
    ROWS.iter().map(|&(group, version, resources, minor, replacement)| Removal {
        group,
        version,
        resources,
        removed_in: Release::v1(minor),
        replacement: Some(replacement).filter(|text| !text.is_empty()),
    })
}

pub fn find(group: &str, version: &str, resource: &str) -> Option<Removal> {
    // Nearly every request in an audit log is for a stable version, so leave at once.
    if !version.contains("beta") {
        return None;
    }
    all().find(|row| {
        row.version == version && row.group == group && row.resources.contains(&resource)
    })
}

pub fn of(api: &ApiName) -> Option<Removal> {
    find(&api.group, &api.version, &api.resource)
}
