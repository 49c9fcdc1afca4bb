//! Recovers the rollouts that were not watched, out of ReplicaSets and their like.

use std::time::Duration;

use chrono::TimeDelta;
use hashbrown::{HashMap, HashSet};

use super::changes::{Changes, Rollout, TimeSource};
use super::{State, workload};
use crate::activity::{address, longest_window};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_ERROR;
use crate::k8s::resources::{CONTROLLER_REVISIONS, REPLICATORS};
use crate::model::cluster::Cluster;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::model::workload::Workload;

/// A workload's first revision follows its creation within this time.
const FIRST_REVISION_WITHIN: TimeDelta = TimeDelta::seconds(60);
/// A later revision follows the change of its template within this time.
const REVISION_FOLLOWS_WITHIN: Duration = Duration::from_secs(10);

impl State {
    pub(super) fn recover(&mut self, context: &Context, counters: &mut Counters) {
        let uids = std::mem::take(&mut self.unrecovered);
        if uids.is_empty() {
            return;
        }
        let all_revisions = by_workload(context.cluster, &uids);
        let window = longest_window(&context.config.thresholds.rollout_storm);
        for uid in uids {
            let revisions = all_revisions.get(&uid).map_or(&[][..], Vec::as_slice);
            let changes = self.recover_one(uid, revisions, context, counters);
            // Most workloads last rolled long ago, and must not take the room of the others.
            if changes.is_some_and(|changes| !changes.keep_within(window, context.now.steady)) {
                self.workloads.remove(&uid);
            }
        }
    }

    fn recover_one(
        &mut self,
        uid: Uid,
        revisions: &[Entry],
        context: &Context,
        counters: &mut Counters,
    ) -> Option<&mut Changes> {
        let changes;
        if self.workloads.get(&uid).is_some_and(|known| known.is_restored) {
            changes = self.workloads.get_mut(&uid)?.edit();
            add_since_checkpoint(changes, revisions, context);
        } else if let Some((entry, workload)) = workload(uid, context.cluster) {
            let ((namespace, name, resource), created) = (entry.address(), entry.object.created()?);
            changes = self.open(uid, address(resource, namespace, name), counters);
            add_earlier(changes, created, workload, revisions, context);
        } else {
            changes = self.open_custom(revisions.first()?.object, context.cluster, counters)?;
            add_earlier_of_custom_owner(changes, revisions, context);
        }
        Some(changes)
    }
}

/// 0 if unknown.
fn number(entry: &Entry) -> u32 {
    entry.object.revision().map_or(0, |revision| revision.number)
}

/// The revisions of these workloads, oldest first.
pub fn by_workload<'a>(cluster: &'a Cluster, uids: &HashSet<Uid>) -> HashMap<Uid, Vec<Entry<'a>>> {
    let mut all: HashMap<Uid, Vec<Entry>> = HashMap::new();
    let resources = REPLICATORS.into_iter().chain([CONTROLLER_REVISIONS]);
    for entry in resources.flat_map(|resource| cluster.entries(resource)) {
        let Some(owner) = entry.object.controller() else { continue };
        // A custom owner may keep anything in a ControllerRevision.
        let is_revision = entry.api.resource != CONTROLLER_REVISIONS
            || ["StatefulSet", "DaemonSet"].contains(&owner.kind.as_str());
        if is_revision && uids.contains(&owner.uid) {
            all.entry(owner.uid).or_default().push(entry);
        }
    }
    for revisions in all.values_mut() {
        // The length puts `web-9` before `web-10`.
        revisions.sort_unstable_by_key(|entry| {
            (entry.object.created(), number(entry), entry.object.name.len(), entry.address())
        });
    }
    all
}

fn made_by(revision: &Entry, context: &Context) -> Option<Rollout> {
    Some(Rollout {
        at: context.now.steady_at(revision.object.created()?),
        time_source: TimeSource::Revision,
        revision: Some(revision.object.uid),
        is_unread: true,
        ..Rollout::default()
    })
}

