//! Workloads whose pods are deleted and replaced again and again.
//!
//! A pod counts as lost once its own controller has made another in its place. That rules out a
//! scale-down and a Deployment's rollout, in whatever order the watches deliver them.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bounded::{Bounded, MAX_SUSPECTS};
use super::rate::{burst, trim};
use super::suspect::{Address, Client, Deed, Source, Suspect, Symptom, commonest};
use crate::checks::{Change, Context, Sweep};
use crate::config::{Rate, minutes};
use crate::finding::snapshot::Counters;
use crate::k8s::clock::SOURCE_SKEW;
use crate::k8s::resources::{NODES, PODS};
use crate::model::object::{Object, OwnerRef};
use crate::model::pod::{Disruption, Phase};
use crate::model::request::{Caller, WriteRequest, WriteVerb};
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::{Name, parts_hash};

const CONTROLLERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"];
/// So many lost pods are enough for a workload of any size.
const MAX_LOSSES: usize = 1000;
const MAX_REQUESTS: usize = 1024;
/// An audit webhook sends its batches every 30 s.
const WAIT_FOR_REQUEST: Duration = minutes(2);

#[derive(Default)]
pub struct Churn {
    /// By the hash of the workload's uid.
    pub workloads: Bounded<Losses, MAX_SUSPECTS>,
    requests: VecDeque<DeleteRequest>,
}

#[derive(Serialize, Deserialize)]
pub struct Losses {
    pub resource: Name,
    pub uid: Uid,
    pub generation: Option<i64>,
    pub changed: Option<Steady>,
    pub unreplaced: Vec<Loss>,
    pub replaced: Vec<Loss>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub at: Steady,
    /// The key of the pod's address.
    pub pod: u64,
    pub controller: Uid,
    pub node: Option<Name>,
    pub is_node_checked: bool,
    pub is_eviction: bool,
    pub caller: Option<Box<Caller>>,
}

struct DeleteRequest {
    at: Steady,
    pod: u64,
    is_eviction: bool,
    caller: Caller,
}

fn controller(pod: &Object) -> Option<&OwnerRef> {
    pod.controller().filter(|owner| CONTROLLERS.contains(&owner.kind.as_str()))
}

impl Churn {
    pub fn note_deletion(
        &mut self,
        pod_key: u64,
        change: &Change,
        context: &Context,
        counters: &mut Counters,
    ) {
        let (Some(pod), Some(before)) = (change.new.pod(), change.old.and_then(Object::pod)) else {
            return;
        };
        let (Some(owner), Some(entry)) =
            (controller(change.new), context.cluster.workload_of(change.new))
        else {
            return;
        };
        let is_rolling = entry.object.workload().is_some_and(|workload| {
            workload.observed_generation < workload.generation
                || workload.updated < workload.desired
                || workload.between_revisions
        });
        let is_explained = match pod.disruption {
            Disruption::PodCollection => true,
            // A Deployment's rollout replaces no pod under the same ReplicaSet.
            Disruption::None => is_rolling && owner.uid == entry.object.uid,
            Disruption::Eviction | Disruption::Other => false,
        };
        if is_explained || before.phase == Phase::Finished || entry.object.deletion.is_some() {
            return;
        }
        let (uid, now) = (entry.object.uid, context.now.steady);
        if !self.workloads.contains_key(&uid.short_hash()) {
            let notable = context.config.thresholds.pod_churn.changes as usize;
            counters.drop(
                "write-histories",
                self.workloads.make_room(notable, |losses| losses.replaced.len()),
            );
        }
        let losses = self.workloads.entry(uid.short_hash()).or_insert_with(|| Losses {
            resource: entry.api.resource.clone(),
            uid,
            generation: None,
            changed: None,
            unreplaced: Vec::new(),
            replaced: Vec::new(),
        });
        let is_eviction = pod.disruption == Disruption::Eviction;
        if !is_eviction && losses.changed.is_some_and(|changed| now.since(changed) <= SOURCE_SKEW) {
            return;
        }
        let node = pod.node.clone();
        losses.unreplaced.push(Loss {
            at: now,
            pod: pod_key,
            controller: owner.uid,
            node,
            is_node_checked: false,
            is_eviction,
            caller: None,
        });
        trim(&mut losses.unreplaced, MAX_LOSSES / 2);
    }

    pub fn note_creation(&mut self, pod: &Object, context: &Context) {
        let Some(owner) = controller(pod).filter(|_| !self.workloads.is_empty()) else { return };
        let workload = context.cluster.workload_of(pod);
        let Some(losses) =
            workload.and_then(|entry| self.workloads.get_mut(&entry.object.uid.short_hash()))
        else {
            return;
        };
        let Some(position) =
            losses.unreplaced.iter().rposition(|loss| loss.controller == owner.uid)
        else {
            return;
        };
        let loss = losses.unreplaced.remove(position);
        losses
            .replaced
            .insert(losses.replaced.partition_point(|earlier| earlier.at <= loss.at), loss);
        trim(&mut losses.replaced, MAX_LOSSES);
    }

    /// A change of the workload explains the pods that it lost just before, or has yet to replace.
    pub fn note_update(&mut self, change: &Change, now: Steady) {
        let Some(losses) = self.workloads.get_mut(&change.new.uid.short_hash()) else { return };
        let generation = change.write.and_then(|write| write.generation);
        let is_changed = match (change.old.and_then(Object::workload), change.new.workload()) {
            (Some(old), Some(new)) => {
                old.desired != new.desired || old.template.hash != new.template.hash
            }
            _ => std::mem::replace(&mut losses.generation, generation) != generation,
        };
        if is_changed {
            losses.changed = Some(now);
            losses.unreplaced.retain(|loss| loss.is_eviction);
            losses.replaced.retain(|loss| loss.is_eviction || now.since(loss.at) > SOURCE_SKEW);
        }
    }

