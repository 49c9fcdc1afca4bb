//! Finds the objects of one kind and origin that were made at a runaway rate and are still there,
//! and the workloads that keep many Failed pods.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::{DefaultHashBuilder, HashSet};

use crate::activity::{Change, EventType, Series};
use crate::config::Rate;
use crate::context::Context;
use crate::k8s::resources::{NODES, PODS, REPLICATORS};
use crate::model::Name;
use crate::model::catalog::{ApiType, split_api_version};
use crate::model::cluster::Cluster;
use crate::model::marks::Mark;
use crate::model::object::{Object, OwnerRef};
use crate::model::table::{Entry, Table};
use crate::model::time::{Now, Steady, Wall};
use crate::model::uid::Uid;

pub struct Pile<'a> {
    /// The oldest, which stands for all: it stays the same while the pile grows.
    pub first: Entry<'a>,
    /// Oldest first.
    pub all: Vec<Entry<'a>>,
    /// When it first reached the threshold.
    pub began: Wall,
    /// The latest window in which it did.
    pub window: Window,
}

pub struct Window {
    /// Positions in [`Pile::all`].
    range: Range<usize>,
    pub from: Wall,
    pub to: Wall,
    /// Nearly all of its objects came in a small part of it.
    pub is_batch: bool,
}

/// One workload's Failed pods with one `status.reason`. Pod garbage collection starts only at 12,500.
pub struct FailedPods<'a> {
    /// Oldest first.
    pub pods: Vec<Entry<'a>>,
    /// Empty if their own containers failed.
    pub reason: &'a Name,
    /// Among a large workflow's thousands of pods, some fail in the ordinary course of things.
    pub is_ordinary: bool,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Origin {
    Owner(Uid),
    Creator(u32),
}

pub fn owner_of(object: &Object) -> Option<&OwnerRef> {
    object.controller().or(object.meta.owners.first())
}

/// What the objects of a pile have in common.
fn origin<'a>(api: &ApiType, object: &'a Object) -> Option<(&'a Name, Origin)> {
    let origin = match owner_of(object) {
        Some(owner) => Origin::Owner(owner.uid),
        None if api.resource == NODES => return None,
        None => Origin::Creator(object.creator),
    };
    may_pile_up(object).then_some((object.namespace(), origin))
}

pub fn may_pile_up(object: &Object) -> bool {
    object.deletion.is_none() && object.created().is_some() && !object.meta.extras().is_restored
}

/// A Failed pod's controller and reason.
fn failure(pod: &Object) -> Option<(Uid, &Name)> {
    let reason = pod.pod()?.common.failure.as_ref().filter(|_| pod.deletion.is_none())?;
    Some((pod.controller()?.uid, reason))
}

/// Whether the object now counts towards a pile that it did not count towards before.
pub fn joins_group(&Change { api, old, new, event_type, .. }: &Change) -> bool {
    fn is_new<K: PartialEq>(before: Option<K>, now: Option<K>) -> bool {
        now.is_some() && before != now
    }
    match event_type {
        EventType::Deleted => false,
        _ if api.resource == PODS => is_new(old.and_then(failure), failure(new)),
        _ => is_new(old.and_then(|old| origin(api, old)), origin(api, new)),
    }
}

/// Also gives the fewest objects that must join the table before it can have another pile.
pub fn piles<'a>(table: &'a Table, context: &Context) -> (Vec<Pile<'a>>, usize) {
    let growth = &context.config.thresholds.growth;
    let general = Rate { changes: growth.objects, within: growth.within };
    let of_replica_sets = (REPLICATORS.contains(&table.api.resource.as_str()))
        .then_some(Rate { changes: growth.replica_sets, within: growth.replica_sets_within });
    let lowest = of_replica_sets.map_or(u32::MAX, |it| it.changes).min(general.changes) as usize;
    if table.len() < lowest {
        return (Vec::new(), lowest - table.len());
    }
    let (groups, largest_other) =
        large_groups(|| table.entries(), lowest, |entry| origin(entry.api, entry.object));
    let (mut piles, mut headroom) = (Vec::new(), lowest - largest_other);
    for ((_, origin), all) in groups {
        let times = Vec::from_iter(all.iter().filter_map(|entry| entry.object.created()));
        let own_rate = of_replica_sets.filter(|_| matches!(origin, Origin::Owner(_)));
        let measured = own_rate.into_iter().chain([general]).filter_map(|rate| {
            let (reached, missing) = measure(&times, rate);
            headroom = headroom.min(missing.max(1));
            reached
        });
        if let Some((began, window)) = measured.max_by_key(|(_, window)| window.to)
            && let Some(&first) = all.first()
        {
            piles.push(Pile { first, all, began, window });
        }
    }
    (piles, headroom)
}

