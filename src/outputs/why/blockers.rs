//! What a terminating object waits for, by the rules of the `stuck-deletion` check.

use hashbrown::HashSet;
use serde::Serialize;

use super::scene::MAX_DEPTH;
use crate::checks::Sweep;
use crate::checks::stuck_deletion::blockers::{Blocker, DeletionBlockers};
use crate::checks::stuck_deletion::explain;
use crate::finding::{Fix, ObjectRef};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blockers {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// `deletionTimestamp`, the end of its grace period.
    pub due: Wall,
    /// What holds this object itself.
    pub causes: Vec<Cause>,
    /// Other terminating objects that must go first. Each is listed once.
    pub waits_for: Vec<Blockers>,
}

#[derive(Debug, Serialize)]
pub struct Cause {
    pub reason: &'static str,
    pub cause: String,
    pub fix: Fix,
}

pub(super) fn of<'a>(sweep: &Sweep<'a, '_>, target: Entry<'a>) -> Option<Blockers> {
    let holds = DeletionBlockers::new(sweep, |_| target.object.deletion.is_some());
    follow(sweep, &holds, target, &mut HashSet::new(), 0)
}

fn follow<'a, 's>(
    sweep: &Sweep<'a, 's>,
    holds: &DeletionBlockers<'a, 's>,
    entry: Entry<'a>,
    seen: &mut HashSet<Uid>,
    depth: usize,
) -> Option<Blockers> {
    let due = entry.object.deletion.as_ref()?.deadline;
    if depth > MAX_DEPTH || !seen.insert(entry.object.uid) {
        return None;
    }
    let mut blockers =
        Blockers { object: entry.into(), due, causes: Vec::new(), waits_for: Vec::new() };
    let mut below = Vec::new();
    for hold in holds.of(entry) {
        match hold {
            Blocker::WaitsFor(next) => below.push(next),
            Blocker::End(cause) => {
                let Some(told) = explain(sweep, holds, entry, cause) else { continue };
                let cause = format!("It {}", told.cause);
                blockers.causes.push(Cause { reason: told.reason, cause, fix: told.fix });
            }
        }
    }
    // A namespace waits for all that it holds. Owners first, so that their children hang below.
    below.sort_by_key(|it| sweep.context.cluster.controllers(it.object).count());
    let below = below.into_iter().filter_map(|next| follow(sweep, holds, next, seen, depth + 1));
    blockers.waits_for = below.collect();
    Some(blockers)
}
