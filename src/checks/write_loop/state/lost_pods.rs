//! The pods that each workload has lost, and which of them it has replaced.
//!
//! A pod counts once its own controller has made another in its place. That rules out a scale-down
//! and a Deployment's rollout, in whatever order the watches deliver them.

use serde::{Deserialize, Serialize};

use crate::activity::limits::WriteHistories;
use crate::activity::{Change, RECORD_DELAY, Rank, Table, address};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::write_loop::detect::rates::{self, trim};
use crate::checks::write_loop::detect::{
    Address, Loop, Operation, Source, Stream, Write, commonest,
};
use crate::config::Rate;
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::SOURCE_SKEW;
use crate::k8s::resources::{NODES, PODS};
use crate::model::object::{Detail, Node, Object, OwnerRef};
use crate::model::pod::{Disruption, Phase};
use crate::model::request::Caller;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::workload::{Pace, WorkloadKind};
use crate::model::{Name, parts_hash};
use crate::sweep::Sweep;

const PART: &str = "write-loop/churn";
const CONTROLLERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"];
/// So many lost pods are enough for a workload of any size.
const MAX_PODS: usize = 1000;

/// By the hash of the workload's uid.
#[derive(Default)]
pub struct LostPods(Table<u64, WorkloadLosses, WriteHistories>);

#[derive(Serialize, Deserialize)]
struct WorkloadLosses {
    resource: Name,
    uid: Uid,
    generation: Option<i64>,
    /// When the workload's spec last changed.
    changed: Option<Steady>,
    /// An operator replaces its pods, so that plain deletes count over hours too. Elsewhere those are
    /// people's and the scheduler's.
    #[serde(default)]
    is_operated: bool,
    unreplaced: Vec<LostPod>,
    replaced: Vec<LostPod>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LostPod {
    at: Steady,
    /// In the request log.
    #[serde(rename = "pod")]
    address: u64,
    controller: Uid,
    node: Option<Name>,
    is_node_checked: bool,
    is_eviction: bool,
    caller: Option<Box<Caller>>,
    /// By which an Event about it is found.
    #[serde(skip)]
    subject: u64,
    event_source: Option<Name>,
}

fn controller(pod: &Object) -> Option<&OwnerRef> {
    pod.pod().and(pod.controller()).filter(|owner| CONTROLLERS.contains(&owner.kind.as_str()))
}

/// Its update strategy is OnDelete.
pub fn is_rolled_by_others(workload: &Object) -> bool {
    workload
        .workload()
        .is_some_and(|it| it.kind != WorkloadKind::Deployment && it.pace == Pace::Held)
}

fn is_unavailable(node: &Node) -> bool {
    node.cordoned || !node.ready
}

impl LostPods {
    pub fn note_deletion(&mut self, change: &Change, context: &Context, counters: &mut Counters) {
        let object = change.new;
        let Some(owner) = controller(object).filter(|_| change.starts_deletion()) else { return };
        let (Some(pod), Some(before), Some(entry)) =
            (object.pod(), change.old.and_then(Object::pod), context.cluster.workload_of(object))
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
            Disruption::Eviction | Disruption::Taint | Disruption::Other => false,
        };
        if is_explained || before.phase == Phase::Finished || entry.object.deletion.is_some() {
            return;
        }
        let (uid, now) = (entry.object.uid, context.now.steady);
        let needed = context.config.thresholds.pod_churn.changes as usize;
        let history = self.0.entry(uid.short_hash(), counters, |_, history| {
            Rank::by(history.replaced.len()).matters_if(history.replaced.len() >= needed)
        });
        let history = history.or_insert_with(|| WorkloadLosses {
            resource: entry.api.resource.clone(),
            uid,
            generation: None,
            changed: None,
            is_operated: false,
            unreplaced: Vec::new(),
            replaced: Vec::new(),
        });
        history.is_operated =
            entry.object.controller().is_some() || is_rolled_by_others(entry.object);
        let is_eviction = pod.disruption == Disruption::Eviction;
        if is_eviction || history.changed.is_none_or(|changed| now.since(changed) > SOURCE_SKEW) {
            history.unreplaced.push(LostPod {
                at: now,
                address: address(PODS, object.namespace(), &object.name),
                controller: owner.uid,
                node: pod.node.clone(),
                is_node_checked: false,
                is_eviction,
                caller: None,
                subject: parts_hash(&["Pod", object.namespace(), &object.name]),
                event_source: None,
            });
            trim(&mut history.unreplaced, MAX_PODS / 2);
        }
    }

    /// Returns whether it replaces a pod of a workload that has lost enough for pod churn.
    pub fn note_creation(&mut self, object: &Object, context: &Context) -> bool {
        let Some(owner) = controller(object).filter(|_| !self.0.is_empty()) else { return false };
        let workload = context.cluster.workload_of(object);
        let Some(WorkloadLosses { unreplaced, replaced, .. }) =
            workload.and_then(|entry| self.0.get_mut(&entry.object.uid.short_hash()))
        else {
            return false;
        };
        let Some(position) = unreplaced.iter().rposition(|pod| pod.controller == owner.uid) else {
            return false;
        };
        let pod = unreplaced.remove(position);
        replaced.insert(replaced.partition_point(|earlier| earlier.at <= pod.at), pod);
        trim(replaced, MAX_PODS);
        replaced.len() >= context.config.thresholds.pod_churn.changes as usize
    }

