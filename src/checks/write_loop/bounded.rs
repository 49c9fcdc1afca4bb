//! A table that a flood cannot grow, and in which what matters outlasts the flood.

use std::ops::{Deref, DerefMut};

use hashbrown::HashMap;

use crate::model::bounded::make_room;

/// For the few bytes that are kept of an object's last writes. It just fills a table's buckets.
pub const MAX_SIGHTINGS: usize = 14_336;
/// For objects whose writes are followed one by one.
pub const MAX_SUSPECTS: usize = 1024;

/// By the hash of what an entry is about. It is empty, and takes no memory, while all is quiet.
pub struct Bounded<V, const LIMIT: usize> {
    entries: HashMap<u64, V>,
}

impl<V, const LIMIT: usize> Default for Bounded<V, LIMIT> {
    fn default() -> Self {
        Self { entries: HashMap::new() }
    }
}

impl<V, const LIMIT: usize> Bounded<V, LIMIT> {
    /// Call it before adding an entry. Returns how many of the entries that made room were worth
    /// `notable` or more.
    pub fn make_room(&mut self, notable: usize, mut worth: impl FnMut(&mut V) -> usize) -> usize {
        let dropped = make_room(&mut self.entries, LIMIT, |_, entry| worth(entry));
        let worths = dropped.into_iter().map(|(_, mut entry)| worth(&mut entry));
        worths.filter(|worth| *worth >= notable).count()
    }

    /// Also gives the memory back.
    pub fn keep(&mut self, mut is_kept: impl FnMut(&mut V) -> bool) {
        self.entries.retain(|_, entry| is_kept(entry));
        if self.entries.capacity() > 4 * self.entries.len() {
            self.entries.shrink_to_fit();
        }
    }
}

impl<V, const LIMIT: usize> Deref for Bounded<V, LIMIT> {
    type Target = HashMap<u64, V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<V, const LIMIT: usize> DerefMut for Bounded<V, LIMIT> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.entries
    }
}
