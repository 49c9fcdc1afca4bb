//! Names that get a new object again and again.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bounded::{Bounded, MAX_SIGHTINGS, MAX_SUSPECTS};
use super::control_plane::follows_the_cluster;
use super::rate::{Burst, burst, trim};
use super::suspect::{Address, Client, Deed, Source, Suspect, Symptom};
use super::updates::USUAL_DELAY;
use crate::checks::{Change, Context, Sweep};
use crate::config::{MAX_CHANGES, Rate};
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::k8s::resources::{JOBS, NAMESPACES};
use crate::model::Name;
use crate::model::object::{Object, SharedMeta};
use crate::model::pod::Phase;
use crate::model::time::Steady;
use crate::model::uid::Uid;

/// No deploy and no test case is over sooner.
const QUICKER_THAN_A_DEPLOY: Duration = Duration::from_secs(5);
/// Their pods reuse names, or are replaced by design. Too much of that is `pod-churn`.
const POD_CONTROLLERS: [&str; 6] =
    ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];

#[derive(Default)]
pub struct Recreations {
    /// When each name was first created.
    sightings: Bounded<Steady, MAX_SIGHTINGS>,
    pub series: Bounded<Series, MAX_SUSPECTS>,
}

#[derive(Serialize, Deserialize)]
pub struct Series {
    pub address: Address,
    pub uid: Uid,
    pub meta: Arc<SharedMeta>,
    pub creator: Option<Name>,
    pub creations: Vec<Steady>,
}

/// A child that is made anew for a new owner starts a new series. `None` for what is recreated by
/// design, as a hook's Job is at each deploy.
fn series_key(key: u64, change: &Change) -> Option<u64> {
    let object = change.new;
    let owner = object.controller().or(object.meta.owners.first());
    let is_by_design = match owner {
        Some(owner) => object.pod().is_some() && POD_CONTROLLERS.contains(&owner.kind.as_str()),
        None => change.api.resource == JOBS,
    };
    (!is_by_design).then(|| key ^ owner.map_or(0, |owner| owner.uid.short_hash()))
}

impl Recreations {
    /// Returns whether the name has been created before.
    pub fn note_creation(
        &mut self,
        key: u64,
        change: &Change,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let Some(key) = series_key(key, change) else { return false };
        let (now, object) = (context.now, change.new);
        if self.series.get(&key).is_some_and(|series| series.uid == object.uid) {
            return false;
        }
        let late = object.created().filter(|created| now.age_of(*created) > USUAL_DELAY);
        let at = late.map_or(now.steady, |created| now.steady_at(created));
        let earlier = self.series.remove(&key).map(|series| series.creations);
        let Some(mut creations) = earlier.or_else(|| Some(vec![self.sightings.remove(&key)?]))
        else {
            self.sightings.make_room(usize::MAX, |_| 0);
            self.sightings.insert(key, at);
            return false;
        };
        creations.insert(creations.partition_point(|earlier| *earlier <= at), at);
        trim(&mut creations, MAX_CHANGES as usize);
        let creator =
            change.write.and_then(|write| write.latest()).map(|entry| entry.manager.clone());
        let notable = context.config.thresholds.recreate_loop.changes as usize;
        counters.drop(
            "write-histories",
            self.series.make_room(notable, |series| series.creations.len()),
        );
        let (address, meta) = (Address::of(change), object.meta.clone());
        self.series.insert(key, Series { address, uid: object.uid, meta, creator, creations });
        true
    }

    /// A pod without an owner that ran to its end was a task, like a Job.
    pub fn note_deletion(&mut self, key: u64, change: &Change) {
        let is_task = |object: &Object| {
            object.meta.owners.is_empty()
                && object.pod().is_some_and(|pod| pod.phase == Phase::Finished)
        };
        if change.old.is_some_and(is_task) {
            self.sightings.remove(&key);
            self.series.remove(&key);
        }
    }

    pub fn expire(&mut self, now: Steady, window: Duration) {
        self.sightings.keep(|at| now.since(*at) < window);
        self.series.keep(|series| {
            series.creations.retain(|at| now.since(*at) <= window);
            !series.creations.is_empty()
        });
    }

    pub fn suspects(
        &self,
        rate: Rate,
        sweep: &Sweep,
        clients: impl Fn(&Address, Burst) -> Vec<Client>,
    ) -> Vec<Suspect> {
        let suspect = |series: &Series| {
            let Series { address, uid, meta, creator, creations } = series;
            // What a namespace of the same name held before is not the same thing.
            let namespace = sweep.index.named(NAMESPACES, "", &address.namespace);
            let born = namespace
                .and_then(|entry| entry.object.created())
                .map(|at| sweep.context.now.steady_at(at));
            let earlier = creations
                .partition_point(|at| born.is_some_and(|born| at.plus(TIMESTAMP_PRECISION) < born));
            let burst = burst(&creations[earlier..], rate)?;
            let clients = clients(address, burst);
            let has_rival = has_rival(&clients);
            // Such as a Service's Endpoints, which come and go with it.
            let is_derived = creator
                .as_ref()
                .is_some_and(|creator| follows_the_cluster(creator, &address.resource));
            (has_rival || !is_derived).then(|| Suspect {
                address: address.clone(),
                symptom: symptom(burst, has_rival || !meta.owners.is_empty()),
                burst,
                seen_in: Source::Watch {
                    uid: *uid,
                    recent_version: None,
                    meta: Some(meta.clone()),
                },
                managers: creator.iter().cloned().collect(),
                clients,
            })
        };
        let long_enough =
            self.series.values().filter(|series| series.creations.len() >= rate.changes as usize);
        long_enough.filter_map(suspect).collect()
    }
}

/// `is_unintended`: its owner lives on, or somebody other than its creator deletes it.
pub fn symptom(burst: Burst, is_unintended: bool) -> Symptom {
    Symptom::Recreated {
        may_be_deliberate: !is_unintended && burst.interval() >= QUICKER_THAN_A_DEPLOY,
    }
}

/// Whether a client deletes the object that does not create it, and is no part of Kubernetes.
pub fn has_rival(clients: &[Client]) -> bool {
    let (creators, deleters): (Vec<&Client>, Vec<&Client>) =
        clients.iter().partition(|client| client.deed == Deed::Created);
    let is_same = |one: &Client, other: &Client| {
        one.caller.user == other.caller.user && one.caller.program() == other.caller.program()
    };
    !creators.is_empty()
        && deleters.iter().any(|deleter| {
            let is_kubernetes =
                deleter.caller.is_built_in_controller() || deleter.caller.is_kubelet();
            !is_kubernetes && !creators.iter().any(|creator| is_same(creator, deleter))
        })
}
