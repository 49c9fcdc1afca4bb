//! The built-in API versions that Kubernetes has removed or plans to remove, and what replaces them.
//!
//! The server's own word on a removal comes first. This table adds the replacement, and knows
//! the APIs that are already gone, about which the server says nothing.
//!
//! The releases are those in k8s.io/api's `zz_generated.prerelease-lifecycle.go` files, as of
//! v0.37.0-beta.0. Where an alpha type was deleted sooner than planned, it is the first release without it.

use super::release::Release;

/// The last release for which any removal is planned. Of a later one the table can say nothing.
pub const LAST_RELEASE: Release = Release::v1(43);
/// The release that the table was taken from. An API that goes later may still get a replacement.
pub const AS_OF: Release = Release::v1(37);
pub const ENDPOINTS_DEPRECATED_IN: Release = Release::v1(33);
/// From OpenShift 4.18 on, APIRequestCounts cover only the served APIs in its own table of removals.
pub const REQUEST_COUNTS_PARTIAL_SINCE: Release = Release::v1(31);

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

const ADMISSION: &str = "admissionregistration.k8s.io";
const ADMISSION_V1: &str = "admissionregistration.k8s.io/v1";
const ADDRESSES: &[&str] = &["ipaddresses", "servicecidrs"];
const DEVICES: &[&str] =
    &["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"];
const MUTATING_POLICIES: &[&str] =
    &["mutatingadmissionpolicies", "mutatingadmissionpolicybindings"];
const VALIDATING_POLICIES: &[&str] =
    &["validatingadmissionpolicies", "validatingadmissionpolicybindings"];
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
    (ADMISSION, "v1beta1", WEBHOOKS, 22, ADMISSION_V1),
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
    ("authentication.k8s.io", "v1beta1", &["selfsubjectreviews"], 33, "authentication.k8s.io/v1"),
    (ADMISSION, "v1beta1", VALIDATING_POLICIES, 34, ADMISSION_V1),
    ("networking.k8s.io", "v1beta1", ADDRESSES, 37, "networking.k8s.io/v1"),
    ("storage.k8s.io", "v1beta1", &["volumeattributesclasses"], 37, "storage.k8s.io/v1"),
    ("resource.k8s.io", "v1beta1", DEVICES, 38, "resource.k8s.io/v1"),
    ("coordination.k8s.io", "v1beta1", &["leasecandidates"], 39, ""),
    ("resource.k8s.io", "v1beta2", DEVICES, 39, "resource.k8s.io/v1"),
    (ADMISSION, "v1beta1", MUTATING_POLICIES, 40, ADMISSION_V1),
    ("certificates.k8s.io", "v1beta1", &["clustertrustbundles", "podcertificaterequests"], 40, "certificates.k8s.io/v1"),
    ("storagemigration.k8s.io", "v1beta1", &["storageversionmigrations"], 40, "storagemigration.k8s.io/v1"),
    ("resource.k8s.io", "v1beta2", &["devicetaintrules"], 42, "resource.k8s.io/v1"),
    ("scheduling.k8s.io", "v1beta1", &["podgroups", "workloads"], 43, ""),

    ("settings.k8s.io", "v1alpha1", &["podpresets"], 20, ""),
    ("batch", "v2alpha1", &["cronjobs"], 21, "batch/v1"),
    ("discovery.k8s.io", "v1alpha1", &["endpointslices"], 21, "discovery.k8s.io/v1"),
    (FLOW, "v1alpha1", FLOW_RESOURCES, 21, FLOW_V1),
    ("rbac.authorization.k8s.io", "v1alpha1", ROLES, 23, "rbac.authorization.k8s.io/v1"),
    ("scheduling.k8s.io", "v1alpha1", &["priorityclasses"], 23, "scheduling.k8s.io/v1"),
    ("node.k8s.io", "v1alpha1", &["runtimeclasses"], 24, "node.k8s.io/v1"),
    ("storage.k8s.io", "v1alpha1", &["csistoragecapacities", "volumeattachments"], 24, "storage.k8s.io/v1"),
    ("resource.k8s.io", "v1alpha1", &["resourceclaims", "resourceclaimtemplates"], 27, "resource.k8s.io/v1"),
    ("resource.k8s.io", "v1alpha1", &["resourceclasses", "podschedulings"], 27, ""),
    ("networking.k8s.io", "v1alpha1", &["clustercidrs"], 29, ""),
    ("resource.k8s.io", "v1alpha2", &["resourceclaims", "resourceclaimtemplates", "resourceslices"], 31, "resource.k8s.io/v1"),
    ("resource.k8s.io", "v1alpha2", &["resourceclasses", "resourceclaimparameters", "resourceclassparameters", "podschedulingcontexts"], 31, ""),
    ("resource.k8s.io", "v1alpha3", &["podschedulingcontexts"], 32, ""),
    (ADMISSION, "v1alpha1", VALIDATING_POLICIES, 32, ADMISSION_V1),
    ("authentication.k8s.io", "v1alpha1", &["selfsubjectreviews"], 32, "authentication.k8s.io/v1"),
    ("coordination.k8s.io", "v1alpha1", &["leasecandidates"], 32, "coordination.k8s.io/v1beta1"),
    ("networking.k8s.io", "v1alpha1", ADDRESSES, 33, "networking.k8s.io/v1"),
    ("resource.k8s.io", "v1alpha3", DEVICES, 34, "resource.k8s.io/v1"),
    ("certificates.k8s.io", "v1alpha1", &["podcertificaterequests"], 35, "certificates.k8s.io/v1"),
    ("storage.k8s.io", "v1alpha1", &["volumeattributesclasses"], 35, "storage.k8s.io/v1"),
    ("storagemigration.k8s.io", "v1alpha1", &["storageversionmigrations"], 35, "storagemigration.k8s.io/v1"),
    ("scheduling.k8s.io", "v1alpha1", &["workloads"], 36, "scheduling.k8s.io/v1beta1"),
    ("scheduling.k8s.io", "v1alpha2", &["podgroups", "workloads"], 37, "scheduling.k8s.io/v1beta1"),
    ("certificates.k8s.io", "v1alpha1", &["clustertrustbundles"], 37, "certificates.k8s.io/v1"),
    (ADMISSION, "v1alpha1", MUTATING_POLICIES, 38, ADMISSION_V1),
    ("coordination.k8s.io", "v1alpha2", &["leasecandidates"], 38, "coordination.k8s.io/v1beta1"),
    ("resource.k8s.io", "v1alpha3", &["devicetaintrules"], 39, "resource.k8s.io/v1"),
    ("resource.k8s.io", "v1alpha3", &["resourcepoolstatusrequests"], 42, ""),
    ("lifecycle.k8s.io", "v1alpha1", &["evictions", "evictionrequests"], 43, ""),
];

