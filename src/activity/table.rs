//! Collections that a flood cannot grow. Each counts what it drops, and knows when it needs saving.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque, btree_map, vec_deque};
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::Serialize;

use super::limits::Limit;
use crate::checkpoint::Saver;
use crate::finding::snapshot::Counters;
use crate::model::bounded::make_room_fairly;
use crate::model::stable_hash;

/// How much an entry deserves its place in a full table.
pub struct Rank<R> {
    order: R,
    matters: bool,
    items: usize,
    tenant: u64,
}

impl<R: Ord> Rank<R> {
    /// The lowest are dropped first, so put the severity first. Among equals chance decides.
    pub fn by(order: R) -> Self {
        Self { order, matters: true, items: 1, tenant: 0 }
    }

    /// An entry that is far from a finding is dropped before all others, and opens no gap.
    pub fn matters_if(self, matters: bool) -> Self {
        Self { matters, ..self }
    }

    /// For an entry that stands for several items, each of which is counted as dropped.
    pub fn counting(self, items: usize) -> Self {
        Self { items, ..self }
    }

    /// Keeps one tenant's flood from pushing out the entries of others: a tenant with half of the
    /// table loses first, and among entries that matter, the tenant that has the most.
    pub fn of_tenant(self, tenant: impl AsRef<[u8]>) -> Self {
        Self { tenant: stable_hash(tenant.as_ref()), ..self }
    }
}

/// A map with a [`Limit`]. When it is full, the quarter that ranks lowest makes room.
///
/// It reads as a `BTreeMap`. Whatever hands out an entry to change marks it as needing to be saved.
pub struct Table<K, V, L> {
    entries: BTreeMap<K, V>,
    has_changed: bool,
    limit: PhantomData<L>,
}

impl<K: Ord + Hash, V, L: Limit> Table<K, V, L> {
    /// `rank` is called only if the table is full, then several times for each entry.
    pub fn entry<R: Ord>(
        &mut self,
        key: K,
        counters: &mut Counters,
        rank: impl Fn(&K, &V) -> Rank<R>,
    ) -> btree_map::Entry<'_, K, V> {
        if self.entries.len() >= L::ENTRIES && !self.entries.contains_key(&key) {
            self.make_room(counters, rank);
        }
        self.has_changed = true;
        self.entries.entry(key)
    }

    /// Adds or replaces an entry, and returns whether its key is new.
    pub fn insert<R: Ord>(
        &mut self,
        key: K,
        value: V,
        counters: &mut Counters,
        rank: impl Fn(&K, &V) -> Rank<R>,
    ) -> bool {
        let entry = self.entry(key, counters, rank);
        let is_new = matches!(entry, btree_map::Entry::Vacant(_));
        entry.insert_entry(value);
        is_new
    }

    fn make_room<R: Ord>(&mut self, counters: &mut Counters, rank: impl Fn(&K, &V) -> Rank<R>) {
        let dropped = make_room_fairly(&mut self.entries, L::ENTRIES, |key, value| {
            let Rank { tenant, matters, order, .. } = rank(key, value);
            (tenant, matters, order)
        });
        let (mut matter, mut others) = (0, 0);
        for (key, value) in &dropped {
            let Rank { matters, items, .. } = rank(key, value);
            *(if matters { &mut matter } else { &mut others }) += items;
        }
        L::count_dropped(counters, matter, others);
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key).inspect(|_| self.has_changed = true)
    }

    pub fn iter_mut(&mut self) -> btree_map::IterMut<'_, K, V> {
        self.has_changed |= !self.entries.is_empty();
        self.entries.iter_mut()
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.entries.remove(key).inspect(|_| self.has_changed = true)
    }

    /// Takes out the entries that `is_taken` picks, as the iterator reaches them.
    pub fn take_where(
        &mut self,
        is_taken: impl FnMut(&K, &mut V) -> bool,
    ) -> impl Iterator<Item = (K, V)> {
        self.entries.extract_if(.., is_taken).inspect(|_| self.has_changed = true)
    }

    /// Expires entries. `is_kept` may also trim what has expired within one. That alone is no
    /// reason to save, since the next process would trim it too.
    pub fn retain(&mut self, mut is_kept: impl FnMut(&K, &mut V) -> bool) {
        self.take_where(|key, value| !is_kept(key, value)).for_each(drop);
    }

    /// Saves its entries as pairs, if they have changed.
    pub fn save(&mut self, saver: &mut Saver, part: &'static str)
    where
        K: Serialize,
        V: Serialize,
    {
        if self.needs_saving(saver) {
            saver.put(part, &self.entries);
        }
    }

    /// For saving it in another form. Ask once for each checkpoint.
    pub fn needs_saving(&mut self, saver: &Saver) -> bool {
        saver.wants(&mut self.has_changed)
    }
}

impl<K, V, L> Default for Table<K, V, L> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), has_changed: false, limit: PhantomData }
    }
}

impl<K, V, L> Deref for Table<K, V, L> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

/// For restoring a checkpoint.
impl<K: Ord, V, L> FromIterator<(K, V)> for Table<K, V, L> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect(), ..Self::default() }
    }
}