/// Adds what happened before the first rollout that was watched.
fn add_earlier(
    changes: &mut Changes,
    created: Wall,
    workload: &Workload,
    revisions: &[Entry],
    context: &Context,
) {
    // The count of collisions is never reset, but pruning shows that they are over.
    let has_collided = workload.has_collided(revisions.len())
        && revisions.len() > usize::from(workload.history_limit) + 1;
    if has_collided || changes.rollouts.iter().any(|known| known.time_source != TimeSource::Watched)
    {
        return;
    }
    let watched = changes.rollouts.len();
    let until = changes.rollouts.front().map(|first| first.at);
    // Pruning leaves a workload with more revisions than its limit: the current one is extra.
    let is_unpruned = revisions.len() <= usize::from(workload.history_limit);
    let keeps_first = revisions.first().is_some_and(|first| {
        let is_early =
            first.object.created().is_some_and(|at| at - created <= FIRST_REVISION_WITHIN);
        number(first) == 1 || (is_early && (is_unpruned || number(first) == 0))
    });
    let mut made: Vec<Rollout> = (revisions.iter().skip(keeps_first.into()))
        .filter_map(|revision| made_by(revision, context))
        .filter(|rollout| until.is_none_or(|until| rollout.at.plus(TIMESTAMP_ERROR) < until))
        .collect();
    // A restore brings all old revisions back at once, but starts the generation afresh.
    let writes = usize::try_from(workload.generation.saturating_sub(1)).unwrap_or(0);
    let possible = writes.saturating_sub(watched);
    made.drain(..made.len().saturating_sub(possible));

    let highest = revisions.iter().map(number).fold(workload.revision, u32::max);
    let unwatched = (highest.saturating_sub(1) as usize).saturating_sub(watched).min(possible);
    let untimed = unwatched.saturating_sub(made.len()) as u32;
    // Adopted revisions bring the numbers of an earlier workload.
    if revisions.iter().all(|revision| revision.object.created() >= Some(created)) {
        let (returns, not_before) = returns(revisions, keeps_first && is_unpruned, context)
            .map_or((0, Steady::default()), |(returns, at)| (returns.min(untimed), at));
        changes.add_unseen(untimed - returns, context.now.steady_at(created), false);
        made.into_iter().for_each(|rollout| changes.add(rollout));
        changes.add_unseen(returns, not_before, true);
    } else {
        made.into_iter().for_each(|rollout| changes.add(rollout));
    }
}

/// Adds the revisions that were made during a stop too long for the watch to resume.
fn add_since_checkpoint(changes: &mut Changes, revisions: &[Entry], context: &Context) {
    let Some(latest) = changes.rollouts.back().map(|rollout| rollout.at) else { return };
    let made = revisions.iter().filter_map(|revision| made_by(revision, context));
    for rollout in made.filter(|rollout| rollout.at.since(latest) > REVISION_FOLLOWS_WITHIN) {
        changes.add(rollout);
    }
}

/// At most how many rollouts went back to an earlier revision, and the earliest time of those. A
/// number without a revision was either pruned, or given up by a revision that was used again.
fn returns(revisions: &[Entry], is_complete: bool, context: &Context) -> Option<(u32, Steady)> {
    let created = |revision: &Entry| Some(context.now.steady_at(revision.object.created()?));
    if is_complete {
        return Some((u32::MAX, created(revisions.get(1)?)?));
    }
    // Pruning takes the lowest numbers, so it leaves no hole among the rest.
    let lowest = revisions.iter().min_by_key(|revision| number(revision))?;
    let range = revisions.iter().map(number).max()? - number(lowest);
    let holes = range.saturating_sub(revisions.len() as u32 - 1);
    (number(lowest) > 0).then_some((holes, created(lowest)?))
}

/// A custom owner shows nothing but its revisions.
fn add_earlier_of_custom_owner(changes: &mut Changes, revisions: &[Entry], context: &Context) {
    let watched: HashSet<Uid> = (changes.rollouts.iter())
        .filter(|rollout| !rollout.returned)
        .filter_map(|rollout| rollout.revision)
        .collect();
    if revisions.iter().all(|revision| watched.contains(&revision.object.uid)) {
        // Its first revision replaced none.
        changes.rollouts.pop_front();
        return;
    }
    // A restore brings many revisions back within a second.
    for [earlier, revision] in revisions.array_windows() {
        if !watched.contains(&revision.object.uid)
            && revision.object.created() > earlier.object.created()
            && let Some(rollout) = made_by(revision, context)
        {
            changes.add(rollout);
        }
    }
}
