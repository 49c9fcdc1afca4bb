//! What Plumbline's role covers from the start, and what it never grants.
//!
//! `scripts/generate` copies both lists into the chart.

use super::resources::split;

/// Granted whole. The core group is granted resource by resource, because of Secrets.
pub const GRANTED_GROUPS: [&str; 20] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apiserver.openshift.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// An API group that must not be granted with `*`.
pub struct CredentialGroup {
    pub group: &'static str,
    /// `*` stands for all of them.
    pub withheld: &'static [&'static str],
    /// What the chart grants in place of `*`, since it cannot ask the cluster what else there is.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the generator reads it"))]
    pub harmless: &'static [&'static str],
    /// For the manual.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the generator reads it"))]
    pub holds: &'static str,
}

pub const CREDENTIAL_GROUPS: [CredentialGroup; 19] = [
    CredentialGroup {
        group: "addon.open-cluster-management.io",
        withheld: &["addontemplates"],
        harmless: &["addondeploymentconfigs", "clustermanagementaddons", "managedclusteraddons"],
        holds: "Whole manifests, which may be Secrets",
    },
    CredentialGroup {
        group: "bootstrap.cluster.x-k8s.io",
        withheld: &[
            "kubeadmconfigs",
            "kubeadmconfigtemplates",
            "rke2configs",
            "rke2configtemplates",
        ],
        harmless: &[],
        holds: "Tokens with which a node joins a cluster, password hashes, and the content of its files",
    },
    CredentialGroup {
        group: "build.openshift.io",
        withheld: &["buildconfigs", "builds"],
        harmless: &[],
        holds: "The secrets of webhook triggers, and a build's environment",
    },
    CredentialGroup {
        group: "cluster.cattle.io",
        withheld: &["clusterauthtokens"],
        harmless: &["clusteruserattributes"],
        holds: "Rancher's token hashes",
    },
    CredentialGroup {
        group: "controlplane.cluster.x-k8s.io",
        withheld: &[
            "kubeadmcontrolplanes",
            "kubeadmcontrolplanetemplates",
            "rke2controlplanes",
            "rke2controlplanetemplates",
        ],
        harmless: &[],
        holds: "The bootstrap config of control plane nodes",
    },
    CredentialGroup {
        group: "dex.coreos.com",
        withheld: &["*"],
        harmless: &[],
        holds: "Dex's signing keys, refresh tokens, client secrets and password hashes",
    },
    CredentialGroup {
        group: "fleet.cattle.io",
        withheld: &["bundledeployments", "bundles", "clusterregistrations", "contents", "helmops"],
        harmless: &[
            "bundlenamespacemappings",
            "clustergroups",
            "clusterregistrationtokens",
            "clusters",
            "gitreporestrictions",
            "gitrepos",
            "imagescans",
        ],
        holds: "Whole manifests, Helm values, and the secret name under which an agent gets its token",
    },
    CredentialGroup {
        group: "frrk8s.metallb.io",
        withheld: &["frrconfigurations"],
        harmless: &["bgpsessionstates", "frrk8sconfigurations", "frrnodestates"],
        holds: "BGP passwords",
    },
    CredentialGroup {
        group: "hive.openshift.io",
        withheld: &["clusterprovisions", "selectorsyncsets", "syncsets"],
        harmless: &[
            "checkpoints",
            "clusterclaims",
            "clusterdeploymentcustomizations",
            "clusterdeployments",
            "clusterdeprovisions",
            "clusterimagesets",
            "clusterpools",
            "clusterrelocates",
            "clusterstates",
            "dnszones",
            "hiveconfigs",
            "machinepoolnameleases",
            "machinepools",
            "selectorsyncidentityproviders",
            "syncidentityproviders",
        ],
        holds: "Whole manifests, which may be Secrets, and the installer's log and metadata",
    },
    CredentialGroup {
        group: "k8s.keycloak.org",
        withheld: &["keycloakrealmimports"],
        harmless: &["keycloaks"],
        holds: "A realm's passwords and client secrets",
    },
    CredentialGroup {
        group: "keycloak.org",
        withheld: &["keycloakclients", "keycloakrealms", "keycloakusers"],
        harmless: &["keycloakbackups", "keycloaks"],
        holds: "Passwords and client secrets",
    },
    CredentialGroup {
        group: "machineconfiguration.openshift.io",
        withheld: &["controllerconfigs", "machineconfigs"],
        harmless: &["containerruntimeconfigs", "kubeletconfigs", "machineconfigpools"],
        holds: "OpenShift's pull secrets",
    },
    CredentialGroup {
        group: "management.cattle.io",
        withheld: &[
            "authconfigs",
            "catalogs",
            "clusterregistrationtokens",
            "clusters",
            "clustertemplaterevisions",
            "clustertemplates",
            "notifiers",
            "samltokens",
            "tokens",
            "users",
        ],
        harmless: &["features", "globalrolebindings", "globalroles", "projects", "roletemplates"],
        holds: "Rancher's tokens and password hashes, and in older releases passwords and keys",
    },
    CredentialGroup {
        group: "metallb.io",
        withheld: &["bgppeers"],
        harmless: &[
            "bfdprofiles",
            "bgpadvertisements",
            "communities",
            "configurationstates",
            "ipaddresspools",
            "l2advertisements",
            "servicebgpstatuses",
            "servicel2statuses",
        ],
        holds: "BGP passwords",
    },
    CredentialGroup {
        group: "oauth.openshift.io",
        withheld: &[
            "oauthaccesstokens",
            "oauthauthorizetokens",
            "oauthclients",
            "useroauthaccesstokens",
        ],
        harmless: &["oauthclientauthorizations"],
        holds: "OpenShift's OAuth tokens and client secrets",
    },
    CredentialGroup {
        group: "project.cattle.io",
        withheld: &["sourcecodecredentials", "sourcecodeproviderconfigs"],
        harmless: &[],
        holds: "Rancher's logins to source repositories",
    },
    CredentialGroup {
        group: "route.openshift.io",
        withheld: &["routes"],
        harmless: &[],
        holds: "TLS private keys, in `spec.tls.key`",
    },
    CredentialGroup {
        group: "work.karmada.io",
        withheld: &["works"],
        harmless: &["clusterresourcebindings", "resourcebindings"],
        holds: "Whole manifests, which may be Secrets",
    },
    CredentialGroup {
        group: "work.open-cluster-management.io",
        withheld: &["manifestworkreplicasets", "manifestworks"],
        harmless: &["appliedmanifestworks"],
        holds: "Whole manifests, which may be Secrets",
    },
];

/// Whether a default install may read it, Secrets apart.
pub fn is_granted_by_default(resource: &str) -> bool {
    let (_, group) = split(resource);
    group.is_empty() || GRANTED_GROUPS.contains(&group)
}

pub fn credential_group(group: &str) -> Option<&'static CredentialGroup> {
    CREDENTIAL_GROUPS.iter().find(|known| known.group == group)
}

/// Secrets are not among these: `resources.watchSecrets` asks for them.
pub fn is_never_granted(resource: &str) -> bool {
    let (plural, group) = split(resource);
    credential_group(group)
        .is_some_and(|known| known.withheld.iter().any(|name| ["*", plural].contains(name)))
}