    /// A change of a workload explains the pods that it lost just before, or has yet to replace.
    pub fn note_update(&mut self, change: &Change, now: Steady) {
        match change.old.map(|old| &old.detail) {
            Some(Detail::Pod(_)) => return,
            // It may be available again by the next sweep.
            Some(Detail::Node(node)) if is_unavailable(node) => {
                let name = Some(&*change.new.name);
                return self.retain(|pod| pod.is_node_checked || pod.node.as_deref() != name);
            }
            _ => {}
        }
        let Some(history) = self.0.get_mut(&change.new.uid.short_hash()) else { return };
        let generation = change.write.and_then(|write| write.generation);
        let is_changed = match (change.old.and_then(Object::workload), change.new.workload()) {
            (Some(old), Some(new)) => {
                old.desired != new.desired || old.template.hash != new.template.hash
            }
            _ => std::mem::replace(&mut history.generation, generation) != generation,
        };
        if is_changed {
            history.changed = Some(now);
            history.unreplaced.retain(|pod| pod.is_eviction);
            history.replaced.retain(|pod| pod.is_eviction || now.since(pod.at) > SOURCE_SKEW);
        }
    }

    /// Looks up the node and the request of each newly lost pod, and drops what is too old.
    pub fn update(&mut self, sweep: &Sweep) {
        let (now, thresholds) = (sweep.context.now, &sweep.context.config.thresholds);
        let (fast, slow) = (thresholds.pod_churn, rates::slow(thresholds.pod_churn, thresholds));
        self.retain(|pod| {
            let is_new = !std::mem::replace(&mut pod.is_node_checked, true);
            now.steady.since(pod.at) <= slow.within && !(is_new && pod.is_explained_by_node(sweep))
        });
        for (_, WorkloadLosses { unreplaced, replaced, is_operated, .. }) in self.0.iter_mut() {
            let counts = |pod: &LostPod| pod.is_eviction || now.steady.since(pod.at) <= fast.within;
            unreplaced.retain(counts);
            replaced.retain(|pod| *is_operated || counts(pod));
            let pods = unreplaced.iter_mut().chain(replaced);
            for pod in
                pods.filter(|pod| pod.caller.is_none() && now.steady.since(pod.at) < RECORD_DELAY)
            {
                let (activity, at) = (sweep.activity, now.wall_at(pod.at));
                if let Some(request) = activity.requests.writes.who_deleted_pod(pod.address, at) {
                    pod.is_eviction |= request.is_eviction;
                    pod.caller = Some(Box::new(request.caller.clone()));
                }
                pod.event_source = activity
                    .deleters
                    .event_source(pod.subject, at)
                    .cloned()
                    .or(pod.event_source.take());
            }
        }
    }

    fn retain(&mut self, mut is_kept: impl FnMut(&mut LostPod) -> bool) {
        self.0.retain(|_, WorkloadLosses { unreplaced, replaced, .. }| {
            unreplaced.retain_mut(&mut is_kept);
            replaced.retain_mut(&mut is_kept);
            !(unreplaced.is_empty() && replaced.is_empty())
        });
    }

    pub fn loops(&self, sweep: &Sweep) -> Vec<Loop> {
        let needed = sweep.context.config.thresholds.pod_churn.changes as usize;
        let histories = self.0.values().filter(|history| history.replaced.len() >= needed);
        histories.filter_map(|history| history.pod_churn(sweep)).collect()
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.0.save(saver, PART);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.0 = restorer.take(PART);
    }
}

impl LostPod {
    fn is_explained_by_node(&self, sweep: &Sweep) -> bool {
        let node = self.node.as_ref().and_then(|name| sweep.index.node(name));
        node.is_some_and(is_unavailable) || self.has_lost_its_node(sweep)
    }

    /// Autoscalers empty a node without a cordon, and then remove it.
    fn has_lost_its_node(&self, sweep: &Sweep) -> bool {
        self.node.as_ref().is_some_and(|name| sweep.index.node(name).is_none())
            && sweep.context.cluster.coverage.is_listed(NODES, "")
    }
}

impl WorkloadLosses {
    fn pod_churn(&self, sweep: &Sweep) -> Option<Loop> {
        // The verdict changes with the workload's size.
        sweep.follow_all_changes();
        let (context, thresholds) = (&sweep.context, &sweep.context.config.thresholds);
        let entry = context.cluster.get(&self.resource, self.uid)?;
        let size = size(entry, context);
        let for_its_size = size.saturating_mul(thresholds.pod_churn_times_size as usize);
        let changes = thresholds.pod_churn.changes.max(for_its_size.min(MAX_PODS) as u32);
        if self.replaced.len() < changes as usize {
            return None;
        }
        let pods = self.replaced.iter().filter(|pod| !pod.has_lost_its_node(sweep));
        let deletions = pods.map(|pod| Write {
            at: pod.at,
            operation: if pod.is_eviction { Operation::Evict } else { Operation::Delete },
            caller: pod.caller.as_deref(),
            ..Write::default()
        });
        let source = Source::Watch { uid: self.uid, recent_version: None, meta: None };
        let mut stream = Stream::new(Address::of(entry.api, entry.object), source, deletions);
        let sources = commonest(self.replaced.iter().map(|pod| pod.event_source.as_ref()));
        let named = sources.into_iter().filter_map(|(source, pods)| Some((pods, source?))).max();
        stream.hints.event_source = named.map(|(_, source)| source.clone());
        stream.pod_churn(
            size,
            self.is_operated,
            Rate { changes, ..thresholds.pod_churn },
            thresholds,
        )
    }
}

/// The replicas that it asks for, or for another kind of owner the pods that it has.
fn size(Entry { object, .. }: Entry, context: &Context) -> usize {
    if let Some(workload) = object.workload() {
        return workload.desired.try_into().unwrap_or_default();
    }
    let is_its_own = |Entry { object: pod, .. }: &Entry| {
        pod.namespace() == object.namespace()
            && pod.deletion.is_none()
            && context.cluster.workload_of(pod).is_some_and(|it| it.object.uid == object.uid)
    };
    context.cluster.entries(PODS).filter(is_its_own).count()
}
