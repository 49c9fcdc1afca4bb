//! How a table is kept from growing without end: what matters least makes room for what is new.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use hashbrown::HashMap;

pub trait Map<K, V>: Default + IntoIterator<Item = (K, V)> + FromIterator<(K, V)> {
    fn size(&self) -> usize;
}

impl<K: Eq + Hash, V> Map<K, V> for HashMap<K, V> {
    fn size(&self) -> usize {
        self.len()
    }
}

impl<K: Ord, V> Map<K, V> for BTreeMap<K, V> {
    fn size(&self) -> usize {
        self.len()
    }
}

/// Call it before adding a new key.
///
/// If the map has `limit` entries, the quarter that ranks lowest is taken out and returned, so that
/// the caller can count exactly what it loses, through `Counters::drop`. Rank by severity first.
/// Among equals chance decides, so that a flood cannot always push the same key out. The same
/// entries give the same result in every process.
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
    let mut ranked: Vec<_> = std::mem::take(map)
        .into_iter()
        .map(|(key, mut value)| (rank(&key, &mut value), hasher.hash_one(&key), key, value))
        .collect();
    let seed = ranked.iter().fold(0, |seed, (_, hash, ..)| seed ^ hash);
    let evicted = len - limit * 3 / 4;
    ranked.select_nth_unstable_by(evicted - 1, |a, b| {
        a.0.cmp(&b.0).then_with(|| (a.1 ^ seed).cmp(&(b.1 ^ seed)))
    });
    *map = ranked.drain(evicted..).map(|(.., key, value)| (key, value)).collect();
    ranked.into_iter().map(|(.., key, value)| (key, value)).collect()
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
    fn a_limit_of_one_leaves_room_for_one() {
        let mut map = BTreeMap::from([(1, ())]);
        assert_eq!(make_room(&mut map, 1, |_, _| ()), [(1, ())]);
    }
}
