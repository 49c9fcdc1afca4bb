//! When each overdue deletion last had a known blocker. Once freed, it gets time to finish.

use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use crate::k8s::resources::NAMESPACES;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::sweep::Sweep;
use crate::waits::{Blocker, Deletions, End, Graph, Wait};

/// The namespace controller needs about six seconds for an empty namespace.
const NAMESPACE_TAKES: Duration = Duration::from_secs(15);
/// It retries a namespace that it could not finish about once a minute.
const NAMESPACE_RETRIES_WITHIN: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct LastBlocked {
    by_anything: HashMap<Uid, Steady>,
    by_another_deletion: HashMap<Uid, Steady>,
}

impl LastBlocked {
    pub fn keep_only(&mut self, overdue: &HashSet<Uid>) {
        self.by_anything.retain(|uid, _| overdue.contains(uid));
        self.by_another_deletion.retain(|uid, _| overdue.contains(uid));
    }

    pub fn note<'a>(&mut self, entry: Entry, waits: impl Iterator<Item = Wait<'a>>, now: Steady) {
        for wait in waits {
            if matches!(wait, Wait::Object(_)) {
                self.by_another_deletion.insert(entry.object.uid, now);
            }
            if !matches!(wait, Wait::Blocker(blocker) if may_be_passing(blocker)) {
                self.by_anything.insert(entry.object.uid, now);
            }
        }
    }

    /// Waiting in a cycle is no reason to give an object more time.
    pub fn note_cycle(&mut self, entry: Entry) {
        self.by_anything.remove(&entry.object.uid);
    }

    /// Whether this blocker has held an overdue object for long enough to be reported.
    pub fn is_stuck(
        &self,
        (entry, blocker): End,
        deletions: &Deletions,
        graph: &Graph,
        sweep: &mut Sweep,
    ) -> bool {
        let stuck_after = sweep.context.config.stuck_after;
        if let Blocker::Finalizer(_) = blocker {
            // Its controller commonly waits for the children that it has deleted, and they for theirs.
            let children = deletions.terminating_children(entry);
            let below = children.flat_map(|child| {
                let waited_for = graph.waits_of(child).filter_map(|wait| match wait {
                    Wait::Object(next) => Some(next.object.deletion_due()),
                    Wait::Blocker(_) => None,
                });
                waited_for.chain([child.object.deletion_due()])
            });
            let latest = below.max();
            return latest.is_none_or(|latest| sweep.is_older(latest, stuck_after));
        }
        if !may_be_passing(blocker) {
            return true;
        }
        let is_namespace = entry.api.resource == NAMESPACES;
        let at_least = |floor| if is_namespace { stuck_after.max(floor) } else { stuck_after };
        // Finalizers on its content hold a namespace whatever else does.
        let last_blocked = match blocker {
            Blocker::UnseenFinalizer(_) => &self.by_another_deletion,
            _ => &self.by_anything,
        };
        let due = entry.object.deletion_due();
        match (last_blocked.get(&entry.object.uid), blocker) {
            // It has been overdue for long enough already, so it gets only the time for one more try.
            (Some(at), _) => {
                let next_try = at_least(NAMESPACE_RETRIES_WITHIN).min(NAMESPACE_RETRIES_WITHIN);
                sweep.has_passed(at.plus(next_try))
            }
            // The namespace controller also waits out half the grace of pods that have long stopped.
            (None, Blocker::Unknown) => sweep.is_older(due, at_least(NAMESPACE_RETRIES_WITHIN)),
            (None, _) => sweep.is_older(due, at_least(NAMESPACE_TAKES)),
        }
    }
}

/// These remain when nothing else is seen, as also happens just before a deletion finishes.
fn may_be_passing(blocker: Blocker) -> bool {
    matches!(blocker, Blocker::Unknown | Blocker::UnseenFinalizer(_) | Blocker::Collector { .. })
}
