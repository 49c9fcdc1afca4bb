//! Which team a finding reaches, and under which alert.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::static_name::{self, StaticName};
use super::{ObjectRef, Severity};

/// One team's part of a finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// Its team labels.
    pub team: BTreeMap<String, String>,
    /// The team's first object, unless that is the finding's own.
    pub object: Option<Box<ObjectRef>>,
    /// Sorted hashes of the names of the team's objects that are at fault.
    pub objects: Vec<u64>,
}

/// It lasts while one of its objects is at fault, even if another finding takes that over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// Those of the finding that it began with.
    pub key: u64,
    #[serde(deserialize_with = "static_name::deserialize")]
    pub check: StaticName,
    pub severity: Severity,
    pub share: Share,
}

impl Share {
    pub fn has(&self, object: u64) -> bool {
        self.objects.binary_search(&object).is_ok()
    }

    pub fn add(&mut self, objects: impl IntoIterator<Item = u64>) {
        self.objects.extend(objects);
        self.objects.sort();
        self.objects.dedup();
    }
}
