//! The writes to one object, in one form for the watch and for an audit log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::{Burst, Series};
use crate::k8s::clock::SOURCE_SKEW;
use crate::k8s::control_plane::is_controller_manager;
use crate::k8s::resources::is_custom_resource;
use crate::model::catalog::ApiType;
use crate::model::object::{Object, SharedMeta};
use crate::model::request::{Caller, WriteVerb};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::{Name, parts_hash};

/// A controller answers a write sooner than this, and a watch shows it sooner.
pub const AT_ONCE: Duration = Duration::from_secs(3);

pub struct Stream<'a> {
    pub address: Address,
    pub source: Source,
    /// Oldest first.
    pub writes: Vec<Write<'a>>,
    /// Since when it has been written without a minute's pause, which may be before `writes` begin.
    pub unbroken_since: Steady,
    /// Its loops end then at the latest, since the object is gone.
    pub ends_by: Option<Steady>,
    /// Only a watch shows these.
    pub reverts: &'a [Revert],
    /// The latest manager that was seen to drop fields of its own.
    pub self_remover: Option<&'a Name>,
    /// It has been picked, so that its versions are compared for a value that keeps returning.
    pub is_surveyed: bool,
    pub hints: Hints,
}

/// What else is known of a loop's object, and helps to judge it or to name an actor.
#[derive(Clone, Default)]
pub struct Hints {
    /// The fields that an earlier comparison showed to return.
    pub contested: Vec<Name>,
    /// Others have changed its controller's resources about as often as it was written.
    pub follows_input: bool,
    /// The source of the Events about its removal.
    pub event_source: Option<Name>,
    /// The webhook that, by an audit record, changes it as it is created.
    pub mutator: Option<Name>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub resource: Name,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone)]
pub enum Source {
    Watch {
        uid: Uid,
        /// The resourceVersion before its last few writes.
        recent_version: Option<u64>,
        /// For an object that is absent half of the time.
        meta: Option<Arc<SharedMeta>>,
    },
    /// With the API version that the requests named.
    AuditLog(Name),
}

#[derive(Clone, Copy, Default)]
pub struct Write<'a> {
    pub at: Steady,
    pub operation: Operation,
    pub part: Part,
    /// Known from a watch.
    pub manager: Option<&'a Name>,
    /// Known from an audit log.
    pub caller: Option<&'a Caller>,
    /// The controller manager's write to one of Kubernetes' own kinds.
    pub is_routine: bool,
    /// The verb and the response code of a request that was refused or changed nothing.
    pub wasted: Option<(WriteVerb, u16)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Update,
    Create,
    Delete,
    Evict,
    Refused,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    #[default]
    Object,
    Status,
    /// Any other subresource.
    Other,
}

/// A write in which a manager got back the fields that it had lost.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revert {
    pub at: Steady,
    pub restorer: Name,
    /// Who had taken them. `None` if they were only removed.
    pub rival: Option<Name>,
    /// They came back at once, and were no part of a status.
    pub is_defence: bool,
    pub is_status: bool,
}

/// What one account did to the object during a burst.
#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    pub operation: Operation,
    pub count: u64,
    pub last: Steady,
}

impl<'a> Stream<'a> {
    pub fn new(address: Address, source: Source, writes: impl Iterator<Item = Write<'a>>) -> Self {
        let writes = Vec::from_iter(writes);
        let unbroken_since = writes.first().map(|write| write.at).unwrap_or_default();
        Self {
            address,
            source,
            writes,
            unbroken_since,
            ends_by: None,
            reverts: &[],
            self_remover: None,
            is_surveyed: false,
            hints: Hints::default(),
        }
    }
}

impl Address {
    pub fn of(api: &ApiType, object: &Object) -> Self {
        let (namespace, name) = (object.namespace().clone(), (*object.name).into());
        Self { resource: api.resource.clone(), namespace, name }
    }

    pub fn key(&self) -> u64 {
        parts_hash(&[&self.resource, &self.namespace, &self.name])
    }
}

impl<'a> Write<'a> {
    /// With a margin, since a watch and an audit log time a write differently.
    pub fn is_in(&self, burst: Burst) -> bool {
        burst.first <= self.at.plus(SOURCE_SKEW) && self.at <= burst.last.plus(SOURCE_SKEW)
    }

    /// Tells clients apart.
    pub fn client(&self) -> Option<(&'a str, &'a str)> {
        self.caller.map(client_of)
    }
}

pub fn client_of(caller: &Caller) -> (&str, &str) {
    (&caller.user, caller.program())
}

pub fn series(writes: &[&Write]) -> Series {
    writes.iter().map(|write| write.at).collect()
}

/// The accounts that each made a fifth or more of these writes during the burst.
pub fn clients<'a>(writes: impl IntoIterator<Item = &'a Write<'a>>, burst: Burst) -> Vec<Client> {
    let writes = Vec::from_iter(writes.into_iter().filter(|write| write.is_in(burst)));
    let counts = commonest(writes.iter().map(|write| write.client()));
    let clients = counts.into_iter().filter_map(|(client, count)| {
        let Write { at, operation, caller, .. } =
            **writes.iter().rfind(|it| it.client() == client)?;
        Some(Client { caller: caller?.clone(), operation, count, last: at })
    });
    clients.collect()
}

/// The items that make up a fifth or more of all, sorted, each with its count.
pub fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<(T, u64)> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_insert(0) += 1;
    }
    let total: u64 = counts.values().sum();
    counts.into_iter().filter(|(_, count)| count * 5 >= total).collect()
}

/// The controller manager writes Kubernetes' own kinds as often as the pods change. If that is too
/// often, the fault lies with whatever changes the pods.
pub fn is_routine(manager: &str, resource: &str) -> bool {
    (is_controller_manager(manager) || manager == "kube-apiserver") && !is_custom_resource(resource)
}
