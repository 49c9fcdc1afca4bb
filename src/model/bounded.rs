//! How a table is kept from growing without end: what matters least makes room for what is new.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use hashbrown::HashMap;

pub trait Map<K, V> {
    fn size(&self) -> usize;
    fn take_where(&mut self, is_taken: impl FnMut(&K, &mut V) -> bool) -> Vec<(K, V)>;
}

impl<K: Eq + Hash, V> Map<K, V> for HashMap<K, V> {
    fn size(&self) -> usize {
        self.len()
    }

    fn take_where(&mut self, is_taken: impl FnMut(&K, &mut V) -> bool) -> Vec<(K, V)> {
        self.extract_if(is_taken).collect()
    }
}

impl<K: Ord, V> Map<K, V> for BTreeMap<K, V> {
    fn size(&self) -> usize {
        self.len()
    }

    fn take_where(&mut self, is_taken: impl FnMut(&K, &mut V) -> bool) -> Vec<(K, V)> {
        self.extract_if(.., is_taken).collect()
    }
}

/// By position.
impl<V> Map<usize, V> for Vec<V> {
    fn size(&self) -> usize {
        self.len()
    }

    fn take_where(&mut self, mut is_taken: impl FnMut(&usize, &mut V) -> bool) -> Vec<(usize, V)> {
        let (mut at, mut positions) = (0, Vec::new());
        let values = Vec::from_iter(self.extract_if(.., |value| {
            let taken = is_taken(&at, value);
            if taken {
                positions.push(at);
            }
            at += 1;
            taken
        }));
        positions.into_iter().zip(values).collect()
    }
}

/// Call it before adding a new key.
///
/// If the map has `limit` entries, the quarter that ranks lowest is taken out and returned, so that
/// the caller can count exactly what it loses, through `Counters::drop`. Rank by severity first.
/// Among equals chance decides, so that a flood cannot always push the same key out. The same
/// entries give the same result in every process. `rank` is asked twice about each entry.
pub fn make_room<K: Hash, V, R: Ord>(
    map: &mut impl Map<K, V>,
    limit: usize,
    mut rank: impl FnMut(&K, &mut V) -> R,
) -> Vec<(K, V)> {
    let len = map.size();
    if len < limit.max(1) {
        return Vec::new();
    }
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    // The map stays in place: building it anew each time would fragment the heap in a flood.
    let mut ranks = Vec::with_capacity(len);
    map.take_where(|key, value| {
        ranks.push((rank(key, value), hasher.hash_one(key)));
        false
    });
    let seed = ranks.iter().fold(0, |seed, (_, hash)| seed ^ hash);
    ranks.iter_mut().for_each(|(_, hash)| *hash ^= seed);
    let (_, highest_taken, _) = ranks.select_nth_unstable(len - limit * 3 / 4 - 1);
    map.take_where(|key, value| (rank(key, value), hasher.hash_one(key) ^ seed) <= *highest_taken)
}

/// [`make_room`] for a table that tenants share, so that one's flood cannot push another's entries out.
///
/// `describe` gives an entry's tenant, whether it is a finding or close to one, and its rank. A tenant
/// with half of the table loses first. Then those entries go that are far from a finding, and then
/// those of the tenant that has the most.
pub fn make_room_fairly<K: Hash, V, T: Eq + Hash, R: Ord>(
    map: &mut impl Map<K, V>,
    limit: usize,
    describe: impl Fn(&K, &V) -> (T, bool, R),
) -> Vec<(K, V)> {
    let len = map.size();
    if len < limit.max(1) {
        return Vec::new();
    }
    let mut shares: HashMap<T, usize> = HashMap::new();
    map.take_where(|key, value| {
        *shares.entry(describe(key, value).0).or_default() += 1;
        false
    });
    make_room(map, limit, |key, value| {
        let (tenant, is_notable, rank) = describe(key, value);
        let share = shares.get(&tenant).copied().unwrap_or_default();
        (share * 2 < len, is_notable.then_some(Reverse(share as u32)), rank)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_severe_stay_and_every_other_entry_is_kept_or_returned() {
        let (mut map, mut returned) = (BTreeMap::new(), 0);
        for number in 0..10_000_u32 {
            returned += make_room(&mut map, 100, |_, is_severe| *is_severe).len();
            map.insert(number, number % 1000 == 7);
            assert!(map.len() <= 100 && map.contains_key(&number));
        }
        assert_eq!(map.values().filter(|is_severe| **is_severe).count(), 10);
        assert_eq!(map.len() + returned, 10_000);
    }

    #[test]
    fn a_key_that_repeats_stays_through_a_flood_of_keys_that_do_not() {
        let mut counts = HashMap::<u64, usize>::new();
        for number in 1..=100_000_u64 {
            let key = if number % 1000 == 0 { 0 } else { number };
            if !counts.contains_key(&key) {
                make_room(&mut counts, 1024, |_, count| *count);
            }
            *counts.entry(key).or_default() += 1;
        }
        assert!(counts[&0] > 80, "{}", counts[&0]);
    }

    #[test]
    fn two_maps_with_the_same_entries_keep_the_same_ones() {
        let kept = || {
            let mut map: HashMap<u32, ()> = (0..64).map(|key| (key, ())).collect();
            make_room(&mut map, 64, |_, _| ());
            map
        };
        assert_eq!(kept(), kept());
    }

    #[test]
    fn a_list_keeps_its_order() {
        let mut list = vec![5, 1, 8, 2, 7, 6, 4, 3];
        assert_eq!(make_room(&mut list, 8, |_, value| *value), [(1, 1), (3, 2)]);
        assert_eq!(list, [5, 8, 7, 6, 4, 3]);
    }

    #[test]
    fn a_limit_of_one_leaves_room_for_one() {
        let mut map = BTreeMap::from([(1, ())]);
        assert_eq!(make_room(&mut map, 1, |_, _| ()), [(1, ())]);
    }
}
