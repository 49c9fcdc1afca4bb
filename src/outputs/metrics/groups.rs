//! Bounds the series of a count by namespace and team, and keeps its totals exact.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::finding::snapshot::TallyKey;

/// No namespace or label value can be this.
const OTHER: &str = "(other)";

pub type Counts = BTreeMap<TallyKey, u64>;

/// How many groups keep their namespace, and how many more keep their team labels.
#[derive(Clone, Copy)]
pub struct Room {
    pub namespaces: usize,
    pub teams: usize,
}

/// The `preferred` groups get the room first, and then the most severe. Check and severity always stay.
pub fn fold(counts: &Counts, room: Room, preferred: &BTreeSet<TallyKey>) -> Counts {
    let (mut folded, by_team) =
        split(counts, room.namespaces, preferred, |group| group.namespace = OTHER.to_owned());
    let (teams, by_check) = split(&by_team, room.teams, preferred, |group| {
        group.labels.values_mut().for_each(|value| *value = OTHER.to_owned());
    });
    for (group, count) in teams.into_iter().chain(by_check) {
        *folded.entry(group).or_default() += count;
    }
    folded
}

/// The groups that fit, and the sums of the others under the keys that `coarsen` gives them.
fn split(
    counts: &Counts,
    room: usize,
    preferred: &BTreeSet<TallyKey>,
    coarsen: fn(&mut TallyKey),
) -> (Counts, Counts) {
    let mut groups: Vec<_> = counts.iter().collect();
    groups.sort_by_cached_key(|(group, _)| (!preferred.contains(*group), Reverse(group.severity)));
    let (mut kept, mut rest) = (Counts::new(), Counts::new());
    for (group, count) in groups {
        let mut group = group.clone();
        if kept.len() < room {
            kept.insert(group, *count);
            continue;
        }
        coarsen(&mut group);
        *rest.entry(group).or_default() += count;
    }
    (kept, rest)
}
