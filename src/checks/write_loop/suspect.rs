//! A loop on one object, as the watch or an audit log shows it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rate::Burst;
use crate::checks::Change;
use crate::model::object::SharedMeta;
use crate::model::request::{Caller, WriteVerb};
use crate::model::time::Steady;
use crate::model::uid::Uid;
use crate::model::{Name, parts_hash};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub resource: Name,
    pub namespace: Name,
    pub name: Name,
}

impl Address {
    pub fn of(change: &Change) -> Self {
        let (namespace, name) = (change.new.namespace().clone(), (*change.new.name).into());
        Self { resource: change.api.resource.clone(), namespace, name }
    }

    pub fn key(&self) -> u64 {
        parts_hash(&[&self.resource, &self.namespace, &self.name])
    }
}

/// The key of the changed object's [`Address`].
pub fn key_of(change: &Change) -> u64 {
    parts_hash(&[&change.api.resource, change.new.namespace(), &change.new.name])
}

#[derive(Clone, Debug)]
pub struct Suspect {
    pub address: Address,
    pub symptom: Symptom,
    pub burst: Burst,
    pub seen_in: Source,
    /// Sorted, except that in a fight over a removed field the one that puts it back is first.
    pub managers: Vec<Name>,
    /// From an audit source.
    pub clients: Vec<Client>,
}

#[derive(Clone, Debug)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Hot {
        is_status: bool,
        /// How long it has been written without a minute's pause.
        lasted: Duration,
    },
    Fight {
        shape: FightShape,
        is_status: bool,
    },
    Recreated {
        /// Nothing rules out that each deploy or test makes it anew.
        may_be_deliberate: bool,
    },
    Churn {
        size: usize,
        evicted: usize,
    },
    /// With the commonest verb and response. A 2xx means that they changed nothing.
    Wasted {
        verb: WriteVerb,
        code: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FightShape {
    /// Each manager takes fields from the other.
    Mutual,
    /// One manager's fields are removed, and it puts them back at once.
    Removal,
    /// An audit log shows two clients that answer each other's writes at once.
    Turns,
}

/// What one account did to the object during the burst.
#[derive(Clone, Debug)]
pub struct Client {
    pub caller: Caller,
    pub deed: Deed,
    pub count: usize,
    pub last: Steady,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed {
    Wrote,
    Created,
    Deleted,
    Evicted,
}

impl Symptom {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Hot { .. } => "hot-loop",
            Self::Fight { .. } => "fight",
            Self::Recreated { .. } => "recreate-loop",
            Self::Churn { .. } => "pod-churn",
            Self::Wasted { .. } => "wasted-writes",
        }
    }
}

impl Suspect {
    pub fn uid(&self) -> Option<Uid> {
        match self.seen_in {
            Source::Watch { uid, .. } => Some(uid),
            Source::AuditLog(_) => None,
        }
    }

    /// Suspects with the same identity are one finding. An account that an audit log adds to what
    /// the watch has shown is no part of it.
    pub fn identity(&self) -> Vec<String> {
        let mut writers: Vec<&str> = match self.seen_in {
            Source::Watch { .. } => self.managers.iter().map(Name::as_str).collect(),
            Source::AuditLog(_) => {
                self.clients.iter().map(|client| client.caller.user.as_str()).collect()
            }
        };
        writers.sort_unstable();
        writers.dedup();
        let Address { resource, namespace, name } = &self.address;
        if writers.is_empty() {
            writers = vec!["", namespace, name];
        }
        [self.symptom.reason(), resource].into_iter().chain(writers).map(str::to_owned).collect()
    }
}

/// The items that make up a fifth or more of all, each with its count, in their own order.
pub fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    for item in items {
        *counts.entry(item).or_insert(0) += 1;
    }
    let total: usize = counts.values().sum();
    counts.into_iter().filter(|(_, count)| count * 5 >= total).collect()
}