    pub fn note_request(&mut self, write: &WriteRequest, caller: &Caller, at: Steady) {
        let is_eviction = write.subresource == "eviction";
        let deletes = write.resource == PODS && (is_eviction || write.verb == WriteVerb::Delete);
        if !deletes || !write.succeeded() || caller.is_kubelet() {
            return;
        }
        if self.requests.len() >= MAX_REQUESTS {
            self.requests.pop_front();
        }
        let pod = parts_hash(&[PODS, &write.namespace, &write.name]);
        self.requests.push_back(DeleteRequest { at, pod, is_eviction, caller: caller.clone() });
    }

    /// Looks up the node and the request of each new loss, and drops what is too old.
    pub fn update(&mut self, sweep: &Sweep) {
        let (now, window) =
            (sweep.context.now.steady, sweep.context.config.thresholds.pod_churn.within);
        self.requests.retain(|request| now.since(request.at) < WAIT_FOR_REQUEST);
        if self.requests.is_empty() {
            self.requests.shrink_to_fit();
        }
        let requests: hashbrown::HashSet<u64> =
            self.requests.iter().map(|request| request.pod).collect();
        self.workloads.keep(|losses| {
            for list in [&mut losses.unreplaced, &mut losses.replaced] {
                list.retain_mut(|loss| {
                    let is_new = !std::mem::replace(&mut loss.is_node_checked, true);
                    if loss.caller.is_none() && requests.contains(&loss.pod) {
                        loss.find_request(&self.requests);
                    }
                    now.since(loss.at) <= window && !(is_new && loss.is_explained_by_node(sweep))
                });
            }
            !(losses.unreplaced.is_empty() && losses.replaced.is_empty())
        });
    }

    pub fn suspects(&self, sweep: &Sweep) -> Vec<Suspect> {
        let fewest = sweep.context.config.thresholds.pod_churn.changes as usize;
        let many = self.workloads.values().filter(|losses| losses.replaced.len() >= fewest);
        many.filter_map(|losses| losses.suspect(sweep)).collect()
    }
}

impl Loss {
    /// The first of the requests at that time is the one that began the deletion.
    fn find_request(&mut self, requests: &VecDeque<DeleteRequest>) {
        let is_near = |at: Steady| at.since(self.at).max(self.at.since(at)) <= SOURCE_SKEW;
        let near = requests.iter().filter(|request| request.pod == self.pod && is_near(request.at));
        if let Some(request) = near.min_by_key(|request| request.at) {
            self.is_eviction |= request.is_eviction;
            self.caller = Some(Box::new(request.caller.clone()));
        }
    }

    fn is_explained_by_node(&self, sweep: &Sweep) -> bool {
        let node = self.node.as_ref().and_then(|name| sweep.index.node(name));
        node.is_some_and(|node| node.cordoned || !node.ready) || self.has_lost_its_node(sweep)
    }

    /// Autoscalers empty a node without a cordon, and then remove it.
    fn has_lost_its_node(&self, sweep: &Sweep) -> bool {
        sweep.context.cluster.coverage.is_listed(NODES, "")
            && self.node.as_ref().is_some_and(|name| sweep.index.node(name).is_none())
    }
}

impl Losses {
    fn suspect(&self, sweep: &Sweep) -> Option<Suspect> {
        let Context { cluster, config, .. } = sweep.context;
        let entry = cluster.get(&self.resource, self.uid)?;
        let size = size(entry, &sweep.context);
        let Rate { changes, within } = config.thresholds.pod_churn;
        let needed = size
            .saturating_mul(config.thresholds.pod_churn_times_size as usize)
            .min(MAX_LOSSES) as u32;
        let losses: Vec<&Loss> =
            self.replaced.iter().filter(|loss| !loss.has_lost_its_node(sweep)).collect();
        let times: Vec<Steady> = losses.iter().map(|loss| loss.at).collect();
        let burst = burst(&times, Rate { changes: changes.max(needed), within })?;
        let users = commonest(losses.iter().filter_map(|loss| Some(&loss.caller.as_ref()?.user)));
        let client = |(user, count): (&Name, usize)| {
            let latest = losses
                .iter()
                .rfind(|loss| loss.caller.as_ref().is_some_and(|caller| caller.user == *user))?;
            let deed = if latest.is_eviction { Deed::Evicted } else { Deed::Deleted };
            Some(Client { caller: latest.caller.as_deref()?.clone(), deed, count, last: latest.at })
        };
        let (namespace, name) = (entry.object.namespace().clone(), (*entry.object.name).into());
        Some(Suspect {
            address: Address { resource: self.resource.clone(), namespace, name },
            symptom: Symptom::Churn {
                size,
                evicted: losses.iter().filter(|loss| loss.is_eviction).count(),
            },
            burst,
            seen_in: Source::Watch { uid: self.uid, recent_version: None, meta: None },
            managers: Vec::new(),
            clients: users.into_iter().filter_map(client).collect(),
        })
    }
}

/// The replicas that it asks for, or for another kind of owner the pods that it has.
fn size(entry: Entry, context: &Context) -> usize {
    if let Some(workload) = entry.object.workload() {
        return workload.desired.try_into().unwrap_or_default();
    }
    let is_its_own = |pod: &Entry| {
        pod.object.namespace() == entry.object.namespace()
            && pod.object.deletion.is_none()
            && context
                .cluster
                .workload_of(pod.object)
                .is_some_and(|above| above.object.uid == entry.object.uid)
    };
    context.cluster.entries(PODS).filter(is_its_own).count()
}
