//! Which findings are held whole when a check has more than `limits.findingsPerCheck`.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::finding::Severity;
use crate::model::time::{Steady, Wall};

/// The most severe rank highest, and among those the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub severity: Severity,
    /// When it first fired, and its `since` at that time.
    pub arrival: (Steady, Wall),
    pub key: u64,
}

/// A check, and whether its findings are ignored ones.
pub type Group = (&'static str, bool);

#[derive(Default)]
pub struct Room(HashMap<Group, BTreeSet<Rank>>);

impl Room {
    /// Returns the keys of those that no longer have room, which may include this one.
    pub fn enter(&mut self, group: Group, rank: Rank, limit: usize) -> Vec<u64> {
        let held = self.0.entry(group).or_default();
        held.insert(rank);
        (limit..held.len()).filter_map(|_| held.pop_first()).map(|lowest| lowest.key).collect()
    }

    pub fn leave(&mut self, group: Group, rank: Rank) {
        self.0.entry(group).or_default().remove(&rank);
    }
}
