//! The last notable changes: which object, when and by whom, and never a value.

use std::time::Duration;

use chrono::SubsecRound;
use serde::{Deserialize, Serialize};

use super::limits::{DeletedWorkloads, NotableChanges};
use super::{Change, EventType, Rank, Table, address};
use crate::checkpoint::{Restorer, Saver};
use crate::config::minutes;
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::finding::{EarlierChange, ObjectRef};
use crate::k8s::clock::{CLOCK_SKEW, SOURCE_SKEW};
use crate::k8s::resources::{ENDPOINT_SLICES, JOBS, LEASES, NODES, PODS, REVISIONS};
use crate::model::Name;
use crate::model::catalog::Resolution;
use crate::model::object::{Detail, Object};
use crate::model::pod::Disruption;
use crate::model::request::{Action, Request, WriteVerb};
use crate::model::table::Entry;
use crate::model::template::Leaf;
use crate::model::time::Wall;
use crate::model::uid::Uid;

const CHANGES: &str = "journal/changes";
const DELETED_WORKLOADS: &str = "journal/deleted-workloads";
/// A change that is older than this when a fault begins is not named beside it.
const SHORTLY: Duration = minutes(60);
const MAX_BEFORE: usize = 5;
const TOO_MANY_REQUESTS: u16 = 429;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum What {
    SpecChanged,
    TemplateChanged,
    ScaledToZero,
    Deleted,
    Cordoned,
    /// Noted of the node that the pod ran on.
    PodEvicted,
    /// Noted of the pod.
    EvictionRefused,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Noted {
    pub at: Wall,
    /// A field manager. Of a delete, which has none, the user in its audit record.
    pub by: Option<Name>,
}

/// Enough of a workload to recognise it as a controller, or as what stood behind a Service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeletedWorkload {
    pub object: ObjectRef,
    pub at: Wall,
    /// The hashes of its pods' labels and service account.
    pub leaves: Vec<Leaf>,
}

#[derive(Default)]
pub struct Journal {
    /// The latest change of each sort at each address.
    changes: Table<(u64, What), Noted, NotableChanges>,
    deleted_workloads: Table<u64, DeletedWorkload, DeletedWorkloads>,
}

impl What {
    /// `None` for what is only evidence.
    fn words(self) -> Option<&'static str> {
        match self {
            Self::SpecChanged => Some("spec changed"),
            Self::TemplateChanged => Some("pod template changed"),
            Self::ScaledToZero => Some("scaled to zero"),
            Self::Deleted => Some("deleted"),
            Self::Cordoned => Some("cordoned"),
            Self::PodEvicted | Self::EvictionRefused => None,
        }
    }

    fn of_update(old: &Object, new: &Object) -> Option<Self> {
        match (&old.detail, &new.detail) {
            (Detail::Workload(old), Detail::Workload(new))
                if old.desired > 0 && new.desired == 0 =>
            {
                Some(Self::ScaledToZero)
            }
            (Detail::Workload(old), Detail::Workload(new)) => {
                (old.template.hash != new.template.hash).then_some(Self::TemplateChanged)
            }
            (Detail::Custom(before), Detail::Custom(after)) => {
                let is_edit = before.generation != after.generation && new.deletion.is_none();
                (is_edit && before.written == after.written).then_some(Self::SpecChanged)
            }
            (Detail::Webhooks(old), Detail::Webhooks(new)) => {
                (old != new).then_some(Self::SpecChanged)
            }
            (Detail::Node(old), Detail::Node(new)) => {
                (!old.is_closed() && new.is_closed()).then_some(Self::Cordoned)
            }
            _ => None,
        }
    }
}

/// Objects of these come and go all the time.
fn is_short_lived(resource: &str) -> bool {
    [PODS, JOBS, LEASES, ENDPOINT_SLICES].contains(&resource) || REVISIONS.contains(&resource)
}

impl Journal {
    pub fn observe(&mut self, change: &Change, context: &Context, counters: &mut Counters) {
        let Change { api, old, new, event_type, .. } = *change;
        let own = || address(&api.resource, new.namespace(), &new.name);
        let at = context.now.wall;
        if old.is_none() && new.workload().is_some() && !self.deleted_workloads.is_empty() {
            self.deleted_workloads.remove(&own());
        }
        if let Some(pod) = new.pod() {
            let is_evicted = pod.disruption == Disruption::Eviction && change.starts_deletion();
            if let Some(node) = pod.node.as_ref().filter(|_| is_evicted) {
                self.note(address(NODES, "", node), What::PodEvicted, at, None, counters);
            }
        } else if event_type == EventType::Deleted && !is_short_lived(&api.resource) {
            self.note(own(), What::Deleted, at, None, counters);
            self.keep_deleted_workload(own(), change, at, counters);
        } else if event_type == EventType::Watched
            && let Some(what) = old.and_then(|old| What::of_update(old, new))
        {
            let writers = change.write.into_iter().flat_map(|write| write.newest());
            let mut writers = writers.filter(|it| {
                it.subresource != "status" && it.at.is_some_and(|it| at <= it + CLOCK_SKEW)
            });
            let by = writers.next().filter(|_| writers.next().is_none());
            self.note(own(), what, at, by.map(|writer| writer.manager.clone()), counters);
        }
    }

