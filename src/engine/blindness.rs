//! Which gaps are worth an alert.
//!
//! Every operator brings custom resources that the role does not cover. Such a gap matters only
//! once something that Plumbline does see points into it.

use std::collections::BTreeMap;

use super::Engine;
use crate::finding::snapshot::{Blindness, Need, Snapshot};
use crate::k8s::resources::{CRDS, NAMESPACES};
use crate::k8s::role::is_granted_by_default;
use crate::model::coverage::{Gap, GapReason};
use crate::model::object::Detail;
use crate::model::observation::DISCOVERY;
use crate::model::table::Entry;

/// The namespaces in which each resource is forbidden; `None` for all.
type Denied<'a> = BTreeMap<&'a str, Vec<Option<&'a str>>>;

impl Engine {
    /// The snapshot must have its gaps and findings already.
    pub(super) fn blindness(&self, snapshot: &Snapshot) -> Blindness {
        let mut blindness = Blindness::default();
        let mut denied = Denied::new();
        for gap in snapshot.coverage.gaps.iter().filter(|gap| gap.reason.hides_resource()) {
            if self.lacks_permission(gap) {
                denied.entry(&gap.resource).or_default().push(gap.namespace.as_deref());
                continue;
            }
            blindness.matters = true;
            blindness.api_server_down |=
                gap.resource == DISCOVERY || gap.reason == GapReason::Unauthorized;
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
        gap.is_missing_permission() && self.cluster.coverage.has(&gap.resource)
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
        for resource in denied.keys().filter(|resource| is_granted_by_default(resource)) {
            note(resource, "", Need::Checks);
        }
        for (resource, namespaces) in &self.unseen_owners {
            for namespace in namespaces {
                note(resource, namespace, Need::OwnerReference);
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
