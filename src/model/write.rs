//! Who wrote a watched change. It comes with the change, and the model does not keep it.

use serde::{Deserialize, Serialize};

use super::Name;
use super::time::Wall;

/// The parts of a version's metadata that tell of the write that made it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    /// `None` for a kind that has no `metadata.generation`.
    pub generation: Option<i64>,
    /// `None` if it is no number, as an aggregated API's need not be.
    pub resource_version: Option<u64>,
    /// In the server's order.
    pub managers: Vec<ManagerEntry>,
}

/// An entry of managedFields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagerEntry {
    pub manager: Name,
    /// Empty for the object itself.
    pub subresource: Name,
    /// In whole seconds. An update that only removes fields does not move it, nor does a delete.
    pub at: Option<Wall>,
    pub fields: OwnedFields,
}

/// Stands for the set of fields that a manager owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedFields {
    pub hash: u64,
    /// In bytes, which tells a set that grew from one that shrank.
    pub size: usize,
}

impl OwnedFields {
    pub fn of(fields_v1: &[u8]) -> Self {
        Self { hash: super::stable_hash(fields_v1), size: fields_v1.len() }
    }
}

impl Write {
    /// The entries with the newest time. There are several if they wrote within one second.
    pub fn newest(&self) -> impl Iterator<Item = &ManagerEntry> {
        let newest = self.managers.iter().map(|entry| entry.at).max();
        self.managers.iter().filter(move |entry| Some(entry.at) == newest)
    }

    /// The latest writer that the server recorded; `None` if several managers share that second.
    /// It made this very change only if its time is recent.
    pub fn latest(&self) -> Option<&ManagerEntry> {
        let last = self.newest().last()?;
        self.newest().all(|entry| entry.manager == last.manager).then_some(last)
    }
}
