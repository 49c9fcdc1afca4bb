//! The audit ids that have been counted.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashSet;

use crate::model::time::Steady;

/// Only a sender's retry, or a second source of the same record, can repeat it after a restart.
const SAVED_FOR: Duration = Duration::from_secs(120);
/// The records of the largest batch that the intake takes.
const MAX_SAVED: usize = 10_000;

/// The latest ids, in two generations, so that forgetting costs nothing.
#[derive(Default)]
pub struct SeenIds {
    young: HashSet<u64>,
    old: HashSet<u64>,
    /// Oldest first.
    latest: VecDeque<(Steady, u64)>,
    pub has_changed: bool,
}

impl SeenIds {
    const GENERATION: usize = 100_000;

    /// Returns whether the id is new.
    pub fn insert(&mut self, id: u64, now: Steady) -> bool {
        if self.young.len() >= Self::GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        if self.old.contains(&id) || !self.young.insert(id) {
            return false;
        }
        while self.latest.pop_front_if(|(at, _)| now.since(*at) > SAVED_FOR).is_some() {}
        if self.latest.len() >= MAX_SAVED {
            self.latest.pop_front();
        }
        self.latest.push_back((now, id));
        self.has_changed = true;
        true
    }

    /// Those that a checkpoint holds.
    pub fn latest(&self) -> impl Iterator<Item = &u64> {
        self.latest.iter().map(|(_, id)| id)
    }
}
