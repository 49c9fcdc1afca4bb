//! Tells a runaway from the large batches that a healthy cluster has.

use std::cell::OnceCell;

use chrono::TimeDelta;
use hashbrown::HashMap;

use super::piles::Pile;
use crate::checks::Sweep;
use crate::k8s::resources::{CSRS, NODES, PODS, PVCS, PVS, REPLICATORS, VOLUME_ATTACHMENTS};
use crate::model::cluster::Cluster;
use crate::model::object::Object;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;

/// How far apart the kinds of one restore may arrive.
const SAME_BATCH: TimeDelta = TimeDelta::minutes(5);
/// A node that joins asks for a client and a serving certificate, and may ask again.
const CSRS_PER_NODE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The Deployment's controller does not recognise the ReplicaSets that it makes.
    Collisions(u16),
    Children,
    Unowned,
}

/// What lies beside the piles. Each part is looked up on first use, for all of them in one pass.
pub struct Neighbours<'a, 'p> {
    piles: &'p [Pile<'a>],
    cluster: &'a Cluster,
    /// What else their creators made in the same namespaces.
    by_creator: OnceCell<HashMap<(&'a str, u32), Vec<Entry<'a>>>>,
    pods: OnceCell<PodCounts<'a>>,
}

struct PodCounts<'a> {
    /// Only for the owners of piles.
    by_owner: HashMap<Uid, usize>,
    /// The PVCs that pods mount, by namespace. The empty one has the total.
    claims: HashMap<&'a str, usize>,
}

/// `None` for a pile that something harmless, or another finding, explains.
pub fn diagnose(pile: &Pile, neighbours: &Neighbours, sweep: &Sweep) -> Option<Cause> {
    let (cluster, gained) = (sweep.context.cluster, pile.gained().len());
    let Some(reference) = pile.owner() else {
        let is_restore = pile.spurt.is_burst
            && (has_assorted_names(pile) || neighbours.came_with_other_kinds(pile));
        return (!is_restore && !follows_pods_or_nodes(pile, neighbours)).then_some(Cause::Unowned);
    };
    let owner = cluster.owner(pile.namespace(), reference).map(|owner| owner.object);
    let came_with_owner =
        pile.spurt.is_burst && owner.is_some_and(|owner| is_of_batch(owner, pile));
    if REPLICATORS.contains(&pile.api().resource.as_str()) {
        let workload = owner.and_then(Object::workload);
        if let Some(workload) = workload.filter(|workload| workload.has_collided(gained)) {
            return Some(Cause::Collisions(workload.collisions));
        }
        let is_rolled = sweep.is_explained(&crate::sweep::Symptom::Churn(reference.uid))
            || workload.is_some_and(|workload| workload.generation >= gained as i64);
        let is_numbered =
            |entry: &Entry| entry.object.revision().is_some_and(|revision| revision.number > 0);
        let is_restore = came_with_owner && pile.gained().iter().all(is_numbered);
        // Of an earlier time, it is no longer known whether rollouts made them.
        let is_old = pile.stops(&sweep.context) <= sweep.context.now.steady;
        return (!is_rolled && !is_restore && !is_old).then_some(Cause::Children);
    }
    let is_restore = came_with_owner
        && owner.is_some_and(|owner| owner.creator == pile.first.object.creator)
        && neighbours.came_with_other_kinds(pile);
    // A workflow keeps a result or a volume for each of its pods.
    let pods = neighbours.pods().by_owner.get(&reference.uid).copied().unwrap_or_default();
    (!is_restore && pods * 2 < gained).then_some(Cause::Children)
}

fn is_of_batch(object: &Object, pile: &Pile) -> bool {
    let is_near = |at: Wall| pile.spurt.from - at <= SAME_BATCH && at - pile.spurt.to <= SAME_BATCH;
    object.created().is_some_and(is_near)
}

/// A loop makes its names from one pattern. What a chart or a restore brings was named by many.
fn has_assorted_names(pile: &Pile) -> bool {
    let mut stems: HashMap<&str, usize> = HashMap::new();
    for entry in pile.gained() {
        let mut parts = entry.object.name.split(|letter: char| !letter.is_alphabetic());
        *stems.entry(parts.next().unwrap_or_default()).or_default() += 1;
    }
    stems.values().all(|times| times * 4 < pile.gained().len())
}

/// Kubernetes' own objects that grow with the cluster.
fn follows_pods_or_nodes(pile: &Pile, neighbours: &Neighbours) -> bool {
    let (cluster, gained) = (neighbours.cluster, pile.gained().len());
    match pile.api().resource.as_str() {
        NODES => true,
        CSRS => {
            let joined = cluster.entries(NODES).filter(|node| is_of_batch(node.object, pile));
            joined.count() * CSRS_PER_NODE >= gained
        }
        PVCS | PVS | VOLUME_ATTACHMENTS => {
            let claims = neighbours.pods().claims.get(pile.namespace().as_str());
            claims.is_some_and(|claims| claims * 2 >= gained)
        }
        _ => false,
    }
}

impl<'a, 'p> Neighbours<'a, 'p> {
    pub fn of(piles: &'p [Pile<'a>], cluster: &'a Cluster) -> Self {
        Self { piles, cluster, by_creator: OnceCell::new(), pods: OnceCell::new() }
    }

    fn pods(&self) -> &PodCounts<'a> {
        self.pods.get_or_init(|| {
            let owners = self.piles.iter().filter_map(|pile| Some((pile.owner()?.uid, 0)));
            let mut counts = PodCounts { by_owner: owners.collect(), claims: HashMap::new() };
            for Entry { object, .. } in self.cluster.entries(PODS) {
                for owner in &object.meta.owners {
                    counts.by_owner.entry(owner.uid).and_modify(|pods| *pods += 1);
                }
                let claims = object.pod().map_or(0, |pod| pod.common.claims.len());
                if claims > 0 {
                    *counts.claims.entry(object.namespace()).or_default() += claims;
                }
            }
            counts.claims.insert("", counts.claims.values().sum());
            counts
        })
    }

    /// Its creator made several objects of two more kinds at the same time, as a restore does.
    fn came_with_other_kinds(&self, pile: &Pile) -> bool {
        let key = |object: &'a Object| (object.namespace().as_str(), object.creator);
        let by_creator = self.by_creator.get_or_init(|| {
            let mut all: HashMap<_, Vec<Entry>> =
                self.piles.iter().map(|pile| (key(pile.first.object), Vec::new())).collect();
            let tables = self.cluster.tables().filter(|table| table.api.resource != PODS);
            for entry in tables.flat_map(|table| table.entries()) {
                all.entry(key(entry.object)).and_modify(|entries| entries.push(entry));
            }
            all
        });
        let is_same = |(namespace, creator): &(&str, u32)| {
            *namespace == pile.namespace().as_str() && *creator == pile.first.object.creator
        };
        let same =
            by_creator.iter().filter(|(key, _)| is_same(key)).flat_map(|(_, entries)| entries);
        let mut by_resource: HashMap<&str, usize> = HashMap::new();
        for entry in same.filter(|entry| entry.api != pile.api() && is_of_batch(entry.object, pile))
        {
            *by_resource.entry(&entry.api.resource).or_default() += 1;
        }
        // Each new namespace gets one ServiceAccount and one ConfigMap.
        by_resource.values().filter(|objects| **objects > 1).count() >= 2
    }
}
