//! The recent requests that may have deleted a pod with no grace period.

use std::cell::Cell;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::limits::{DeleteRequests, UnverifiedDeleteRequests};
use crate::activity::{Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::k8s::control_plane::may_be_pod_collector;
use crate::k8s::resources::PODS;
use crate::model::id_hash;
use crate::model::request::{Caller, Grace, PodDelete, Request};
use crate::model::time::{Steady, Wall};

/// Its name in format 1.
const PART: &str = "force-delete/requests";
/// How long an audit record may take to arrive. The webhook batches for 30 s; shippers take longer.
pub const RECORD_DELAY: Duration = minutes(5);
/// A watch that is current is seldom further behind a request.
const AHEAD_OF_WATCH: Duration = minutes(1);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeleteRequest {
    pub caller: Caller,
    pub delete: PodDelete,
    pub received: Wall,
    pub completed: Wall,
    arrived: Steady,
    is_counted: Cell<bool>,
    #[serde(skip)]
    was_looked_up: Cell<bool>,
}

/// A hash of the pod's namespace and name, and a serial number.
type Key = (u64, u64);

#[derive(Default)]
pub struct PodDeletes {
    audited: Table<Key, DeleteRequest, DeleteRequests>,
    /// Anyone can send these, so they must not push out the others.
    unverified: Table<Key, DeleteRequest, UnverifiedDeleteRequests>,
    serial: u64,
    /// A reader has marked a request since the last checkpoint.
    has_new_marks: Cell<bool>,
    /// When the last process saved its state. A resumed watch shows the deletes since then.
    stopped_at: Option<Wall>,
}

impl DeleteRequest {
    pub fn new(request: &Request, delete: &PodDelete, arrived: Steady) -> Self {
        Self {
            caller: request.caller.clone(),
            delete: delete.clone(),
            received: request.received,
            completed: request.completed,
            arrived,
            is_counted: Cell::new(false),
            was_looked_up: Cell::new(false),
        }
    }

    /// Empty for a collection.
    pub fn pod_name(&self) -> &str {
        self.delete.name.as_deref().unwrap_or_default()
    }

    /// A kubelet ends every delete with grace 0, and pod garbage collection always forces.
    pub fn is_forced_by_design(&self) -> bool {
        let caller = &self.caller;
        caller.is_kubelet()
            || may_be_pod_collector(caller.effective_user(), caller.agent.as_deref())
    }

    /// Whether its record alone shows a force delete.
    pub fn shows_force_delete(&self) -> bool {
        self.delete.grace == Grace::Zero
            && self.delete.was_live != Some(false)
            && !self.is_forced_by_design()
    }

    /// See [`PodDeletes::mark_counted`].
    pub fn is_counted(&self) -> bool {
        self.is_counted.get()
    }

    fn key(&self, serial: u64) -> Key {
        (id_hash(&[&self.delete.namespace, self.pod_name()]), serial)
    }
}

impl PodDeletes {
    pub(super) fn add(
        &mut self,
        request: &Request,
        delete: &PodDelete,
        context: &Context,
        counters: &mut Counters,
    ) {
        let record = DeleteRequest::new(request, delete, context.now.steady);
        let hold = context.config.thresholds.incident_hold.max(RECORD_DELAY);
        let useful_for = match context.scope.mode {
            Mode::Offline => Duration::MAX,
            Mode::OneLook => hold,
            Mode::Live if request.id.is_some() && record.shows_force_delete() => hold,
            Mode::Live => RECORD_DELAY,
        };
        let is_useful = context.now.age_of(record.completed) < useful_for
            || self.stopped_at.is_some_and(|at| record.completed + RECORD_DELAY > at);
        if !is_useful || delete.grace == Grace::NotZero {
            return;
        }
        self.serial += 1;
        let key = record.key(self.serial);
        let rank = |_: &Key, request: &DeleteRequest| Rank::by(request.completed);
        if record.caller.is_unverified {
            self.unverified.insert(key, record, counters, rank);
        } else {
            self.audited.insert(key, record, counters, rank);
        }
    }

    /// The requests for a pod of that name, and for collections in its namespace. Unverified ones
    /// are among them. Checkpoints hold them from now on, since a verdict may rest on them.
    pub fn of(&self, namespace: &str, name: &str) -> impl Iterator<Item = &DeleteRequest> {
        let requests = self.named(namespace, name).chain(self.named(namespace, ""));
        requests.inspect(|request| self.mark(&request.was_looked_up))
    }

    /// Notes that a finding has counted this request, so that it is not counted again if a watch
    /// shows its delete later.
    pub fn mark_counted(&self, counted: &DeleteRequest) {
        let of_pod = self.named(&counted.delete.namespace, counted.pod_name());
        let same = of_pod.filter(|request| request.received == counted.received);
        same.for_each(|request| self.mark(&request.is_counted));
    }

    fn named<'a>(
        &'a self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'a DeleteRequest> + use<'a> {
        let pod = id_hash(&[namespace, name]);
        let keys = (pod, 0)..=(pod, u64::MAX);
        let entries = self.audited.range(keys.clone()).chain(self.unverified.range(keys));
        entries.map(|(_, request)| request)
    }

    fn mark(&self, mark: &Cell<bool>) {
        if !mark.replace(true) {
            self.has_new_marks.set(true);
        }
    }

    pub(super) fn expire(&mut self, now: Steady) {
        let is_recent =
            |_: &Key, request: &mut DeleteRequest| now.since(request.arrived) < RECORD_DELAY * 2;
        self.audited.retain(is_recent);
        self.unverified.retain(is_recent);
    }

    /// Most requests are a kubelet's last delete of a pod that the watch has shown to end
    /// gracefully. Those are left out.
    pub(super) fn save(&mut self, saver: &mut Saver, context: &Context) {
        let coverage = &context.cluster.coverage;
        let is_needed = |request: &&DeleteRequest| {
            request.was_looked_up.get()
                || request.delete.name.is_none()
                || context.now.steady.since(request.arrived) < AHEAD_OF_WATCH
                || !coverage.has(PODS)
                || coverage.is_behind(PODS, &request.delete.namespace)
        };
        let has_changed = self.audited.needs_saving(saver) | self.unverified.needs_saving(saver);
        if self.has_new_marks.take() || has_changed {
            let requests = self.audited.values().chain(self.unverified.values());
            saver.put(PART, requests.filter(is_needed));
        }
    }

    pub(super) fn restore(restorer: &mut Restorer) -> Self {
        let requests: Vec<DeleteRequest> = restorer.take(PART);
        let serial = requests.len() as u64;
        let (unverified, audited): (Vec<_>, Vec<_>) = (requests.into_iter().zip(0..))
            .map(|(request, serial)| (request.key(serial), request))
            .inspect(|(_, request)| request.was_looked_up.set(true))
            .partition(|(_, request)| request.caller.is_unverified);
        Self {
            audited: Table::from_iter(audited),
            unverified: Table::from_iter(unverified),
            serial,
            has_new_marks: Cell::new(false),
            stopped_at: restorer.saved_at,
        }
    }
}
