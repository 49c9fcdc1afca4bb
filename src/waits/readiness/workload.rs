//! A workload waits for its pods to be admitted, and then for them to become ready.

use std::time::Duration;

use hashbrown::HashMap;

use crate::config::minutes;
use crate::context::Context;
use crate::evidence::Investigation;
use crate::finding::text::{Text, text};
use crate::k8s::resources::{NODES, PODS, REPLICATORS, STATEFUL_SETS};
use crate::model::cluster::Cluster;
use crate::model::message::Message;
use crate::model::object::{Detail, Object};
use crate::model::ownership::{Children, Index};
use crate::model::pod::{Phase, Readiness};
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::model::workload::{Workload, WorkloadKind};
use crate::waits::{Blocker, Wait};

/// The reason of a controller's Event about a pod that the API server has refused.
pub const FAILED_CREATE: &str = "FailedCreate";

/// A workload or a Job, with its revisions and its pods.
#[derive(Clone)]
pub struct Rollout<'a> {
    pub entry: Entry<'a>,
    /// `None` for a workload that is not one of Kubernetes' own, such as a DeploymentConfig.
    pub workload: Option<&'a Workload>,
    /// ReplicaSets, ReplicationControllers or ControllerRevisions, oldest first.
    pub revisions: Vec<Entry<'a>>,
    /// Those that have not finished, or still keep a StatefulSet from using their name.
    pub pods: Vec<Entry<'a>>,
    /// Those of `pods` that are not ready, are stopping, or are ready only between crashes.
    pub waiting: Vec<Entry<'a>>,
    /// A pod that is known to be in a crash loop, even while it runs.
    pub crash_looping_pod: Option<Uid>,
    /// A pod that is known to have never come up.
    pub failed_pod: Option<Entry<'a>>,
    /// The error with which the API server refuses its new pods, if it has reported one.
    pub refusal: Option<Message>,
}

impl<'a> Rollout<'a> {
    /// In two passes over the model, however many workloads there are.
    pub fn of_each(cluster: &'a Cluster, workloads: &[Entry<'a>]) -> Vec<Self> {
        let children = cluster.children_of(workloads.iter().map(|entry| entry.object.uid));
        let sets = children.values().flatten().filter(|(_, child)| is_replicator(*child));
        let grandchildren = cluster.children_of(sets.map(|(_, set)| set.object.uid));
        workloads.iter().map(|entry| Self::new(*entry, &children, &grandchildren)).collect()
    }

    /// For a Job without pods, or a pod that is judged by itself.
    pub fn alone(entry: Entry<'a>) -> Self {
        let pods = Vec::from_iter(entry.object.pod().map(|_| entry));
        Self { waiting: pods.clone(), pods, ..Self::new(entry, &Children::new(), &Children::new()) }
    }

    fn new(entry: Entry<'a>, children: &Children<'a>, grandchildren: &Children<'a>) -> Self {
        let of = |all: &Children<'a>, owner: Entry| -> Vec<Entry<'a>> {
            all.get(&owner.object.uid).into_iter().flatten().map(|(_, child)| *child).collect()
        };
        let mut pods = of(children, entry);
        let mut revisions = pods.clone();
        revisions.retain(|child| is_replicator(*child) || child.api.kind == "ControllerRevision");
        revisions.sort_by_key(|it| (revision_number(it.object), it.object.created()));
        pods.extend(revisions.iter().flat_map(|revision| of(grandchildren, *revision)));
        let keeps_name =
            |pod: &Entry| entry.api.resource == STATEFUL_SETS && pod.object.deletion.is_some();
        pods.retain(|it| {
            it.object.pod().is_some() && (!it.object.has_finished() || keeps_name(it))
        });
        Self {
            entry,
            workload: entry.object.workload(),
            revisions,
            waiting: pods.iter().copied().filter(|pod| !is_ready(*pod)).collect(),
            pods,
            crash_looping_pod: None,
            failed_pod: None,
            refusal: None,
        }
    }

    /// A pod without a readiness probe is Ready for a moment at each restart. It still waits if the
    /// workload's status has not caught up with that, or has only just done so.
    pub fn note_crash_loop(&mut self, pod: Uid, has_just_finished: bool) {
        self.crash_looping_pod = Some(pod);
        let ready = self.pods.iter().filter(|pod| is_ready(**pod)).count();
        let status_lags = self.workload.is_some_and(|it| i64::from(it.ready) < ready as i64);
        if has_just_finished || status_lags {
            let waits = |it: &Entry| !is_ready(*it) || it.object.uid == pod;
            self.waiting = self.pods.iter().copied().filter(waits).collect();
        }
    }

    /// The error that keeps it from having all its pods, if it has reported one.
    pub fn find_refusal(&self, investigation: &mut Investigation) -> Option<Message> {
        let Some(workload) = self.workload else {
            return self.pods.is_empty().then(|| self.failed_create(self.entry, investigation))?;
        };
        if let Some(failure) = workload.trouble.as_ref().and_then(|it| it.replica_failure.as_ref())
        {
            investigation.cite_condition(self.entry, failure);
            return Some(failure.message.clone());
        }
        let lacks_pods = self.pods.len() < usize::try_from(workload.desired).unwrap_or(0);
        (lacks_pods && workload.kind != WorkloadKind::Deployment)
            .then(|| self.failed_create(self.entry, investigation))?
    }

    /// An Event is all that most controllers say of a refused pod. A newer pod outdates it.
    pub fn failed_create(
        &self,
        creator: Entry,
        investigation: &mut Investigation,
    ) -> Option<Message> {
        let newest_pod = self.pods.iter().filter_map(|pod| pod.object.created()).max();
        let events = investigation.events(creator)?;
        let event = (events.iter().find(|event| event.reason == FAILED_CREATE))
            .filter(|event| event.last.is_none() || event.last >= newest_pod)?;
        investigation.cite_event(event);
        Some(event.message.clone())
    }

    /// The ReplicaSet or ReplicationController of the latest template.
    pub fn newest_set(&self) -> Option<Entry<'a>> {
        self.revisions.last().copied().filter(|revision| is_replicator(*revision))
    }

    pub fn is_in_newest_set(&self, pod: Entry) -> bool {
        let owner = pod.object.controller().map(|owner| owner.uid);
        self.newest_set().is_some_and(|set| Some(set.object.uid) == owner)
    }

    pub fn are_pods_seen(&self, cluster: &Cluster) -> bool {
        !self.pods.is_empty() || cluster.coverage.is_listed(PODS, self.entry.object.namespace())
    }

    /// Such as `2 pods held up by ImagePullBackOff and 1 pod held up by the scheduler`.
    pub fn tally(&self, index: &Index) -> Text {
        let mut counts = Vec::from_iter(self.waiting_by_state(index));
        counts.sort_unstable();
        Text::list(counts.into_iter().map(
            |(state, pods)| text!({Text::count(pods, "pod")} " held up by " {Text::value(state)}),
        ))
    }

    fn waiting_by_state(&self, index: &Index) -> HashMap<&'a str, u64> {
        let mut counts = HashMap::new();
        for pod in &self.waiting {
            *counts.entry(state_of(*pod, index)).or_default() += 1;
        }
        counts
    }

    /// One of the newest revision, if any waits, and among those one in the commonest state.
    fn typical_waiting_pod(&self, index: &Index) -> Option<Entry<'a>> {
        let counts = self.waiting_by_state(index);
        let pods = self.waiting.iter().copied().rev();
        pods.max_by_key(|pod| (self.is_in_newest_set(*pod), counts[state_of(*pod, index)]))
    }
}

