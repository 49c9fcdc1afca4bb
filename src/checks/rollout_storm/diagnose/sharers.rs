//! The workloads that use a config, or have rolled after it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use hashbrown::HashMap;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use crate::checks::rollout_storm::state::{Changes, State, Trigger};
use crate::finding::ObjectRef;
use crate::model::cluster::Cluster;

/// Built on its first use in a sweep, and only for the configs that have triggered a rollout.
pub struct Sharers<'a> {
    cluster: &'a Cluster,
    state: &'a State,
    /// Each sorted.
    by_trigger: OnceCell<HashMap<Trigger, Vec<ObjectRef>>>,
    version: OnceCell<u64>,
}

impl<'a> Sharers<'a> {
    pub fn new(cluster: &'a Cluster, state: &'a State) -> Self {
        Self { cluster, state, by_trigger: OnceCell::new(), version: OnceCell::new() }
    }

    /// Changes whenever any config's sharers do, and costs far less than finding them.
    pub fn version(&self) -> u64 {
        *self.version.get_or_init(|| {
            let followed = (self.state.workloads.iter())
                .flat_map(|(uid, changes)| changes.triggers().map(move |trigger| (uid, trigger)));
            Xxh3DefaultBuilder.hash_one((self.state.configs_version, Vec::from_iter(followed)))
        })
    }

    /// Those that sort before the workload, and those after it.
    pub fn beside(&self, workload: &ObjectRef, trigger: &Trigger) -> [&[ObjectRef]; 2] {
        let all = self.by_trigger.get_or_init(|| self.gather()).get(trigger);
        let all = all.map_or(&[][..], Vec::as_slice);
        let (before, rest) = all.split_at(all.partition_point(|sharer| sharer < workload));
        [before, rest.strip_prefix(std::slice::from_ref(workload)).unwrap_or(rest)]
    }

    fn gather(&self) -> HashMap<Trigger, Vec<ObjectRef>> {
        let triggers = self.state.workloads.values().flat_map(Changes::triggers);
        let mut by_trigger: HashMap<Trigger, Vec<ObjectRef>> =
            triggers.map(|trigger| (trigger.clone(), Vec::with_capacity(1))).collect();
        for (entry, workload) in self.cluster.workloads() {
            let used = workload.template.configs.iter().map(|config| Trigger {
                namespace: entry.object.namespace().clone(),
                config: config.clone(),
            });
            let changes = self.state.workloads.get(&entry.object.uid);
            let followed = changes.into_iter().flat_map(Changes::triggers).cloned();
            for trigger in BTreeSet::from_iter(used.chain(followed)) {
                if let Some(sharers) = by_trigger.get_mut(&trigger) {
                    sharers.push(entry.into());
                }
            }
        }
        by_trigger.values_mut().for_each(|sharers| sharers.sort());
        by_trigger
    }
}
