//! Which of the served resources are watched.

use std::collections::BTreeSet;

use super::discoverer::Discovered;
use crate::config::Resources;
use crate::model::Name;
use crate::model::catalog::{Access, ApiType};

/// The same objects as another resource's, under a second name.
const ALIASES: [&str; 2] = ["events.events.k8s.io", "projects.project.openshift.io"];
/// Even the metadata of these can hold a credential.
const SECRETS: [&str; 4] = [
    "secrets",
    "oauthaccesstokens.oauth.openshift.io",
    "oauthauthorizetokens.oauth.openshift.io",
    "useroauthaccesstokens.oauth.openshift.io",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Follow,
    /// Left out on purpose, for this reason.
    Exclude(&'static str),
    /// Nothing is missed by leaving it out, or nothing can be done about it.
    Pass,
}

pub fn holds_secrets(api: &ApiType) -> bool {
    SECRETS.contains(&api.resource.as_str())
}

/// `owners` are the resources that own a ReplicaSet or a ReplicationController. Those are
/// workloads, and are watched even if deprecated, as OpenShift's DeploymentConfigs are.
pub fn choose(
    api: &ApiType,
    discovered: &Discovered,
    resources: &Resources,
    owners: &BTreeSet<Name>,
) -> Choice {
    if api.access != Access::Watch || ALIASES.contains(&api.resource.as_str()) {
        Choice::Pass
    } else if holds_secrets(api) && !resources.watch_secrets {
        Choice::Exclude("it holds credentials, and is watched only with resources.watchSecrets")
    } else if resources.skip.iter().any(|glob| glob.matches(&api.resource)) {
        Choice::Exclude("it is named in resources.skip")
    } else if discovered.deprecated.contains(&api.resource) && !owners.contains(&api.resource) {
        Choice::Exclude("it is served only in a deprecated version, which Plumbline does not call")
    } else {
        Choice::Follow
    }
}
