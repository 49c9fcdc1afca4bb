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
    /// For each object, whether a list has begun that has yet to name it.
    unlisted: Vec<bool>,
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
        Self { api, objects: Vec::new(), unlisted: Vec::new(), index: HashTable::new() }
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
    pub fn put(&mut self, object: Object) -> bool {
        if let Some(at) = self.position(object.uid) {
            self.unlisted[at] = false;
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
        self.unlisted.push(false);
        true
    }

    pub fn remove(&mut self, uid: Uid) {
        let Some(at) = self.position(uid) else { return };
        if let Ok(entry) = self.index.find_entry(uid.short_hash(), |&it| it as usize == at) {
            entry.remove();
        }
        self.objects.swap_remove(at);
        self.unlisted.swap_remove(at);
        let was_at = self.objects.len();
        if let Some(moved) = self.objects.get(at)
            && let Some(slot) =
                self.index.find_mut(moved.uid.short_hash(), |&it| it as usize == was_at)
        {
            *slot = at as u32;
        }
    }

    /// An empty namespace stands for all.
    pub fn start_list(&mut self, namespace: &str) {
        for (object, unlisted) in self.objects.iter().zip(&mut self.unlisted) {
            *unlisted |= namespace.is_empty() || object.namespace() == namespace;
        }
    }

    /// Removes the objects that the list did not name.
    pub fn finish_list(&mut self, namespace: &str) {
        for at in (0..self.objects.len()).rev() {
            if self.unlisted[at]
                && (namespace.is_empty() || self.objects[at].namespace() == namespace)
            {
                self.remove(self.objects[at].uid);
            }
        }
    }
}
