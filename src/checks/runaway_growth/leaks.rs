//! Finds the piles that took days or weeks, and that nothing which exists accounts for.
//!
//! A cluster that grows gains objects for months too. Those have names of their own, or came with a
//! pod, a node or a volume that is still there. What leaks is one name over and over, or one owner's
//! children, for things that have gone.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::HashSet;

use super::detect::{large_groups, may_pile_up, owner_of};
use crate::config::minutes;
use crate::context::Context;
use crate::k8s::resources::{NAMESPACES, NODES, PODS, PVCS, SERVICES, WORKLOADS};
use crate::model::cluster::Cluster;
use crate::model::object::Object;
use crate::model::table::{Entry, Table};
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::{Name, parts_hash, value_hash};

pub const DAY: Duration = minutes(24 * 60);
const MIN_SPAN: Duration = minutes(2 * 24 * 60);
/// Longer than a weekend, in which nothing may be built or deployed.
pub const LATELY: Duration = minutes(3 * 24 * 60);
/// So many objects with one name, apart from its generated parts, were not named by people.
const MIN_NAMESAKES: usize = 10;
/// No limit on a history of revisions or runs is usually this high.
const MIN_CHILDREN: usize = 100;
/// A record is made within this many seconds after the thing that it is about, or a little before.
const FOLLOWS_WITHIN: (i64, i64) = (-5, 60);
const RECORDS_PER_THING: usize = 3;
/// A record may be kept for each of these.
const THINGS: [&str; 5] = [PODS, NODES, PVCS, NAMESPACES, SERVICES];

/// One field manager's objects of one kind. It holds no reference, so that it outlasts a sweep.
pub struct Leak {
    pub creator: u32,
    /// With those that something accounts for.
    pub total: usize,
    /// The rest of it is about those that nothing accounts for.
    pub leaked: usize,
    pub oldest: Uid,
    /// Its facts are the likeliest to name the creator as it is today.
    pub newest: Uid,
    pub from: Wall,
    pub to: Wall,
    /// When it reached the threshold.
    pub began: Wall,
    /// How many came within [`LATELY`].
    pub gained: usize,
    pub namespaces: BTreeSet<Name>,
    pub has_one_owner: bool,
}

/// What exists and may account for an object. It is gathered on first use, in one pass.
pub struct Accounts<'a>(&'a Cluster, OnceCell<Things>);

#[derive(Default)]
struct Things {
    /// Sorted hashes of the names, each with its resource's.
    names: Vec<(u32, u32)>,
    /// Sorted seconds since 1970, likewise.
    creations: Vec<(u32, u32)>,
    /// The controllers of running pods.
    in_use: HashSet<Uid>,
    /// The namespaces of those pods.
    inhabited: HashSet<Name>,
}

pub fn find(table: &Table, accounts: &Accounts, context: &Context) -> Vec<Leak> {
    let limit = context.config.thresholds.growth.leaked_objects as usize;
    let objects = || table.entries().filter(|entry| may_pile_up(entry.object));
    let times = || objects().filter_map(|entry| entry.object.created());
    let may_have_one =
        times().min().zip(times().max()).is_some_and(|(from, to)| from + MIN_SPAN <= to);
    if !may_have_one || [PODS, NODES].contains(&table.api.resource.as_str()) {
        return Vec::new();
    }
    let (families, _) = large_groups(objects, MIN_NAMESAKES, |entry| {
        Some((entry.object.creator, family(entry.object)))
    });
    let mut repeated = Vec::from_iter(
        families
            .into_values()
            .filter(|all| {
                all.len() >= MIN_CHILDREN
                    || all.iter().all(|entry| owner_of(entry.object).is_none())
            })
            .flatten(),
    );
    repeated.sort_by_key(|it| (it.object.creator, it.object.created(), it.address()));
    let by_creator = repeated.chunk_by(|one, next| one.object.creator == next.object.creator);
    let leaks = by_creator.filter(|all| all.len() >= limit).filter_map(|all| {
        let creator = all.first()?.object.creator;
        let total = objects().filter(|entry| entry.object.creator == creator).count();
        let leaked = accounts.leave_unexplained(all);
        measure(&leaked, total, context).filter(|leak| leak.leaked * 4 >= all.len())
    });
    leaks.collect()
}

/// Its owner, or else its namespace and its name without the parts that a program generates.
fn family(object: &Object) -> u64 {
    if let Some(owner) = owner_of(object) {
        return owner.uid.short_hash();
    }
    let is_word = |part: &&str| part.bytes().all(|it| it.is_ascii_alphabetic());
    let mut parts = Vec::from_iter(object.name.split(['-', '.', '_', ':']));
    // `generateName` adds five characters, which need not have a digit but never have a vowel.
    parts.pop_if(|last| {
        last.len() >= 5
            && !last[last.floor_char_boundary(last.len() - 5)..].contains(['a', 'e', 'i', 'o', 'u'])
    });
    let mut words = Vec::from_iter(parts.into_iter().take_while(is_word));
    words.push(object.namespace());
    parts_hash(&words)
}

