//! Picks the rollouts that may be stuck, from the model alone.

use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::progress::{Progress, Track, is_unfinished, is_unobserved};
use crate::checks::Sweep;
use crate::config::minutes;
use crate::k8s::resources::REPLICATORS;
use crate::model::cluster::Cluster;
use crate::model::object::{Detail, Object};
use crate::model::ownership::Children;
use crate::model::pod::{Phase, Readiness};
use crate::model::table::Entry;
use crate::model::uid::Uid;
use crate::model::workload::{Pace, Workload};

/// An owner with no pods has failed to make any, or is scaled to zero. Only a read can tell, which
/// is worth it while its latest revision is this young.
const RECENT_REVISION: Duration = minutes(24 * 60);

pub struct Suspects<'a> {
    pub unobserved: Vec<(Entry<'a>, &'a Workload)>,
    pub rollouts: Vec<Rollout<'a>>,
}

pub struct Rollout<'a> {
    pub entry: Entry<'a>,
    /// `None` for an owner that is not one of Kubernetes' own, such as a DeploymentConfig.
    pub workload: Option<&'a Workload>,
    pub track: Track,
    /// ReplicaSets, ReplicationControllers or ControllerRevisions, oldest first.
    pub revisions: Vec<Entry<'a>>,
    /// Those that have not finished.
    pub pods: Vec<Entry<'a>>,
    /// Those of `pods` that are not ready, are stopping, or are ready only between crashes.
    pub waiting: Vec<Entry<'a>>,
}

impl<'a> Rollout<'a> {
    /// The ReplicaSet or ReplicationController of the latest template.
    pub fn newest_set(&self) -> Option<Entry<'a>> {
        self.revisions.last().copied().filter(|revision| is_pod_set(*revision))
    }

    pub fn is_in_newest_set(&self, pod: Entry) -> bool {
        let owner = pod.object.controller().map(|owner| owner.uid);
        self.newest_set().is_some_and(|set| Some(set.object.uid) == owner)
    }
}

pub fn find<'a>(progress: &mut Progress, sweep: &mut Sweep<'a, '_>) -> Suspects<'a> {
    let cluster = sweep.context.cluster;
    let active = || {
        let workloads = cluster.workloads();
        workloads.filter(|(entry, workload)| {
            entry.object.deletion.is_none() && workload.pace != Pace::Held
        })
    };
    let open: HashSet<Uid> = active()
        .filter(|(_, workload)| workload.trouble.is_some() || is_unfinished(workload))
        .map(|(entry, _)| entry.object.uid)
        .collect();
    progress.expire(|uid| open.contains(&uid), sweep);
    let is_suspect = |uid: Uid| open.contains(&uid) || progress.of(uid).crash_looping_pod.is_some();
    let (mut unobserved, observed): (Vec<_>, Vec<_>) = active()
        .filter(|(entry, _)| is_suspect(entry.object.uid))
        .partition(|(_, workload)| is_unobserved(workload) && workload.trouble.is_none());
    unobserved.sort_unstable_by_key(|(entry, _)| entry.address());

    let stuck_after = sweep.context.config.stuck_after;
    let mut owners = other_owners(cluster);
    for (entry, workload) in observed {
        let moved = progress.of(entry.object.uid).moved;
        let is_still =
            workload.trouble.is_some() || moved.is_none_or(|at| sweep.is_older(at, stuck_after));
        if workload.pace == Pace::Rolling && is_still {
            owners.push(entry);
        }
    }
    owners.sort_unstable_by_key(|entry| entry.address());

    let children = cluster.children_of(owners.iter().map(|entry| entry.object.uid));
    let sets = children.values().flatten().filter(|(_, child)| is_pod_set(*child));
    let grandchildren = cluster.children_of(sets.map(|(_, set)| set.object.uid));
    let rollouts = (owners.into_iter())
        .map(|entry| gather(entry, progress.of(entry.object.uid), &children, &grandchildren))
        .filter(|rollout| rollout.workload.is_some() || looks_unfinished(rollout, sweep))
        .collect();
    Suspects { unobserved, rollouts }
}

pub fn is_ready(object: &Object) -> bool {
    object.deletion.is_none() && object.pod().is_some_and(|pod| pod.readiness == Readiness::Ready)
}

fn is_pod_set(entry: Entry) -> bool {
    REPLICATORS.contains(&entry.api.resource.as_str())
}

/// Whatever controls ReplicaSets or ReplicationControllers, Deployments apart.
fn other_owners(cluster: &Cluster) -> Vec<Entry<'_>> {
    let mut owners: HashMap<Uid, Option<Entry>> = HashMap::new();
    for set in REPLICATORS.into_iter().flat_map(|resource| cluster.entries(resource)) {
        let Some(owner) = set.object.controller() else { continue };
        if owner.kind != "Deployment" || owner.api_version != "apps/v1" {
            owners.entry(owner.uid).or_insert_with(|| cluster.owner(set.object.namespace(), owner));
        }
    }
    let owners = owners.into_values().flatten();
    owners
        .filter(|owner| owner.object.workload().is_none() && owner.object.deletion.is_none())
        .collect()
}

/// The model has no status of such an owner, so its pods decide whether that is read.
fn looks_unfinished(rollout: &Rollout, sweep: &Sweep) -> bool {
    if rollout.pods.is_empty() {
        let created = rollout.newest_set().and_then(|set| set.object.created());
        return created.is_some_and(|at| sweep.context.now.age_of(at) < RECENT_REVISION);
    }
    !rollout.waiting.is_empty() || !rollout.pods.iter().all(|pod| rollout.is_in_newest_set(*pod))
}

fn gather<'a>(
    entry: Entry<'a>,
    track: Track,
    children: &Children<'a>,
    grandchildren: &Children<'a>,
) -> Rollout<'a> {
    let of = |all: &Children<'a>, owner: Entry| -> Vec<Entry<'a>> {
        all.get(&owner.object.uid).into_iter().flatten().map(|(_, child)| *child).collect()
    };
    let mut pods = of(children, entry);
    let mut revisions = pods.clone();
    revisions.retain(|child| is_pod_set(*child) || child.api.kind == "ControllerRevision");
    revisions.sort_by_key(|revision| (number(revision.object), revision.object.created()));
    pods.extend(revisions.iter().flat_map(|revision| of(grandchildren, *revision)));
    pods.retain(|child| child.object.pod().is_some_and(|pod| pod.phase != Phase::Finished));
    let mut waiting = pods.clone();
    let workload = entry.object.workload();
    let ready_pods = pods.iter().filter(|pod| is_ready(pod.object)).count();
    let status_lags = workload.is_some_and(|status| i64::from(status.ready) < ready_pods as i64);
    let between_crashes =
        track.crash_looping_pod.filter(|_| track.finished.is_some() || status_lags);
    waiting.retain(|pod| !is_ready(pod.object) || between_crashes == Some(pod.object.uid));
    Rollout { entry, workload, track, revisions, pods, waiting }
}

/// 0 where only its age can place a revision.
fn number(object: &Object) -> u32 {
    match &object.detail {
        Detail::Revision(revision) => revision.number,
        _ => 0,
    }
}