    fn keep_deleted_workload(
        &mut self,
        key: u64,
        change: &Change,
        at: Wall,
        counters: &mut Counters,
    ) {
        let (Some(workload), Some(authorship)) = (change.new.workload(), change.authorship) else {
            return;
        };
        let identifies = |leaf: &Leaf| {
            let path = authorship.fields.of(*leaf).map(|field| field.path).unwrap_or_default();
            path.starts_with("spec.template.metadata.labels")
                || path.ends_with(".serviceAccountName")
        };
        let leaves = workload.template.leaves.iter().copied().filter(identifies).take(64).collect();
        let object = ObjectRef {
            uid: String::new(),
            ..Entry { api: change.api, object: change.new }.into()
        };
        self.deleted_workloads.insert(
            key,
            DeletedWorkload { object, at, leaves },
            counters,
            |_, it| Rank::by(it.at).of_tenant(&it.object.namespace),
        );
    }

    pub fn add_request(&mut self, request: &Request, counters: &mut Counters) {
        let Action::Write(write) = &request.action else { return };
        let what = match write.verb {
            WriteVerb::Create
                if write.subresource == "eviction" && write.code == TOO_MANY_REQUESTS =>
            {
                What::EvictionRefused
            }
            WriteVerb::Delete if write.succeeded() && !is_short_lived(&write.resource) => {
                What::Deleted
            }
            _ => return,
        };
        let address = address(&write.resource, &write.namespace, &write.name);
        let user = request.caller.effective_user().clone();
        self.note(address, what, request.completed, Some(user), counters);
    }

    fn note(
        &mut self,
        address: u64,
        what: What,
        at: Wall,
        by: Option<Name>,
        counters: &mut Counters,
    ) {
        // A watch and an audit log tell of one delete, in either order.
        let same = self.changes.get(&(address, what)).filter(|it| it.at + SOURCE_SKEW >= at);
        let by = by.or_else(|| same?.by.clone());
        self.changes.insert((address, what), Noted { at, by }, counters, |_, it| Rank::by(it.at));
    }

    pub fn last(&self, Entry { api, object }: Entry, what: What) -> Option<&Noted> {
        self.changes.get(&(address(&api.resource, object.namespace(), &object.name), what))
    }

    /// None of them has been created again.
    pub fn deleted_workloads(&self) -> impl Iterator<Item = &DeletedWorkload> {
        self.deleted_workloads.values()
    }

    /// The last changes to these objects before a fault began, oldest first. One that is still
    /// deleted, or still scaled to zero, counts however long ago that happened.
    pub fn before<'o>(
        &self,
        objects: impl Iterator<Item = &'o ObjectRef>,
        began: Wall,
        context: &Context,
    ) -> Vec<EarlierChange> {
        let (cluster, mut all) = (context.cluster, Vec::new());
        for object in objects.filter(|_| !self.changes.is_empty()) {
            let Resolution::Served(api) =
                cluster.catalog.resolve(&object.api_version, &object.kind)
            else {
                continue;
            };
            let address = address(&api.resource, &object.namespace, &object.name);
            let is_it = |it: Entry| {
                *it.object.name == *object.name && *it.object.namespace() == object.namespace
            };
            let live = || cluster.get(&api.resource, Uid::of(&object.uid));
            let keys = (address, What::SpecChanged)..=(address, What::EvictionRefused);
            for (&(_, what), Noted { at, by }) in self.changes.range(keys) {
                let is_shown = match what {
                    What::Deleted => !cluster.entries(&api.resource).any(is_it),
                    What::ScaledToZero => {
                        live().and_then(|it| it.object.workload()).is_some_and(|it| it.desired == 0)
                    }
                    _ => *at + SHORTLY >= began,
                };
                let Some(words) = what.words().filter(|_| is_shown && *at <= began + CLOCK_SKEW)
                else {
                    continue;
                };
                let (at, by) = (at.trunc_subsecs(0), by.as_ref().map(Name::to_string));
                all.push(EarlierChange { object: object.clone(), what: words.to_owned(), at, by });
            }
        }
        all.sort_by_key(|change| change.at);
        all.split_off(all.len().saturating_sub(MAX_BEFORE))
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.changes.save(saver, CHANGES);
        self.deleted_workloads.save(saver, DELETED_WORKLOADS);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self {
            changes: restorer.take(CHANGES),
            deleted_workloads: restorer.take(DELETED_WORKLOADS),
        }
    }
}
