//! What changes between the successive versions of a suspect. It holds paths, and no value.

use std::time::Duration;

use super::Name;
use super::uid::Uid;
use crate::k8s::pruners::Pruner;

/// How many versions are compared.
pub const SAMPLE_SIZE: usize = 16;

/// Which versions to compare.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sample {
    /// `None` for the first version of each object that has the name.
    pub uid: Option<Uid>,
    pub name: Name,
    /// Those after this resourceVersion, if the server still has them; else the next ones.
    pub after: Option<u64>,
    /// Its status merely follows from other changes, and would hide them.
    pub skips_status: bool,
    /// How many, up to [`SAMPLE_SIZE`].
    pub versions: usize,
    /// For an object that is written slowly: how long to wait for them. The wait then also ends once
    /// a few have shown no value that returns.
    pub patience: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VersionDiff {
    /// How many have been compared so far.
    pub versions: usize,
    /// Those that change most often come first.
    pub fields: Vec<ChangedField>,
    /// The object holds credentials, so nothing but its metadata was read.
    pub is_metadata_only: bool,
    /// No more will be compared.
    pub is_complete: bool,
    /// The tools whose labels it has had, each with a hash of the label's value.
    pub pruners: Vec<(&'static Pruner, u32)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChangedField {
    /// Such as `status.conditions[Ready].lastTransitionTime`.
    pub path: Name,
    pub kind: ChangeKind,
    pub changes: usize,
    /// How many of the changes brought an earlier value back, or removed the field again.
    pub returns: usize,
    /// It has held something like a name, an address or a version, and not only numbers, flags and
    /// words, as a state or a measurement does.
    pub has_identifier: bool,
    pub was_absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    /// A list has the same items in another order.
    Order,
    /// The value is a time, or a text that holds one.
    Time,
    Value,
}

impl ChangedField {
    /// How many different values it has had.
    pub fn values(&self) -> usize {
        self.changes + 1 - self.returns
    }

    pub fn is_in_status(&self) -> bool {
        self.path == "status"
            || self.path.starts_with("status.")
            || self.path.starts_with("status[")
    }
}
