//! How far each source has been read, so that a later process can go on from there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Name;
use super::time::Wall;
use super::uid::Uid;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Positions {
    /// By resource and namespace.
    pub watches: BTreeMap<(Name, Name), WatchPosition>,
    /// By `--audit-log`. The bookmark of the newest file comes first.
    pub logs: BTreeMap<String, Vec<Bookmark>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchPosition {
    pub resource_version: String,
    /// Every change before then is known to have been delivered.
    pub current_at: Wall,
    pub last_change: Option<LastChange>,
}

/// The latest change up to a position. If etcd no longer has it, etcd has been restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastChange {
    pub namespace: Name,
    pub name: Name,
    pub uid: Uid,
    pub revision: u64,
    /// The newest time in its managedFields, if those were read.
    pub written: Option<Wall>,
    pub is_deletion: bool,
}

/// A position in a log's uncompressed content. It keeps hashes only: a line may hold a request body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bookmark {
    /// Of the first line's start.
    pub head: u64,
    pub offset: u64,
    /// Of the bytes before `offset`.
    pub tail: u64,
    pub has_records: bool,
}

impl Bookmark {
    pub fn is_in_same_log(&self, other: &Self) -> bool {
        self.head == other.head
    }

    /// Whether it is as far in the same log, or further.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.is_in_same_log(earlier) && self.offset >= earlier.offset
    }
}

/// A time in which no watch showed the changes to pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unwatched {
    /// Empty for all.
    pub namespace: Name,
    /// `None` for all the time before the first watch.
    pub from: Option<Wall>,
    pub to: Wall,
}

impl Unwatched {
    pub fn covers(&self, namespace: &str, at: Wall) -> bool {
        (self.namespace.is_empty() || self.namespace == namespace)
            && self.from.is_none_or(|from| from <= at)
            && at <= self.to
    }
}
