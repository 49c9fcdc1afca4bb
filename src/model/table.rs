//! The objects of one resource: a dense vector with an index by uid.

use std::sync::Arc;

use arcstr::ArcStr;
use hashbrown::HashTable;

use super::catalog::ApiType;
use super::marks::{Mark, Marks};
use super::object::Object;
use super::uid::Uid;

/// So many names share one allocation, since one of its own would double a name's size.
const NAMES_PER_STRING: usize = 64;
/// The names are packed again once one object in so many has come or gone.
const OBJECTS_PER_TURNOVER: usize = 8;

#[derive(Debug)]
pub struct Table {
    pub api: Arc<ApiType>,
    objects: Vec<Object>,
    /// A byte for each object, which is all that an index of the few costs.
    marks: Vec<Marks>,
    /// Every mark that an object has had since the last [`Table::mark_where`].
    any_marks: Marks,
    /// Positions only: a map of whole records would leave up to half of its memory empty.
    index: HashTable<u32>,
    /// The objects added and removed since the names were packed.
    turnover: usize,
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
        Self {
            api,
            objects: Vec::new(),
            marks: Vec::new(),
            any_marks: Marks::default(),
            index: HashTable::new(),
            turnover: 0,
        }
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

    /// It reads no other object.
    pub fn marked(&self, mark: Mark) -> impl Iterator<Item = Entry<'_>> {
        let marks = if self.any_marks.has(mark) { self.marks.as_slice() } else { &[] };
        let marked = marks.iter().zip(self.entries()).filter(move |(marks, _)| marks.has(mark));
        marked.map(|(_, entry)| entry)
    }

    pub fn marks(&self, uid: Uid) -> Marks {
        self.position(uid).map_or(Marks::default(), |at| self.marks[at])
    }

    pub fn may_have(&self, mark: Mark) -> bool {
        self.any_marks.has(mark)
    }

    /// Gives the mark to exactly the objects that fit.
    pub fn mark_where(&mut self, mark: Mark, fits: impl Fn(&Object) -> bool) {
        self.any_marks = Marks::default();
        for (object, marks) in self.objects.iter().zip(&mut self.marks) {
            *marks = marks.with(mark, fits(object));
            self.any_marks = self.any_marks | *marks;
        }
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
    pub fn put(&mut self, mut object: Object, marks: Marks) -> bool {
        self.any_marks = self.any_marks | marks;
        if let Some(at) = self.position(object.uid) {
            self.marks[at] = marks;
            let known = &mut self.objects[at];
            if known.name == object.name {
                object.name = known.name.clone();
            }
            let changed = *known != object;
            if changed {
                *known = object;
            }
            return changed;
        }
        let Self { objects, index, .. } = self;
        let rehash = |&at: &u32| objects[at as usize].uid.short_hash();
        index.insert_unique(object.uid.short_hash(), objects.len() as u32, rehash);
        self.objects.push(object);
        self.marks.push(marks);
        self.note_turnover();
        true
    }

    pub fn remove(&mut self, uid: Uid) {
        let Some(at) = self.position(uid) else { return };
        if let Ok(entry) = self.index.find_entry(uid.short_hash(), |&it| it as usize == at) {
            entry.remove();
        }
        self.objects.swap_remove(at);
        self.marks.swap_remove(at);
        let was_at = self.objects.len();
        if let Some(moved) = self.objects.get(at)
            && let Some(slot) =
                self.index.find_mut(moved.uid.short_hash(), |&it| it as usize == was_at)
        {
            *slot = at as u32;
        }
        self.note_turnover();
    }

    fn note_turnover(&mut self) {
        self.turnover += 1;
        if self.turnover >= NAMES_PER_STRING.max(self.objects.len() / OBJECTS_PER_TURNOVER) {
            self.pack_names();
        }
    }

    /// This also frees the names of removed objects, which their neighbours have kept alive.
    fn pack_names(&mut self) {
        self.turnover = 0;
        let mut joined = String::new();
        for neighbours in self.objects.chunks_mut(NAMES_PER_STRING) {
            joined.clear();
            joined.extend(neighbours.iter().map(|object| object.name.as_str()));
            let (shared, mut start) = (ArcStr::from(&joined), 0);
            for object in neighbours {
                let end = start + object.name.len();
                object.name = shared.substr(start..end);
                start = end;
            }
        }
    }

    /// An empty namespace stands for all.
    pub fn start_list(&mut self, namespace: &str) {
        for (object, marks) in self.objects.iter().zip(&mut self.marks) {
            if namespace.is_empty() || object.namespace() == namespace {
                *marks = marks.with(Mark::Unlisted, true);
            }
        }
    }

    /// Removes the objects that the list did not name.
    pub fn finish_list(&mut self, namespace: &str) {
        for at in (0..self.objects.len()).rev() {
            if self.marks[at].has(Mark::Unlisted)
                && (namespace.is_empty() || self.objects[at].namespace() == namespace)
            {
                self.remove(self.objects[at].uid);
            }
        }
        // Not after each of many namespaces' lists, which would take quadratic time.
        if namespace.is_empty() && self.turnover > 0 {
            self.pack_names();
            self.objects.shrink_to_fit();
            self.marks.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::object::Detail;

    fn name_of(number: usize) -> String {
        format!("pod-é{number}")
    }

    fn object(number: usize) -> Object {
        Object {
            uid: Uid::of(&name_of(number)),
            name: name_of(number).into(),
            creation: None.into(),
            creator: 0,
            meta: Arc::default(),
            deletion: None,
            detail: Detail::None,
        }
    }

    #[test]
    fn under_churn_every_name_stays_right_and_the_dead_ones_are_freed() {
        let mut table = Table::new(Arc::new(ApiType::new("", "v1", "Pod", "pods", true)));
        let (mut alive, mut random) = (Vec::new(), fastrand::Rng::with_seed(7));
        for number in 0..20_000 {
            table.put(object(number), Marks::default());
            alive.push(number);
            if alive.len() > 1000 {
                table.remove(object(alive.swap_remove(random.usize(..alive.len()))).uid);
            }
        }
        for number in alive {
            assert_eq!(table.get(object(number).uid).unwrap().object.name, name_of(number));
            assert!(!table.put(object(number), Marks::default()));
        }
        let strings = table.entries().map(|entry| entry.object.name.parent());
        let strings: hashbrown::HashMap<_, _> = strings.map(|it| (it.as_ptr(), it.len())).collect();
        let needed: usize = table.entries().map(|entry| entry.object.name.len()).sum();
        assert!(strings.len() < 100 && strings.values().sum::<usize>() < needed * 9 / 8);
    }
}
