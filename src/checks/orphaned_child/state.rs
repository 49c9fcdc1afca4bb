//! What only a watch shows: whether the garbage collector is at work, and who loses a controller.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hashbrown::HashMap;

use super::diagnose::Orphans;
use crate::activity::limits::{Orphanings, ReleasedChildren};
use crate::activity::{Change, EventType, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::finalizers::ORPHAN;
use crate::k8s::resources::PODS;
use crate::model::cluster::Cluster;
use crate::model::object::OwnerRef;
use crate::model::ownership::Verdict;
use crate::model::table::Entry;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::sweep::Sweep;

pub const SETTLE: Duration = minutes(5);
/// Fewer lost owners than this may each have a cause of their own.
const STALL_OWNERS: usize = 3;
/// Within one namespace it takes more, since a policy there could refuse them all.
const STALL_OWNERS_IN_ONE_NAMESPACE: usize = 10;
/// A collector that is working off a backlog is never idle for longer than this.
const BACKLOG_PAUSE: Duration = Duration::from_secs(30);
const RELEASED: &str = "orphaned-child/released";

/// Whether the garbage collector is working, behind, or stalled. It deletes about 20 children a
/// second, so a large cascade leaves sound orphans for minutes.
#[derive(Default)]
pub struct Collector {
    /// Since when each owner has been missing whose children's references are sound.
    lost: HashMap<Uid, Steady>,
    last_collection: Option<Steady>,
    /// The last collection of a child that had been waiting for long.
    last_late_collection: Option<Steady>,
    /// While it is stalled, a delete by hand must not pass for a collection.
    is_stalled: bool,
    /// `last_collection` as it was before any stall.
    worked_until: Option<Steady>,
}

/// Enough owners have gone since the last collection to show that the collector does not work.
pub struct Stall<'a, 'o> {
    /// The children of each of those owners.
    pub waiting: Vec<&'o Orphans<'a>>,
    /// Those that have waited longest, and since when.
    pub oldest: &'o Orphans<'a>,
    pub since: Steady,
    pub is_overdue: bool,
}

impl Collector {
    pub fn observe(&mut self, change: &Change, context: &Context) {
        let Some(owner) = change.new.meta.owners.first().filter(|_| change.starts_deletion())
        else {
            return;
        };
        if let Verdict::Absent(_) = context.cluster.verdict(change.new.namespace(), owner) {
            let now = context.now.steady;
            self.last_collection = Some(now);
            let waited = self.lost.get(&owner.uid).map(|since| now.since(*since));
            if waited >= Some(context.settle(SETTLE) / 2) {
                self.last_late_collection = Some(now);
            }
        }
    }

    pub fn has_backlog(&self, sweep: &mut Sweep) -> bool {
        let pause = sweep.context.settle(SETTLE).min(BACKLOG_PAUSE);
        self.last_late_collection.is_some_and(|at| !sweep.has_passed(at.plus(pause)))
    }

    /// Whether the collector should have deleted this owner's children by now.
    pub fn is_overdue(&self, owner: Uid, sweep: &mut Sweep) -> bool {
        self.has_waited(owner, sweep.context.settle(SETTLE), sweep)
    }

    fn has_waited(&self, owner: Uid, span: Duration, sweep: &mut Sweep) -> bool {
        let since = self.lost.get(&owner);
        since.is_some_and(|since| sweep.context.is_offline() || sweep.has_passed(since.plus(span)))
    }

    /// Also notes which owners are lost now.
    pub fn find_stall<'a, 'o>(
        &mut self,
        groups: &'o BTreeMap<Uid, Orphans<'a>>,
        sweep: &mut Sweep,
    ) -> Option<Stall<'a, 'o>> {
        let now = sweep.context.now.steady;
        if !std::mem::take(&mut self.is_stalled) {
            self.worked_until = self.last_collection;
        }
        let earlier = std::mem::take(&mut self.lost);
        let since = |orphans: &Orphans| earlier.get(&orphans.reference.uid).copied().unwrap_or(now);
        let sound = || groups.values().filter(|orphans| orphans.flaw.is_none());
        self.lost = sound().map(|orphans| (orphans.reference.uid, since(orphans))).collect();

        let waiting: Vec<_> = sound().filter(|it| Some(since(it)) > self.worked_until).collect();
        // An owner that went a moment ago says nothing of the collector yet.
        let moment = (sweep.context.settle(SETTLE) / 4).min(BACKLOG_PAUSE);
        let mut late = waiting.clone();
        late.retain(|orphans| self.has_waited(orphans.reference.uid, moment, sweep));
        let namespaces: BTreeSet<_> = late.iter().map(|it| it.first.object.namespace()).collect();
        let enough =
            if namespaces.len() > 1 { STALL_OWNERS } else { STALL_OWNERS_IN_ONE_NAMESPACE };
        let oldest = *late.iter().min_by_key(|it| since(it)).filter(|_| late.len() >= enough)?;
        self.is_stalled = self.is_overdue(oldest.reference.uid, sweep);
        Some(Stall { waiting, oldest, since: since(oldest), is_overdue: self.is_stalled })
    }
}

#[derive(Default)]
pub struct LostControllers {
    /// The owner that each child was seen to lose.
    children: Table<Uid, OwnerRef, ReleasedChildren>,
    /// Two watches share no order, so both halves of an orphaning delete are kept for a moment: the
    /// owners that were deleted that way, and the children of other kinds that lost their last owner.
    orphaning: Table<Uid, Steady, Orphanings>,
    let_go: Table<Uid, (OwnerRef, Steady), Orphanings>,
}

impl LostControllers {
    /// Returns whether that may have changed what is to be reported.
    pub fn observe(&mut self, change: &Change, context: &Context, counters: &mut Counters) -> bool {
        let Change { old, new, event_type, .. } = *change;
        let now = context.now.steady;
        let orphans = new.deletion.is_some() && new.has_finalizer(ORPHAN);
        if orphans {
            self.orphaning.insert(new.uid, now, counters, |_, at| Rank::by(*at));
        }
        let needs_one = new.pod().is_some_and(|pod| !pod.common.mirror)
            || new.meta.extras().former_controller.is_some();
        if new.controller().is_some()
            || !needs_one && !new.meta.owners.is_empty()
            || new.deletion.is_some()
            || new.unread().is_some()
            || event_type == EventType::Deleted
        {
            self.let_go.remove(&new.uid);
            return self.children.remove(&new.uid).is_some() && !needs_one || orphans;
        }
        if let Some(controller) = old.and_then(|old| old.controller()).filter(|_| needs_one) {
            self.children.insert(new.uid, controller.clone(), counters, |_, _| Rank::by(()));
        } else if let Some(owner) = old.and_then(|old| old.controller().or(old.meta.owners.first()))
            && !needs_one
            // It is only its workload's history, which the pods' finding speaks for.
            && change.api.kind != "ControllerRevision"
        {
            self.let_go.insert(new.uid, (owner.clone(), now), counters, |_, (_, at)| Rank::by(*at));
            return true;
        }
        self.children.contains_key(&new.uid)
    }

    /// Apart from an orphaning delete, other kinds are let go on purpose, such as a PVC that is to be retained.
    pub fn join_orphanings(&mut self, sweep: &mut Sweep) {
        let (cluster, now) = (sweep.context.cluster, sweep.context.now.steady);
        for (uid, (owner, _)) in
            self.let_go.take_where(|_, (owner, _)| self.orphaning.contains_key(&owner.uid))
        {
            self.children.insert(uid, owner, sweep.counters, |_, _| Rank::by(()));
        }
        self.let_go.retain(|_, (_, at)| now.since(*at) < BACKLOG_PAUSE);
        self.orphaning.retain(|uid, at| {
            *at = if cluster.find_uid(*uid).is_some() { now } else { *at };
            now.since(*at) < BACKLOG_PAUSE
        });
    }

    pub fn children(&self) -> impl Iterator<Item = Uid> {
        self.children.keys().copied()
    }

    pub fn of(&self, child: Entry) -> Option<&OwnerRef> {
        self.children.get(&child.object.uid)
    }

    pub fn forget_deleted(&mut self, cluster: &Cluster) {
        // What was restored is not in the model before its resource has been listed.
        if !cluster.coverage.is_behind(PODS, "") {
            self.children.retain(|uid, _| cluster.find_uid(*uid).is_some());
        }
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.children.save(saver, RELEASED);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.children = restorer.take(RELEASED);
    }
}