/// A core API that is deprecated, with no removal planned.
pub struct Deprecation {
    resource: &'static str,
    pub since: Release,
    pub replacement: Option<&'static str>,
}

const DEPRECATIONS: &[Deprecation] = &[
    Deprecation { resource: "componentstatuses", since: Release::v1(19), replacement: None },
    Deprecation {
        resource: "endpoints",
        since: ENDPOINTS_DEPRECATED_IN,
        replacement: Some("discovery.k8s.io/v1 endpointslices"),
    },
];

pub fn deprecation(group: &str, version: &str, resource: &str) -> Option<&'static Deprecation> {
    DEPRECATIONS.iter().find(|row| row.resource == resource && group.is_empty() && version == "v1")
}

/// Whether it has a removal or a deprecation.
pub fn is_listed(group: &str, version: &str, resource: &str) -> bool {
    find(group, version, resource).is_some() || deprecation(group, version, resource).is_some()
}

/// An alpha or a beta version.
pub fn is_unstable(version: &str) -> bool {
    version.len() > "v1".len() && (version.contains("beta") || version.contains("alpha"))
}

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
    if !is_unstable(version) {
        return None;
    }
    all().find(|row| {
        row.version == version && row.group == group && row.resources.contains(&resource)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_api_has_one_row_and_no_replacement_goes_before_it() {
        for row in all() {
            for resource in row.resources {
                let found = find(row.group, row.version, resource).unwrap();
                assert_eq!(found.removed_in, row.removed_in, "{resource} has two rows");
                let next = row.replacement.and_then(|next| next.split_once('/'));
                let next = next.and_then(|(group, version)| find(group, version, resource));
                assert!(next.is_none_or(|next| next.removed_in > row.removed_in), "{row:?}");
            }
        }
        assert_eq!(all().map(|row| row.removed_in).max(), Some(LAST_RELEASE));
    }
}
