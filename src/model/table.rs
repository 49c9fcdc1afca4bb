//! The objects of one resource: a dense vector with an index by uid.

use std::sync::Arc;

use hashbrown::HashTable;

use super::catalog::ApiType;
use super::object::Object;
use super::uid::Uid;

#[derive(Debug)]
pub struct Table {
    pub api: Arc<ApiType>,
    objects: Vec<Object>,
    /// For each object, the list that last touched it.
    epochs: Vec<u32>,
    /// Positions only: a map of whole records would leave up to half of its memory empty.
    index: HashTable<u32>,
}

/// An object with its type.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub api: &'a Arc<ApiType>,
    pub object: &'a Object,
}

impl<'a> Entry<'a> {
    /// Namespace, name and resource: an order that is the same in every process.
    pub fn address(self) -> (&'a str, &'a str, &'a str) {
        (self.object.namespace(), &self.object.name, &self.api.resource)
    }
}

impl Table {
    pub fn new(api: Arc<ApiType>) -> Self {
        Self { api, objects: Vec::new(), epochs: Vec::new(), index: HashTable::new() }
    }

    fn position(&self, uid: Uid) -> Option<usize> {
        let found = self.index.find(uid.short_hash(), |&at| self.objects[at as usize].uid == uid);
        found.map(|&at| at as usize)
    }

    pub fn get(&self, uid: Uid) -> Option<Entry<'_>> {
        Some(Entry { api: &self.api, object: &self.objects[self.position(uid)?] })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.objects.iter().map(|object| Entry { api: &self.api, object })
    }

    /// By its place in [`Table::entries`], which holds only until the table changes.
    pub fn at(&self, position: usize) -> Option<Entry<'_>> {
        Some(Entry { api: &self.api, object: self.objects.get(position)? })
    }

    /// In a list, most often a sibling of the one that comes next.
    pub fn newest(&self) -> Option<&Object> {
        self.objects.last()
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// Returns whether anything changed.
    pub fn put(&mut self, object: Object, epoch: u32) -> bool {
        if let Some(at) = self.position(object.uid) {
            self.epochs[at] = epoch;
            let changed = self.objects[at] != object;
            if changed {
                self.objects[at] = object;
            }
            return changed;
        }
        let Self { objects, index, .. } = self;
        let rehash = |&at: &u32| objects[at as usize].uid.short_hash();
        index.insert_unique(object.uid.short_hash(), objects.len() as u32, rehash);
        self.objects.push(object);
        self.epochs.push(epoch);
        true
    }

    pub fn remove(&mut self, uid: Uid) {
        let Some(at) = self.position(uid) else { return };
        if let Ok(entry) = self.index.find_entry(uid.short_hash(), |&it| it as usize == at) {
            entry.remove();
        }
        self.objects.swap_remove(at);
        self.epochs.swap_remove(at);
        let was_at = self.objects.len();
        if let Some(moved) = self.objects.get(at)
            && let Some(slot) =
                self.index.find_mut(moved.uid.short_hash(), |&it| it as usize == was_at)
        {
            *slot = at as u32;
        }
    }

    /// `is_gone` gets each object and its epoch.
    pub fn remove_where(&mut self, is_gone: impl Fn(&Object, u32) -> bool) {
        for at in (0..self.objects.len()).rev() {
            if is_gone(&self.objects[at], self.epochs[at]) {
                self.remove(self.objects[at].uid);
            }
        }
    }
}
