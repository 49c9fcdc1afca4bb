//! What an object that is not ready waits for.

pub(super) mod admission;
pub(super) mod claim;
pub(super) mod custom;
mod job;
pub(super) mod pod;
pub(super) mod workload;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;

use crate::evidence::Investigation;
use crate::finding::text::{Text, text};
use crate::k8s::resources::{JOBS, PODS};
use crate::model::Name;
use crate::model::cluster::Cluster;
use crate::model::marks::Mark;
use crate::model::message::Message;
use crate::model::status::Health;
use crate::model::table::Entry;
use crate::model::uid::Uid;
use workload::{Rollout, is_replicator};

/// Look-ups about the objects that are not ready. Each is built on its first use.
pub struct NotReady<'a> {
    cluster: &'a Cluster,
    by_owner: OnceCell<HashMap<Uid, Vec<Entry<'a>>>>,
    /// Of every workload and Job that lacks a ready pod.
    rollouts: OnceCell<HashMap<Uid, Rollout<'a>>>,
    /// Those whose refusals have been looked into.
    examined: RefCell<HashMap<Uid, Rc<Rollout<'a>>>>,
    siblings: RefCell<HashMap<Name, Option<Entry<'a>>>>,
    pods_by_node: OnceCell<HashMap<&'a str, Vec<Entry<'a>>>>,
}

impl<'a> NotReady<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (by_owner, rollouts, examined, siblings, pods_by_node) = Default::default();
        Self { cluster, by_owner, rollouts, examined, siblings, pods_by_node }
    }

    /// What it owns that is not ready. A pod counts for its ReplicaSet's owner, and makes its Job count.
    pub fn children(&self, owner: Entry) -> &[Entry<'a>] {
        let by_owner = self.by_owner.get_or_init(|| {
            let mut by_owner: HashMap<Uid, Vec<Entry>> = HashMap::new();
            let has_status =
                |it: &Entry| it.object.status().is_none_or(|it| it.health != Health::Absent);
            for entry in self.cluster.marked(Mark::NotReady).filter(has_status) {
                let parent = self
                    .cluster
                    .controllers(entry.object)
                    .next()
                    .filter(|_| entry.object.pod().is_some());
                let (child, owned) = match parent {
                    Some(set) if is_replicator(set) => (entry, set),
                    Some(job) if job.api.resource == JOBS => (job, job),
                    _ => (entry, entry),
                };
                for owner in &owned.object.meta.owners {
                    by_owner.entry(owner.uid).or_default().push(child);
                }
            }
            by_owner
        });
        by_owner.get(&owner.object.uid).map_or(&[], Vec::as_slice)
    }

    /// Has the walk use what a check has found out about a rollout.
    pub fn set_rollout(&self, rollout: Rollout<'a>) -> Rc<Rollout<'a>> {
        let rollout = Rc::new(rollout);
        self.examined.borrow_mut().insert(rollout.entry.object.uid, rollout.clone());
        rollout
    }

    /// Whether a check has set one for it, as for a custom resource that owns ReplicaSets.
    pub(super) fn has_rollout(&self, entry: Entry) -> bool {
        self.examined.borrow().contains_key(&entry.object.uid)
    }

    /// Of a workload or a Job whose rollout has been asked for.
    pub(super) fn waiting_pods(&self, entry: Entry) -> Vec<Entry<'a>> {
        let (uid, examined) = (entry.object.uid, self.examined.borrow());
        let rollout = examined.get(&uid).map(|it| &**it).or_else(|| self.rollouts.get()?.get(&uid));
        rollout.map(|rollout| rollout.waiting.clone()).unwrap_or_default()
    }

    /// Of a workload or a Job. For a pod, the one that it belongs to, or else one of its own.
    pub fn rollout(&self, entry: Entry<'a>, investigation: &mut Investigation) -> Rc<Rollout<'a>> {
        let is_pod = entry.object.pod().is_some();
        let owner = self.cluster.template_owner_uid(entry.object).filter(|_| is_pod);
        let uid = owner.unwrap_or(entry.object.uid);
        if let Some(rollout) = self.examined.borrow().get(&uid) {
            return rollout.clone();
        }
        let known = self.rollouts.get_or_init(|| {
            let owners =
                self.cluster.marked(Mark::NotReady).filter_map(|it| match it.object.pod() {
                    Some(_) => self.cluster.get(JOBS, it.object.controller()?.uid),
                    None => it.object.workload().map(|_| it),
                });
            let owners: HashMap<Uid, Entry> = owners.map(|it| (it.object.uid, it)).collect();
            let all = Rollout::of_each(self.cluster, &Vec::from_iter(owners.into_values()));
            all.into_iter().map(|rollout| (rollout.entry.object.uid, rollout)).collect()
        });
        let mut rollout = known.get(&uid).cloned().unwrap_or_else(|| Rollout::alone(entry));
        if !is_pod {
            rollout.refusal = rollout.find_refusal(investigation);
        }
        Rc::new(rollout)
    }

    /// An object of the same kind that has a status.
    pub fn sibling_with_status(&self, entry: Entry) -> Option<Entry<'a>> {
        *self.siblings.borrow_mut().entry(entry.api.resource.clone()).or_insert_with(|| {
            let written = self.cluster.entries(&entry.api.resource).filter_map(|sibling| {
                let status = sibling.object.status().filter(|it| it.health != Health::Absent)?;
                // One that is only paused may have no status either.
                let is_written =
                    status.health != Health::Resting || status.written.wall().is_some();
                is_written.then_some(sibling)
            });
            // The oldest, so that the same one is read and named from sweep to sweep.
            written.min_by_key(|sibling| (sibling.object.created(), sibling.address()))
        })
    }

    /// For a node that is cordoned or being deleted.
    pub fn pods_on(&self, node: Entry) -> &[Entry<'a>] {
        let by_node = self.pods_by_node.get_or_init(|| {
            let nodes = [Mark::NotReady, Mark::Terminating]
                .into_iter()
                .flat_map(|mark| self.cluster.marked(mark));
            let nodes = nodes.filter(|it| it.object.node().is_some());
            let mut by_node: HashMap<&str, Vec<Entry>> =
                nodes.map(|it| (&*it.object.name, Vec::new())).collect();
            for entry in self.cluster.entries(PODS) {
                let node = entry.object.pod().and_then(|pod| by_node.get_mut(pod.node.as_deref()?));
                node.into_iter().for_each(|pods| pods.push(entry));
            }
            by_node
        });
        by_node.get(&*node.object.name).map_or(&[], Vec::as_slice)
    }
}

/// Ends a sentence with the message behind it, for the readers who get messages.
fn ending_with(message: &Message) -> Text {
    let trimmed = Text::value(message.to_parse().trim_end_matches(['.', ' ', '\n']));
    text!({text!(": " {trimmed}).beside(message)} ".")
}
