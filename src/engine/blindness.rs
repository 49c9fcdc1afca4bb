//! Which gaps are worth an alert.
//!
//! Every operator brings custom resources that the role does not cover. Such a gap matters only
//! once something that Plumbline does see points into it.

use std::collections::BTreeMap;

use super::Engine;
use crate::model::catalog::{ApiType, Resolution, split_api_version};
use crate::model::cluster::NAMESPACES;
use crate::model::coverage::{Gap, GapReason};
use crate::model::object::{Detail, OwnerRef};
use crate::model::observation::DISCOVERY;
use crate::model::role::is_built_in;
use crate::model::table::Entry;
use crate::model::webhook::CRDS;
use crate::snapshot::{Blindness, Need, Snapshot};

/// The namespaces in which each resource is forbidden; `None` for all.
type Denied<'a> = BTreeMap<&'a str, Vec<Option<&'a str>>>;

impl Engine {
    /// The snapshot must have its gaps and findings already.
    pub(super) fn blindness(&self, snapshot: &Snapshot) -> Blindness {
        let mut blindness = Blindness::default();
        let mut denied = Denied::new();
        for gap in snapshot.coverage.gaps.iter().filter(|gap| gap.reason.is_blindness()) {
            if self.lacks_permission(gap) {
                denied.entry(&gap.resource).or_default().push(gap.namespace.as_deref());
                continue;
            }
            blindness.matters = true;
            blindness.api_server_down |= gap.resource == DISCOVERY || gap.is_unauthorized();
            blindness.resources_down |= matches!(
                gap.reason,
                GapReason::Unavailable | GapReason::Syncing | GapReason::Unreadable
            );
        }
        blindness.resources_down &= !blindness.api_server_down;
        if !denied.is_empty() {
            blindness.grants = self.needed_grants(&denied, snapshot);
        }
        blindness.matters |= !blindness.grants.is_empty();
        blindness
    }

    fn lacks_permission(&self, gap: &Gap) -> bool {
        gap.reason == GapReason::Forbidden
            && !gap.is_unauthorized()
            && self.cluster.coverage.has(&gap.resource)
    }

    fn needed_grants(&self, denied: &Denied, snapshot: &Snapshot) -> BTreeMap<String, Need> {
        let mut grants = BTreeMap::new();
        // An empty namespace stands for any.
        let mut note = |resource: &str, namespace: &str, need: Need| {
            let is_here = |place: &Option<&str>| {
                namespace.is_empty() || place.is_none_or(|place| place == namespace)
            };
            let is_denied = denied.get(resource).is_some_and(|places| places.iter().any(is_here));
            if is_denied && !grants.contains_key(resource) {
                grants.insert(resource.to_owned(), need);
            }
        };
        for resource in denied.keys().filter(|resource| is_built_in(resource)) {
            note(resource, "", Need::Checks);
        }
        for meta in self.cluster.metas() {
            for owner in &meta.owners {
                self.for_owner_types(owner, |api| {
                    note(&api.resource, &meta.namespace, Need::OwnerReference);
                });
            }
        }
        for (resource, namespace) in self.ledger.frozen_basis() {
            note(resource, namespace, Need::Finding);
        }
        for crd in self.reported_deletions(CRDS, snapshot) {
            note(&crd.object.name, "", Need::Finding);
        }
        for namespace in self.reported_deletions(NAMESPACES, snapshot) {
            let Detail::Namespace(status) = &namespace.object.detail else { continue };
            let Some(content) = &status.content else { continue };
            for resource in denied.keys() {
                if content.contains(&format!(" {resource} has ")) {
                    note(resource, &namespace.object.name, Need::Finding);
                }
            }
        }
        grants
    }

    /// The type that a reference names. If it names none, the types that it may have meant.
    fn for_owner_types(&self, owner: &OwnerRef, mut visit: impl FnMut(&ApiType)) {
        let catalog = &self.cluster.catalog;
        match catalog.resolve(&owner.api_version, &owner.kind) {
            Resolution::Served(api) => visit(api),
            Resolution::Unserved if self.cluster.find_uid(owner.uid).is_none() => {
                let (group, _) = split_api_version(&owner.api_version);
                let meant = || catalog.types().iter().filter(|api| api.answers_to(&owner.kind));
                let is_in_group =
                    |api: &ApiType| api.group == group || api.group == owner.api_version;
                let has_group = meant().any(|api| is_in_group(api));
                meant().filter(|api| !has_group || is_in_group(api)).for_each(|api| visit(api));
            }
            Resolution::Unserved | Resolution::Unknown => {}
        }
    }

    /// The terminating objects of a resource that a finding is about.
    fn reported_deletions<'a>(&'a self, resource: &str, snapshot: &Snapshot) -> Vec<Entry<'a>> {
        let is_reported = |entry: &Entry| {
            let uid = entry.object.uid_text();
            snapshot.findings.iter().any(|finding| {
                finding.object.uid == uid
                    || finding.related.iter().any(|related| related.object.uid == uid)
            })
        };
        let entries = self.cluster.entries(resource);
        entries.filter(|entry| entry.object.deletion.is_some()).filter(is_reported).collect()
    }
}