/// When these creations first reached the rate and their latest window that did, and how many more
/// their fullest window needs to reach it. `times` is sorted.
fn measure(times: &[Wall], rate: Rate) -> (Option<(Wall, Window)>, usize) {
    let epoch = Now::new(Duration::ZERO, Wall::default());
    let series = Series::from_iter(times.iter().map(|at| epoch.steady_at(*at)));
    // Objects that are exactly a window apart are not within it.
    let within = rate.within.saturating_sub(Duration::from_millis(1));
    let counts = series.bursts(Rate { changes: 1, within }).map(|burst| burst.count as usize);
    let missing = (rate.changes as usize).saturating_sub(counts.max().unwrap_or_default());
    let reached = || {
        let mut bursts = series.bursts(Rate { within, ..rate }).peekable();
        let (began, latest) = (epoch.wall_at(bursts.peek()?.last), bursts.last()?);
        let (from, to) = (epoch.wall_at(latest.first), epoch.wall_at(latest.last));
        let range = times.partition_point(|at| *at < from)..times.partition_point(|at| *at <= to);
        let (inside, tenth) = (times.get(range.clone())?, range.len() / 10);
        let is_batch = *inside.iter().nth_back(tenth)? <= *inside.get(tenth)? + rate.within / 6;
        Some((began, Window { range, from, to, is_batch }))
    };
    (reached(), missing)
}

pub fn failed_pods<'a>(context: &Context<'a>) -> Vec<FailedPods<'a>> {
    let (cluster, limit) = (context.cluster, context.config.thresholds.growth.failed_pods);
    let (groups, _) = large_groups(
        || cluster.marked(Mark::Failed),
        limit as usize,
        |pod| Some((failure(pod.object)?.1, cluster.workload_uid(pod.object)?)),
    );
    let without_reason = groups.keys().filter(|(reason, _)| reason.is_empty());
    let mut sizes: BTreeMap<Uid, usize> = without_reason.map(|(_, uid)| (*uid, 0)).collect();
    if !sizes.is_empty() {
        for uid in cluster.entries(PODS).filter_map(|pod| cluster.workload_uid(pod.object)) {
            sizes.entry(uid).and_modify(|size| *size += 1);
        }
    }
    let groups = groups.into_iter().map(|((reason, uid), pods)| {
        let is_minority = sizes.get(&uid).is_some_and(|size| *size > pods.len() * 2);
        FailedPods { is_ordinary: reason.is_empty() && is_minority, pods, reason }
    });
    groups.collect()
}

/// The groups of at least `limit` objects with one key, each oldest first, and at least the size of
/// the largest other. A million groups of one cost four bytes each, and only during the call.
pub fn large_groups<'a, K: Hash + Ord, I: Iterator<Item = Entry<'a>>>(
    entries: impl Fn() -> I,
    limit: usize,
    key: impl Fn(Entry<'a>) -> Option<K>,
) -> (BTreeMap<K, Vec<Entry<'a>>>, usize) {
    let hasher = DefaultHashBuilder::default();
    let hash = |key: &K| hasher.hash_one(key) as u32;
    let mut hashes: Vec<u32> = entries().filter_map(&key).map(|key| hash(&key)).collect();
    hashes.sort_unstable();
    let runs = || hashes.chunk_by(|one, next| one == next);
    let large: HashSet<&u32> =
        runs().filter(|run| run.len() >= limit).flat_map(<[_]>::first).collect();
    let mut groups: BTreeMap<K, Vec<Entry>> = BTreeMap::new();
    if !large.is_empty() {
        for entry in entries() {
            if let Some(key) = key(entry).filter(|key| large.contains(&hash(key))) {
                groups.entry(key).or_default().push(entry);
            }
        }
    }
    // Keys may share a hash, so a group can be smaller than its run.
    let sizes = runs().map(<[_]>::len).chain(groups.values().map(Vec::len));
    let largest_other = sizes.filter(|size| *size < limit).max().unwrap_or_default();
    groups.retain(|_, group| group.len() >= limit);
    for group in groups.values_mut() {
        group.sort_by_cached_key(|entry| (entry.object.created(), &entry.object.name));
    }
    (groups, largest_other)
}

impl<'a> Pile<'a> {
    pub fn api(&self) -> &'a Arc<ApiType> {
        self.first.api
    }

    pub fn namespace(&self) -> &'a Name {
        self.first.object.namespace()
    }

    pub fn owner(&self) -> Option<&'a OwnerRef> {
        owner_of(self.first.object)
    }

    pub fn owner_in(&self, cluster: &'a Cluster) -> Option<Entry<'a>> {
        cluster.owner(self.namespace(), self.owner()?)
    }

    /// The objects of its window.
    pub fn gained(&self) -> &[Entry<'a>] {
        self.all.get(self.window.range.clone()).unwrap_or_default()
    }

    /// When it counts as having stopped, unless it grows on.
    pub fn stops(&self, context: &Context) -> Steady {
        context.now.steady_at(self.window.to).plus(context.config.thresholds.growth.within)
    }

    /// The same for the piles of one kind under owners of one kind.
    pub fn identity(&self) -> [String; 3] {
        let origin = match self.owner() {
            Some(owner) => format!("{}.{}", owner.kind, split_api_version(&owner.api_version).0),
            None => self.first.object.creator.to_string(),
        };
        [self.api().resource.to_string(), self.namespace().to_string(), origin]
    }
}
