//! The creations that the watches deliver. A name gets a history with its second object.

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
use crate::model::pod::Phase;
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::sweep::Sweep;

const PART: &str = "write-loop/recreations";
/// Their pods reuse names, or are replaced by design. Too much of that is `pod-churn`.
const POD_CONTROLLERS: [&str; 6] =
    ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];

/// Both tables are by [`key_with_owner`].
#[derive(Default)]
pub struct Creations {
    first: Table<u64, Steady, RecentlyWritten>,
    histories: Table<u64, NameHistory, WriteHistories>,
}

/// All but `creations` is of the latest object.
#[derive(Serialize, Deserialize)]
struct NameHistory {
    address: Address,
    uid: Uid,
    meta: Arc<SharedMeta>,
    creator: Option<Name>,
    creations: Vec<Steady>,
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
        let earlier = self.histories.remove(&key).map(|history| history.creations);
        let Some(mut creations) = earlier.or_else(|| Some(vec![self.first.remove(&key)?])) else {
            self.first.insert(key, at, counters, |_, _| Rank::by(()));
            return false;
        };
        creations.insert(creations.partition_point(|earlier| *earlier <= at), at);
        rates::trim(&mut creations, MAX_CHANGES as usize);
        let needed = context.config.thresholds.recreate_loop.changes as usize;
        let has_enough = creations.len() >= needed;
        let creator = change.write.and_then(|write| Some(write.latest()?.manager.clone()));
        let (address, meta) = (Address::of(change.api, change.new), object.meta.clone());
        let history = NameHistory { address, uid: object.uid, meta, creator, creations };
        self.histories.insert(key, history, counters, |_, history| {
            Rank::by(history.creations.len()).matters_if(history.creations.len() >= needed)
        });
        has_enough
    }

    /// A pod without an owner that ran to its end was a task, like a Job.
    pub fn note_deletion(&mut self, key: u64, change: &Change) {
        let is_task = |object: &Object| {
            object.meta.owners.is_empty()
                && object.pod().is_some_and(|pod| pod.phase == Phase::Finished)
        };
        if change.starts_deletion() && change.old.is_some_and(is_task) {
            self.first.remove(&key);
            self.histories.remove(&key);
        }
    }

    pub fn expire(&mut self, context: &Context) {
        let (now, window) = (context.now.steady, context.config.thresholds.recreate_loop.within);
        self.first.retain(|_, at| now.since(*at) < window);
        self.histories.retain(|_, history| {
            history.creations.retain(|at| now.since(*at) <= window);
            !history.creations.is_empty()
        });
    }

    /// Those that are long enough for a loop.
    pub fn streams(&self, sweep: &Sweep) -> Vec<Stream<'_>> {
        let needed = sweep.context.config.thresholds.recreate_loop.changes as usize;
        let histories = self.histories.values().filter(|it| it.creations.len() >= needed);
        let streams = histories.map(|NameHistory { address, uid, meta, creator, creations }| {
            // An audit record that is still to come may show a rival.
            sweep.follow_all_changes();
            // What an earlier namespace of the same name held does not count.
            let namespace = sweep.index.named(NAMESPACES, "", &address.namespace);
            let since = namespace.and_then(|entry| entry.object.created());
            let since = since.map(|at| sweep.context.now.steady_at(at));
            let times = creations.iter().filter(|at| Some(at.plus(TIMESTAMP_PRECISION)) >= since);
            let (operation, manager) = (Operation::Create, creator.as_ref());
            let writes = times.map(|&at| Write { at, operation, manager, ..Write::default() });
            let source =
                Source::Watch { uid: *uid, recent_version: None, meta: Some(meta.clone()) };
            Stream::new(address.clone(), source, writes)
        });
        streams.collect()
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.histories.save(saver, PART);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.histories = restorer.take(PART);
    }
}
