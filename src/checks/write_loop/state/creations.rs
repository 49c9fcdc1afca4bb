//! The creations that the watches deliver. A name gets a history once it is used again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::managed_fields::USUAL_DELAY;
use crate::activity::limits::{RecentlyWritten, WriteHistories};
use crate::activity::{Change, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::write_loop::detect::{Address, Operation, Source, Stream, Write, rates};
use crate::config::MAX_CHANGES;
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::k8s::resources::{JOBS, NAMESPACES};
use crate::model::Name;
use crate::model::object::{Object, SharedMeta};
use crate::model::pod::{Phase, Pod};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::sweep::Sweep;

const PART: &str = "write-loop/recreations";
/// Their pods reuse names, or are replaced by design. Too much of that is `pod-churn`.
const POD_CONTROLLERS: [&str; 6] =
    ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];

/// Enough to compare, and few enough for a watch cache to have them still.
const VERSIONS_KEPT: usize = 6;

/// Both tables are by [`key_with_owner`].
#[derive(Default)]
pub struct Creations {
    first: Table<u64, FirstObject, RecentlyWritten>,
    histories: Table<u64, NameHistory, WriteHistories>,
}

#[derive(Clone, Copy, Default)]
struct FirstObject {
    created: Option<Steady>,
    deleted: Option<Steady>,
    /// Its [`Object::creator`], whose flood must push out no other's objects.
    creator: u32,
}

impl FirstObject {
    fn rank(&self) -> Rank<Option<Steady>> {
        Rank::by(self.created.max(self.deleted))
            .matters_if(false)
            .of_tenant(self.creator.to_le_bytes())
    }
}

/// `uid`, `meta` and `creator` are those of the latest object.
#[derive(Serialize, Deserialize)]
struct NameHistory {
    address: Address,
    uid: Uid,
    meta: Arc<SharedMeta>,
    creator: Option<Name>,
    creations: Vec<Steady>,
    /// Without those of tasks.
    #[serde(default)]
    deletions: Vec<Steady>,
    /// Of the last few creations.
    #[serde(default)]
    versions: Vec<u64>,
}

/// A child that is made anew for a new owner starts a new history. `None` for what is recreated by
/// design, as a hook's Job is at each deploy.
fn key_with_owner(key: u64, change: &Change) -> Option<u64> {
    let object = change.new;
    let owner = object.controller().or(object.meta.owners.first());
    let is_by_design = match owner {
        Some(owner) => object.pod().is_some() && POD_CONTROLLERS.contains(&owner.kind.as_str()),
        None => change.api.resource == JOBS,
    };
    (!is_by_design).then(|| key ^ owner.map_or(0, |owner| owner.uid.short_hash()))
}

impl Creations {
    /// Returns whether the name has been created often enough to be in a loop.
    pub fn add(
        &mut self,
        key: u64,
        change: &Change,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let Some(key) = key_with_owner(key, change) else { return false };
        let (now, object) = (context.now, change.new);
        if self.histories.get(&key).is_some_and(|history| history.uid == object.uid) {
            return false;
        }
        let late = object.created().filter(|created| now.age_of(*created) > USUAL_DELAY);
        let at = late.map_or(now.steady, |created| now.steady_at(created));
        let (mut creations, deletions, mut versions) =
            match (self.histories.remove(&key), self.first.remove(&key)) {
                (Some(history), _) => (history.creations, history.deletions, history.versions),
                (None, Some(first)) => {
                    (Vec::from_iter(first.created), Vec::from_iter(first.deleted), Vec::new())
                }
                (None, None) => {
                    let first =
                        FirstObject { created: Some(at), deleted: None, creator: object.creator };
                    self.first.insert(key, first, counters, |_, it| it.rank());
                    return false;
                }
            };
        versions.extend(change.write.and_then(|write| write.resource_version));
        versions.drain(..versions.len().saturating_sub(VERSIONS_KEPT));
        creations.insert(creations.partition_point(|earlier| *earlier <= at), at);
        rates::trim(&mut creations, MAX_CHANGES as usize);
        let needed = context.config.thresholds.recreate_loop.changes as usize;
        let has_enough = creations.len() >= needed;
        let creator = change.write.and_then(|write| Some(write.latest()?.manager.clone()));
        let (address, meta) = (Address::of(change.api, change.new), object.meta.clone());
        let history =
            NameHistory { address, uid: object.uid, meta, creator, creations, deletions, versions };
        self.histories.insert(key, history, counters, |_, history| {
            Rank::by(history.creations.len()).matters_if(history.creations.len() >= needed)
        });
        has_enough
    }

