//! A controller that keeps making ReplicaSets is at work, though it never notes the generation.

use crate::checks::Sweep;
use crate::k8s::resources::REVISIONS;
use crate::model::table::Entry;
use crate::model::workload::Workload;

pub fn is_colliding(entry: Entry, workload: &Workload, sweep: &mut Sweep) -> bool {
    if workload.collisions == 0 {
        return false;
    }
    let (cluster, stuck_after) = (sweep.context.cluster, sweep.context.config.stuck_after);
    let created: Vec<_> = (REVISIONS.into_iter().flat_map(|resource| cluster.entries(resource)))
        .filter(|revision| {
            revision.object.controller().is_some_and(|owner| owner.uid == entry.object.uid)
        })
        .filter_map(|revision| revision.object.created())
        .collect();
    let is_pile = workload.has_collided(created.len())
        && created.len() >= sweep.context.config.thresholds.growth.replica_sets as usize;
    is_pile || created.iter().max().is_some_and(|newest| !sweep.is_older(*newest, stuck_after))
}