/// `leaked` is oldest first. `None` if they are too few, came mostly in one day, or no longer grow.
fn measure(leaked: &[Entry], total: usize, context: &Context) -> Option<Leak> {
    let (now, limit) = (context.now.wall, context.config.thresholds.growth.leaked_objects);
    let times = Vec::from_iter(leaked.iter().filter_map(|entry| entry.object.created()));
    let (from, to, began) = (*times.first()?, *times.last()?, *times.get(limit as usize - 1)?);
    let half = times.len() / 2;
    let is_batch =
        times.iter().zip(times.iter().skip(half)).any(|(first, last)| *first + DAY / 2 > *last);
    let gained = times.len() - times.partition_point(|at| *at + LATELY < now);
    let at_its_mean_rate =
        times.len() as f64 * LATELY.div_duration_f64(context.now.age_of(from)).min(1.0);
    let is_growing = gained > 0 && gained as f64 * 4.0 >= at_its_mean_rate;
    let (oldest, newest) = (leaked.first()?.object, leaked.last()?.object);
    let owner = |object| owner_of(object).map(|owner| owner.uid);
    (from + MIN_SPAN <= to && !is_batch && is_growing).then(|| Leak {
        creator: oldest.creator,
        total,
        leaked: leaked.len(),
        oldest: oldest.uid,
        newest: newest.uid,
        from,
        to,
        began,
        gained,
        namespaces: leaked.iter().map(|entry| entry.object.namespace().clone()).collect(),
        has_one_owner: leaked
            .iter()
            .all(|it| owner(it.object).is_some() && owner(it.object) == owner(oldest)),
    })
}

fn second_of(object: &Object) -> u32 {
    object.created().map_or(0, |at| at.timestamp() as u32)
}

impl<'a> Accounts<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        Self(cluster, OnceCell::new())
    }

    /// Those that run no pods and stand for no existing thing. That shows by a thing's name, or
    /// where the names do not tell, by the time of its creation. `all` is of one kind, oldest first.
    fn leave_unexplained<'e>(&self, all: &[Entry<'e>]) -> Vec<Entry<'e>> {
        let things = self.1.get_or_init(|| Things::of(self.0));
        let own = all.first().map_or(0, |entry| value_hash(&entry.api.resource));
        let mut left = all.to_vec();
        left.retain(|entry| !things.is_in_use(*entry) && !things.has_namesake(entry.object, own));
        if all.len() - left.len() >= MIN_NAMESAKES {
            return left;
        }
        let others = things.creations.iter().filter(|(_, resource)| *resource != own);
        let mut free = others.flat_map(|(at, _)| [i64::from(*at); RECORDS_PER_THING]).peekable();
        left.retain(|entry| {
            let created = i64::from(second_of(entry.object));
            while free.next_if(|thing| created - thing > FOLLOWS_WITHIN.1).is_some() {}
            free.next_if(|thing| created - thing >= FOLLOWS_WITHIN.0).is_none()
        });
        left
    }
}

impl Things {
    fn of(cluster: &Cluster) -> Self {
        let mut things = Self::default();
        for resource in THINGS.into_iter().chain(WORKLOADS) {
            let kind = value_hash(resource);
            for Entry { object, .. } in cluster.entries(resource) {
                things.names.push((value_hash(&object.name), kind));
                // A finished pod is kept along with whatever else its run has leaked.
                if !object.has_finished() {
                    things.creations.push((second_of(object), kind));
                }
                if object.pod().is_some() && !object.has_finished() {
                    things.in_use.extend(cluster.controllers(object).map(|it| it.object.uid));
                    things
                        .inhabited
                        .get_or_insert_with(object.namespace().as_str(), |it| it.into());
                }
            }
        }
        things.names.sort_unstable();
        things.creations.sort_unstable();
        things
    }

    fn is_in_use(&self, Entry { api, object }: Entry) -> bool {
        self.in_use.contains(&object.uid)
            || (api.resource == NAMESPACES && self.inhabited.contains(&*object.name))
    }

    /// Whether a thing of another resource than `own` has its name.
    fn has_namesake(&self, object: &Object, own: u32) -> bool {
        let name = value_hash(&object.name);
        let from_first = &self.names[self.names.partition_point(|(known, _)| *known < name)..];
        from_first.iter().take_while(|(known, _)| *known == name).any(|(_, kind)| *kind != own)
    }
}
