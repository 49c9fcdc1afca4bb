//! Recent delete requests, and which of them caused a force delete that the watch proved.

use std::time::Duration;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::book::Blame;
use super::forced::Forced;
use crate::k8s::clock::SOURCE_SKEW;
use crate::k8s::control_plane::may_be_pod_collector;
use crate::model::Name;
use crate::model::request::{Caller, DeleteRoute, Grace, PodDelete, Request};
use crate::model::time::{Steady, Wall};

const MAX_KEPT: usize = 20_000;
/// A request that is seen to ask for 0 on that very pod needs no close match in time.
const SLACK_WHEN_ZERO: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delete {
    pub caller: Caller,
    pub delete: PodDelete,
    pub received: Wall,
    pub completed: Wall,
    pub arrived: Steady,
    /// It was counted from the log, so a watch that shows it after all must not count it again.
    pub is_counted: bool,
}

/// Tells one request from all others: its namespace, pod and time.
pub type DeleteId = (Name, Name, Wall);

impl Delete {
    pub fn new(request: &Request, delete: &PodDelete, arrived: Steady) -> Self {
        let Request { received, completed, .. } = *request;
        let (caller, delete) = (request.caller.clone(), delete.clone());
        Self { caller, delete, received, completed, arrived, is_counted: false }
    }

    /// Its namespace and name, which is empty for a collection.
    pub fn pod(&self) -> (Name, Name) {
        (self.delete.namespace.clone(), self.delete.name.clone().unwrap_or_default())
    }

    pub fn id(&self) -> DeleteId {
        let (namespace, name) = self.pod();
        (namespace, name, self.received)
    }

    pub fn blame(&self, contested: bool) -> Blame {
        let PodDelete { route, grace, .. } = self.delete;
        Blame { caller: self.caller.clone(), route, grace, received: self.received, contested }
    }

    fn distance(&self, moment: Wall) -> Duration {
        let gap = (self.received - moment).max(moment - self.completed);
        gap.to_std().unwrap_or_default()
    }
}

/// A node ends every delete with grace 0, and pod collection forces by design.
pub fn forces_by_design(caller: &Caller) -> bool {
    caller.is_kubelet() || may_be_pod_collector(caller.effective_user(), caller.agent.as_deref())
}

#[derive(Default)]
pub struct Deletes {
    /// By namespace and name, which is empty for a collection.
    by_pod: HashMap<(Name, Name), Vec<Delete>>,
    kept: usize,
}

pub struct Attribution<'a> {
    pub by: &'a Delete,
    /// Another user's request fits nearly as well.
    pub contested: bool,
}

impl Deletes {
    /// Returns how many older requests had to make room.
    pub fn add(&mut self, delete: Delete) -> usize {
        let before = self.kept;
        if self.kept >= MAX_KEPT {
            let mut times: Vec<Wall> =
                self.by_pod.values().flatten().map(|it| it.completed).collect();
            let median = *times.select_nth_unstable(before / 2).1;
            self.retain(|it| it.completed > median);
        }
        let dropped = before - self.kept;
        self.by_pod.entry(delete.pod()).or_insert_with(|| Vec::with_capacity(1)).push(delete);
        self.kept += 1;
        dropped
    }

    pub fn iter(&self) -> impl Iterator<Item = &Delete> {
        self.by_pod.values().flatten()
    }

    pub fn mark_counted(&mut self, counted: &Delete) {
        for known in self.by_pod.get_mut(&counted.pod()).into_iter().flatten() {
            known.is_counted |= known.received == counted.received;
        }
    }

    pub fn forget_older(&mut self, age: Duration, now: Steady) {
        self.retain(|delete| now.since(delete.arrived) < age);
    }

    fn retain(&mut self, keep: impl Fn(&Delete) -> bool) {
        self.by_pod.retain(|_, requests| {
            requests.retain(&keep);
            !requests.is_empty()
        });
        self.kept = self.by_pod.values().map(Vec::len).sum();
    }

    /// Audit records have no uid, and StatefulSet pods reuse names, so time decides.
    pub fn behind(
        &self,
        forced: &Forced,
        counts: impl Fn(&Delete) -> bool,
    ) -> Option<Attribution<'_>> {
        let of = |name: &str| {
            self.by_pod.get(&(forced.namespace.clone(), Name::from(name))).into_iter().flatten()
        };
        let fits = |it: &&Delete| {
            let is_explicit = it.delete.grace == Grace::Zero && it.delete.name.is_some();
            counts(it)
                && it.delete.uid.is_none_or(|uid| uid == forced.uid)
                && forced.created.is_none_or(|created| it.completed >= created)
                && it.distance(forced.at) <= if is_explicit { SLACK_WHEN_ZERO } else { SOURCE_SKEW }
        };
        let mut candidates: Vec<&Delete> =
            of(&forced.pod.name).chain(of("")).filter(fits).collect();
        candidates.sort_by_key(|it| it.received);
        if let Some(graceful) = forced.graceful_at {
            // At Metadata level the first, graceful request looks like the one that forced.
            let began_it = |it: &&Delete| {
                it.delete.grace == Grace::Unseen
                    && it.distance(graceful) <= Duration::from_millis(1500)
            };
            if let Some(position) = candidates.iter().position(began_it) {
                candidates.remove(position);
            }
        }
        let strength = |it: &Delete| {
            // After a direct force delete the node may still send its own; after a graceful one,
            // a node's successful delete is the one that ended it.
            let is_node = it.caller.is_kubelet();
            let unlikely_role = is_node
                != (forced.graceful_at.is_some()
                    && forced.needs_actor
                    && it.delete.grace == Grace::Unseen);
            let other_route = forced.evicted != (it.delete.route == DeleteRoute::Eviction);
            (unlikely_role, it.delete.grace != Grace::Zero, other_route, it.delete.name.is_none())
        };
        let by = *candidates.iter().min_by_key(|it| (strength(it), it.distance(forced.at)))?;
        let contested = candidates.iter().any(|it| {
            it.caller.effective_user() != by.caller.effective_user() && strength(it) == strength(by)
        });
        Some(Attribution { by, contested })
    }
}