/// One pod stands for all that wait, since each would cost reads.
pub fn waits<'a>(rollout: &Rollout<'a>, cluster: &Cluster, index: &Index) -> Option<Wait<'a>> {
    match rollout.failed_pod.or_else(|| rollout.typical_waiting_pod(index)) {
        _ if rollout.refusal.is_some() => Some(Wait::Blocker(Blocker::Admission)),
        Some(pod) => Some(Wait::Object(pod)),
        None => rollout.are_pods_seen(cluster).then_some(Wait::Blocker(Blocker::Admission)),
    }
}

/// A pod without a readiness probe is Ready for a moment at each restart. Any shorter time
/// than this is no progress.
pub fn briefly_ready(context: &Context) -> Duration {
    minutes(2).min(context.config.stuck_after)
}

/// The pod's node, if that is not ready.
pub fn down_node<'a>(pod: Entry, index: &Index<'a>) -> Option<Entry<'a>> {
    let name = pod.object.pod()?.node.as_deref()?;
    index.named(NODES, "", name).filter(|_| index.node(name).is_some_and(|node| !node.ready))
}

pub fn is_ready(Entry { object, .. }: Entry) -> bool {
    object.deletion.is_none() && object.pod().is_some_and(|pod| pod.readiness == Readiness::Ready)
}

/// What the model alone shows a pod to wait for.
fn state_of<'a>(entry: Entry<'a>, index: &Index) -> &'a str {
    let Some(pod) = entry.object.pod() else { return "" };
    match &pod.common.waiting {
        _ if down_node(entry, index).is_some() => "a node that is not ready",
        _ if entry.object.deletion.is_some() => "termination",
        Some(reason) => reason,
        None if pod.node.is_none() => "the scheduler",
        None if pod.phase == Phase::Running => "a container that is not ready",
        None => "the kubelet",
    }
}

pub fn is_replicator(entry: Entry) -> bool {
    REPLICATORS.contains(&entry.api.resource.as_str())
}

/// 0 where only its age can place a revision.
fn revision_number(object: &Object) -> u32 {
    match &object.detail {
        Detail::Revision(revision) => revision.number,
        _ => 0,
    }
}
