//! The owner references that point into a resource which cannot be watched.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use crate::model::Name;
use crate::model::catalog::{Access, ApiType, Resolution, split_api_version};
use crate::model::cluster::Cluster;
use crate::model::coverage::{GapReason, SyncState};
use crate::model::object::OwnerRef;

/// The namespaces of the children, by their owners' resource.
pub type UnseenOwners = BTreeMap<Name, BTreeSet<Name>>;

/// It reads every owner reference, so a sweep does it and the snapshots in between reuse it.
pub fn find(cluster: &Cluster) -> UnseenOwners {
    let forbidden: BTreeSet<&Name> = (cluster.coverage.iter())
        .filter(|(_, _, state)| matches!(state.sync, SyncState::Blind(GapReason::Forbidden, _)))
        .map(|(resource, ..)| resource)
        .collect();
    let is_unseen =
        |api: &ApiType| is_unwatchable(api, cluster) || forbidden.contains(&api.resource);
    let unseen = Vec::from_iter(cluster.catalog.types().iter().filter(|api| is_unseen(api)));
    let (mut found, mut may_be_unseen) = (UnseenOwners::new(), HashMap::new());
    if !unseen.iter().any(|api| cluster.may_own(api)) {
        return found;
    }
    for meta in cluster.metas() {
        for owner in &meta.owners {
            let is_of_kind = || unseen.iter().any(|api| api.answers_to(&owner.kind));
            if !*may_be_unseen.entry(&owner.kind).or_insert_with(is_of_kind) {
                continue;
            }
            for api in types_of(owner, cluster).into_iter().filter(|api| is_unseen(api)) {
                found.entry(api.resource.clone()).or_default().insert(meta.namespace.clone());
            }
        }
    }
    found
}

pub fn is_unwatchable(api: &ApiType, cluster: &Cluster) -> bool {
    api.access == Access::Read && !cluster.coverage.has(&api.resource)
}

/// The type that a reference names. If it names none, the types that it may have meant.
fn types_of<'a>(owner: &OwnerRef, cluster: &'a Cluster) -> Vec<&'a ApiType> {
    match cluster.catalog.resolve(&owner.api_version, &owner.kind) {
        Resolution::Served(api) => vec![api],
        Resolution::Unserved if cluster.find_uid(owner.uid).is_none() => {
            let (group, _) = split_api_version(&owner.api_version);
            let is_in_group = |api: &&ApiType| api.group == group || api.group == owner.api_version;
            let mut meant =
                Vec::from_iter(cluster.catalog.answering_to(&owner.kind).map(|api| &**api));
            if meant.iter().any(is_in_group) {
                meant.retain(is_in_group);
            }
            meant
        }
        Resolution::Unserved | Resolution::Unknown => Vec::new(),
    }
}
