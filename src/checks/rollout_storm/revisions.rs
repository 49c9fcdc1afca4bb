//! Recovers the rollouts that were not watched, out of ReplicaSets and their like.

use std::time::Duration;

use chrono::TimeDelta;
use hashbrown::{HashMap, HashSet};

use super::history::{History, Rollout, Timing};
use crate::checks::Context;
use crate::k8s::clock::TIMESTAMP_ERROR;
use crate::k8s::resources::{CONTROLLER_REVISIONS, REPLICATORS};
use crate::model::cluster::Cluster;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::model::workload::Workload;

/// A workload's first revision follows its creation within this time.
const FIRST_REVISION_WITHIN: TimeDelta = TimeDelta::seconds(60);
/// After the change of the template that it stands for.
const REVISION_FOLLOWS_WITHIN: Duration = Duration::from_secs(10);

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
        timing: Timing::Revision,
        revision: Some(revision.object.uid),
        is_unread: true,
        ..Rollout::default()
    })
}

/// Adds what happened before the history's first rollout.
pub fn bridge(
    history: &mut History,
    created: Wall,
    workload: &Workload,
    revisions: &[Entry],
    context: &Context,
) {
    // The count of collisions is never reset, but pruning shows that they are over.
    let has_collided = workload.has_collided(revisions.len())
        && revisions.len() > usize::from(workload.history_limit) + 1;
    if has_collided || history.rollouts.iter().any(|known| known.timing != Timing::Watched) {
        return;
    }
    let watched = history.rollouts.len();
    let until = history.rollouts.front().map(|first| first.at);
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
    let changes = (highest.saturating_sub(1) as usize).saturating_sub(watched).min(possible);
    let untimed = changes.saturating_sub(made.len()) as u32;
    // Adopted revisions bring the numbers of an earlier workload.
    if revisions.iter().all(|revision| revision.object.created() >= Some(created)) {
        let (returns, not_before) = returns(revisions, keeps_first && is_unpruned, context)
            .map_or((0, Steady::default()), |(returns, at)| (returns.min(untimed), at));
        history.add_unseen(untimed - returns, context.now.steady_at(created), false);
        made.into_iter().for_each(|rollout| history.add(rollout));
        history.add_unseen(returns, not_before, true);
    } else {
        made.into_iter().for_each(|rollout| history.add(rollout));
    }
}

/// Adds the revisions that were made during a stop too long for the watch to resume.
pub fn bridge_restart(history: &mut History, revisions: &[Entry], context: &Context) {
    let Some(latest) = history.rollouts.back().map(|rollout| rollout.at) else { return };
    let made = revisions.iter().filter_map(|revision| made_by(revision, context));
    for rollout in made.filter(|rollout| rollout.at.since(latest) > REVISION_FOLLOWS_WITHIN) {
        history.add(rollout);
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

/// The same for a custom owner, which shows nothing but its revisions.
pub fn bridge_custom(history: &mut History, revisions: &[Entry], context: &Context) {
    let watched: HashSet<Uid> = (history.rollouts.iter())
        .filter(|rollout| !rollout.returned)
        .filter_map(|rollout| rollout.revision)
        .collect();
    if revisions.iter().all(|revision| watched.contains(&revision.object.uid)) {
        // Its first revision replaced none.
        history.rollouts.pop_front();
        return;
    }
    // A restore brings many revisions back within a second.
    for [earlier, revision] in revisions.array_windows() {
        if !watched.contains(&revision.object.uid)
            && revision.object.created() > earlier.object.created()
            && let Some(rollout) = made_by(revision, context)
        {
            history.add(rollout);
        }
    }
}