impl<K, V, L> IntoIterator for Table<K, V, L> {
    type Item = (K, V);
    type IntoIter = btree_map::IntoIter<K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

/// A list in the order of arrival, with a [`Limit`]. When it is full, the oldest makes room.
pub struct Queue<V, L> {
    entries: VecDeque<V>,
    has_changed: bool,
    limit: PhantomData<L>,
}

impl<V, L: Limit> Queue<V, L> {
    pub fn push(&mut self, value: V, counters: &mut Counters) {
        if self.is_full() {
            self.entries.pop_front();
            L::count_dropped(counters, 1, 0);
        }
        self.entries.push_back(value);
        self.has_changed = true;
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= L::ENTRIES
    }

    /// Drops the oldest entries, up to the first that is not `is_old`.
    pub fn expire(&mut self, is_old: impl Fn(&V) -> bool) {
        while self.entries.pop_front_if(|value| is_old(value)).is_some() {
            self.has_changed = true;
        }
    }

    /// As [`Table::retain`].
    pub fn retain(&mut self, is_kept: impl FnMut(&mut V) -> bool) {
        let before = self.entries.len();
        self.entries.retain_mut(is_kept);
        self.has_changed |= self.entries.len() < before;
        self.entries.shrink_to(2 * self.entries.len());
    }

    /// Saves its entries, if they have changed.
    pub fn save(&mut self, saver: &mut Saver, part: &'static str)
    where
        V: Serialize,
    {
        if saver.wants(&mut self.has_changed) {
            saver.put(part, &self.entries);
        }
    }
}

impl<V, L> Default for Queue<V, L> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<V, L> Deref for Queue<V, L> {
    type Target = VecDeque<V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

/// For restoring a checkpoint.
impl<V, L> FromIterator<V> for Queue<V, L> {
    fn from_iter<I: IntoIterator<Item = V>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect(), has_changed: false, limit: PhantomData }
    }
}

impl<V, L> IntoIterator for Queue<V, L> {
    type Item = V;
    type IntoIter = vec_deque::IntoIter<V>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::finding::snapshot::Loss;
    use crate::model::time::{Now, Wall};

    enum Eight {}

    impl Limit for Eight {
        const NAME: &'static str = "eight";
        const ENTRIES: usize = 8;
        const LOSS: Option<Loss> = Some(Loss::Details);
    }

    fn filled(keys: u32, rank: impl Fn(u32) -> Rank<u32>) -> (Vec<u32>, Counters) {
        let (mut table, mut counters) = (Table::<u32, (), Eight>::default(), Counters::default());
        for key in 0..keys {
            assert!(table.insert(key, (), &mut counters, |key, _| rank(*key)));
            assert!(!table.insert(key, (), &mut counters, |key, _| rank(*key)));
        }
        (table.keys().copied().collect(), counters)
    }

    #[test]
    fn a_full_table_drops_its_lowest_quarter_and_opens_a_gap() {
        assert!(filled(8, Rank::by).1.dropped.is_empty());
        let (kept, counters) = filled(9, |key| Rank::by(key).counting(5));
        assert_eq!(kept, [2, 3, 4, 5, 6, 7, 8]);
        assert_eq!((counters.dropped["eight"], counters.overflows["eight"]), (10, Loss::Details));
    }

    #[test]
    fn what_does_not_matter_goes_first_and_is_only_counted() {
        let (kept, counters) = filled(9, |key| Rank::by(key).matters_if(key < 5));
        assert_eq!(kept, [0, 1, 2, 3, 4, 7, 8]);
        assert_eq!((counters.dropped["eight"], counters.overflows.len()), (2, 0));
    }

    #[test]
    fn a_tenant_that_floods_a_table_loses_its_own_entries() {
        let tenant = |key| if key < 2 { "quiet" } else { "loud" };
        assert_eq!(filled(99, |key| Rank::by(key).of_tenant(tenant(key))).0[..2], [0, 1]);
        assert!(filled(99, Rank::by).0[0] > 90);
    }

    #[test]
    fn a_table_needs_saving_only_after_a_change() {
        let now = Now::new(Duration::ZERO, Wall::default());
        let (mut table, mut saver) = (Table::<u32, u32, Eight>::default(), Saver::new(now));
        saver.collect(now, |saver| assert!(table.needs_saving(saver)));
        let mut changes = |step: fn(&mut Table<u32, u32, Eight>)| {
            step(&mut table);
            table.needs_saving(&saver)
        };
        assert!(changes(|it| _ = it.insert(1, 1, &mut Counters::default(), |_, _| Rank::by(()))));
        assert!(!changes(|it| _ = it.get_mut(&2)));
        assert!(changes(|it| _ = it.get_mut(&1)));
        assert!(!changes(|it| it.retain(|_, _| true)));
        assert!(changes(|it| it.retain(|_, _| false)));
        assert!(!changes(|it| _ = it.remove(&1)));
    }

    #[test]
    fn a_queue_counts_what_it_pushes_out_but_not_what_expires() {
        let (mut queue, mut counters) = (Queue::<u32, Eight>::default(), Counters::default());
        (0..11).for_each(|number| queue.push(number, &mut counters));
        queue.expire(|number| *number < 9);
        assert_eq!((Vec::from_iter(queue), counters.dropped["eight"]), (vec![9, 10], 3));
    }
}
