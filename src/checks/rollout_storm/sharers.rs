//! The workloads that use a config, or have rolled after it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::history::History;
use super::trigger::Trigger;
use crate::finding::ObjectRef;
use crate::model::cluster::Cluster;
use crate::model::uid::Uid;

/// Built on its first use in a sweep, and only for the configs that have triggered a rollout.
pub struct Sharers<'a> {
    cluster: &'a Cluster,
    histories: &'a HashMap<Uid, History>,
    /// Each sorted.
    by_trigger: OnceCell<BTreeMap<&'a Trigger, Vec<ObjectRef>>>,
}

impl<'a> Sharers<'a> {
    pub fn new(cluster: &'a Cluster, histories: &'a HashMap<Uid, History>) -> Self {
        Self { cluster, histories, by_trigger: OnceCell::new() }
    }

    pub fn beside<'s>(
        &'s self,
        workload: &ObjectRef,
        trigger: &Trigger,
    ) -> impl Iterator<Item = &'s ObjectRef> + Clone + use<'s> {
        let all = self.by_trigger.get_or_init(|| self.gather()).get(trigger);
        let all = all.map_or(&[][..], Vec::as_slice);
        let (before, rest) = all.split_at(all.partition_point(|sharer| sharer < workload));
        before.iter().chain(rest.strip_prefix(std::slice::from_ref(workload)).unwrap_or(rest))
    }

    fn gather(&self) -> BTreeMap<&'a Trigger, Vec<ObjectRef>> {
        let followed = |history: &'a History| {
            history.rollouts.iter().filter_map(|rollout| Some(&rollout.link.as_ref()?.trigger))
        };
        let triggers: BTreeSet<&Trigger> = self.histories.values().flat_map(followed).collect();
        let mut by_trigger: BTreeMap<&Trigger, Vec<ObjectRef>> = BTreeMap::new();
        for (entry, workload) in self.cluster.workloads() {
            let used = workload.template.configs.iter().filter_map(|config| {
                let namespace = entry.object.namespace().clone();
                triggers.get(&Trigger { namespace, config: config.clone() }).copied()
            });
            let history = self.histories.get(&entry.object.uid);
            let own: BTreeSet<&Trigger> =
                used.chain(history.into_iter().flat_map(followed)).collect();
            for trigger in own {
                by_trigger.entry(trigger).or_default().push(entry.into());
            }
        }
        by_trigger.values_mut().for_each(|sharers| sharers.sort());
        by_trigger
    }
}
