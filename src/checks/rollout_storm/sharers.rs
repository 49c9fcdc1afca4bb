//! The workloads that use a config, or have rolled after it.

use std::cell::OnceCell;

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
    by_trigger: OnceCell<HashMap<&'a Trigger, Vec<ObjectRef>>>,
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

    fn gather(&self) -> HashMap<&'a Trigger, Vec<ObjectRef>> {
        let followed = |history: &'a History| {
            let links = history.rollouts.iter().filter_map(|rollout| rollout.link.as_ref());
            let mut previous = None;
            links.map(|link| &link.trigger).filter(move |it| previous.replace(*it) != Some(it))
        };
        let triggers = self.histories.values().flat_map(followed);
        let mut by_trigger = HashMap::<_, Vec<ObjectRef>>::with_capacity(self.histories.len());
        by_trigger.extend(triggers.map(|trigger| (trigger, Vec::with_capacity(1))));
        for (entry, workload) in self.cluster.workloads() {
            let used = workload.template.configs.iter().map(|config| Trigger {
                namespace: entry.object.namespace().clone(),
                config: config.clone(),
            });
            let history = self.histories.get(&entry.object.uid);
            let mut own =
                Vec::from_iter(used.chain(history.into_iter().flat_map(followed).cloned()));
            own.sort_unstable();
            own.dedup();
            for trigger in &own {
                if let Some(sharers) = by_trigger.get_mut(trigger) {
                    sharers.push(entry.into());
                }
            }
        }
        by_trigger.values_mut().for_each(|sharers| sharers.sort());
        by_trigger
    }
}
