//! Finds the owner of a pod that is known only by its name, from what is left in the cluster.
//!
//! The owner decides a finding's id and severity, and an audit record does not name it. But a
//! controller names its pods after itself, and replaces those that go.

use std::sync::Arc;

use hashbrown::HashMap;

use super::super::state::{Forced, Reason};
use crate::finding::{ObjectRef, Role};
use crate::k8s::resources::{
    DAEMON_SETS, JOBS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS,
};
use crate::model::cluster::Cluster;
use crate::model::ownership::Index;
use crate::model::request::PodDelete;
use crate::model::table::Entry;

/// The API server ends a generated name with five of these.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: usize = 5;
const GENERATING_CONTROLLERS: [&str; 4] =
    [REPLICA_SETS, DAEMON_SETS, JOBS, REPLICATION_CONTROLLERS];

/// The pods that were made from the same `generateName` as those that were deleted.
pub struct Siblings<'a> {
    cluster: &'a Cluster,
    /// A pod for each wanted namespace and `generateName`, if there is one.
    by_prefix: HashMap<(&'a str, &'a str), Option<Entry<'a>>>,
}

/// The `generateName` that a name was made from.
fn prefix(name: &str) -> Option<&str> {
    let (prefix, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX)?)?;
    (!prefix.is_empty() && suffix.chars().all(|letter| GENERATED.contains(letter)))
        .then_some(prefix)
}

impl<'a> Siblings<'a> {
    /// In one pass over the pods.
    pub fn of(deletes: impl Iterator<Item = &'a PodDelete>, cluster: &'a Cluster) -> Self {
        let wanted = deletes.filter_map(|delete| {
            Some(((delete.namespace.as_str(), prefix(delete.name.as_deref()?)?), None))
        });
        let mut by_prefix: HashMap<_, Option<Entry>> = wanted.collect();
        if by_prefix.is_empty() {
            return Self { cluster, by_prefix };
        }
        for pod in cluster.entries(PODS) {
            let key =
                prefix(&pod.object.name).map(|prefix| (pod.object.namespace().as_str(), prefix));
            if let Some(known) = key.and_then(|key| by_prefix.get_mut(&key))
                && known.is_none_or(|known| pod.object.name < known.object.name)
            {
                *known = Some(pod);
            }
        }
        Self { cluster, by_prefix }
    }

    pub fn find_owner(&self, forced: &mut Forced, index: &Index) {
        let (namespace, name) = (forced.namespace.clone(), forced.pod.name.clone());
        let sibling = || *self.by_prefix.get(&(namespace.as_str(), prefix(&name)?))?;
        if let Some(pod) = index.named(PODS, &namespace, &name).or_else(sibling) {
            forced.take_owners(&pod.object.meta, self.cluster);
            let has_no_grace = pod.object.pod().is_some_and(|pod| pod.common.zero_grace);
            if has_no_grace && forced.reason == Reason::GraceZero {
                forced.reason = Reason::ZeroInSpec;
            }
        } else if let Some(controller) = controller_named_in(&namespace, &name, index) {
            let workload = ObjectRef::from(self.cluster.workload_or_self(controller));
            forced.owner = Some(Arc::new(workload.in_role(Role::Workload)));
            forced.metas = self.cluster.metas_above(controller.object);
            forced.stateful = controller.api.kind == "StatefulSet";
        }
    }
}

fn controller_named_in<'a>(namespace: &str, pod: &str, index: &Index<'a>) -> Option<Entry<'a>> {
    let (name, suffix) = pod.rsplit_once('-')?;
    let stateful = || index.named(STATEFUL_SETS, namespace, name);
    let generating = || {
        let mut resources = GENERATING_CONTROLLERS.into_iter();
        resources.find_map(|resource| index.named(resource, namespace, name))
    };
    let is_generated = suffix.len() == SUFFIX && prefix(pod).is_some();
    let by_ordinal = suffix.parse::<u32>().ok().and_then(|_| stateful());
    by_ordinal.or_else(|| is_generated.then(generating).flatten())
}