    /// A Job, or a pod that ran to its end, was a task. Without an owner it is never a loop, and with
    /// one no slow one.
    pub fn note_deletion(
        &mut self,
        key: u64,
        change: &Change,
        now: Steady,
        counters: &mut Counters,
    ) {
        let Some(key) = key_with_owner(key, change) else { return };
        let (object, before) = (change.new, change.old.filter(|_| change.starts_deletion()));
        let has_succeeded =
            |pod: &Pod| pod.phase == Phase::Finished && pod.common.failure.is_none();
        if object.meta.owners.is_empty() && before.is_some_and(Object::has_finished) {
            self.first.remove(&key);
            self.histories.remove(&key);
        } else if change.api.resource == JOBS
            || before.and_then(Object::pod).is_some_and(has_succeeded)
        {
            // Its creations still count at the fast rate.
        } else if let Some(history) = self.histories.get_mut(&key) {
            history.deletions.push(now);
            rates::trim(&mut history.deletions, 2 * MAX_CHANGES as usize);
        } else {
            let first = self.first.entry(key, counters, |_, it| it.rank()).or_default();
            (first.deleted, first.creator) = (Some(now), object.creator);
        }
    }

    pub fn expire(&mut self, context: &Context) {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        let rate = rates::slow(thresholds.recreate_loop, thresholds);
        let longest_pause = (2 * rate.within / rate.changes).max(thresholds.recreate_loop.within);
        self.first.retain(|_, it| {
            it.created.max(it.deleted).is_some_and(|at| now.since(at) < longest_pause)
        });
        self.histories.retain(|_, history| {
            history.creations.retain(|at| now.since(*at) <= rate.within);
            history.deletions.retain(|at| now.since(*at) <= rate.within);
            !history.creations.is_empty()
        });
    }

    /// Those that are long enough for a loop.
    pub fn streams(&self, sweep: &Sweep) -> Vec<Stream<'_>> {
        let needed = sweep.context.config.thresholds.recreate_loop.changes as usize;
        let histories = self.histories.values().filter(|it| it.creations.len() >= needed);
        let streams = histories.map(
            |NameHistory { address, uid, meta, creator, creations, deletions, versions }| {
                // An audit record that is still to come may show a rival.
                sweep.follow_all_changes();
                // What an earlier namespace of the same name held does not count.
                let namespace = sweep.index.named(NAMESPACES, "", &address.namespace);
                let since = namespace.and_then(|entry| entry.object.created());
                let since = since.map(|at| sweep.context.now.steady_at(at));
                let times =
                    creations.iter().filter(|at| Some(at.plus(TIMESTAMP_PRECISION)) >= since);
                let (operation, manager) = (Operation::Create, creator.as_ref());
                let writes = times.map(|&at| Write { at, operation, manager, ..Write::default() });
                let operation = Operation::Delete;
                let deletes =
                    deletions.iter().map(|&at| Write { at, operation, ..Write::default() });
                let recent_version = versions.first().copied();
                let source = Source::Watch { uid: *uid, recent_version, meta: Some(meta.clone()) };
                let mut stream = Stream::new(address.clone(), source, writes.chain(deletes));
                stream.writes.sort_by_key(|write| write.at);
                stream
            },
        );
        streams.collect()
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.histories.save(saver, PART);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.histories = restorer.take(PART);
    }
}
