//! Which tables need not be read again yet, which accounts create how many objects, and which piles
//! are being pruned.

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::detect::Pile;
use super::leaks::{self, Accounts, DAY, LATELY, Leak};
use crate::activity::{Change, EventType, Rank, Table, limits};
use crate::checkpoint::{Restorer, Saver};
use crate::config::{Thresholds, minutes};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::request::{Action, Caller, Request};
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::{Name, value_hash};

const CREATORS: &str = "runaway-growth/creators";
const PRUNED: &str = "runaway-growth/pruned";
/// A leak takes days, so its table is read no more often than this, unless its size jumps.
const READ_FOR_LEAKS_EVERY: Duration = minutes(10);
const NAMES_KEPT: usize = 8;
/// What makes a pile harmless, such as its owner's pods, can change while its table does not.
const REVIEW_AFTER: Duration = Duration::from_secs(30);

/// For each resource, how many more objects must come before it can have a new pile.
#[derive(Default)]
pub struct Headroom {
    /// A resource that is not here has none.
    objects: BTreeMap<Name, usize>,
    /// The resources that have a harmless pile, with when to judge it again.
    reviews: BTreeMap<Name, Steady>,
    /// Those that it was worked out for.
    thresholds: Thresholds,
}

impl Headroom {
    /// Returns whether it is now used up.
    pub fn use_one(&mut self, resource: &str) -> bool {
        if let Some(objects) = self.objects.get_mut(resource) {
            *objects = objects.saturating_sub(1);
        }
        self.is_used_up(resource)
    }

    pub fn is_used_up(&self, resource: &str) -> bool {
        self.objects.get(resource).is_none_or(|objects| *objects == 0)
    }

    pub fn set(&mut self, resource: &Name, objects: usize) {
        self.objects.insert(resource.clone(), objects);
        self.reviews.remove(resource);
    }

    pub fn review_later(&mut self, resource: &Name, now: Steady) {
        self.reviews.insert(resource.clone(), now.plus(REVIEW_AFTER));
    }

    pub fn next_review(&self) -> Option<Steady> {
        self.reviews.values().copied().min()
    }

    pub fn expire(&mut self, Context { cluster, config, now, .. }: &Context) {
        if self.thresholds != config.thresholds {
            *self = Self { thresholds: config.thresholds.clone(), ..Self::default() };
        }
        for (resource, _) in self.reviews.extract_if(.., |_, at| *at <= now.steady) {
            self.objects.remove(&resource);
        }
        self.objects.retain(|resource, _| cluster.table(resource).is_some());
    }
}

/// The slow leaks of each table that is large enough for one.
#[derive(Default)]
pub struct Leaks {
    /// By resource, with when it was read and how many objects it had then.
    found: BTreeMap<Name, (Steady, usize, Vec<Leak>)>,
    /// By resource and creator.
    pruned: Table<(Name, u32), Pruned, limits::PrunedObjects>,
}

/// Deletions of objects that were more than a day old, as a retention period causes them.
#[derive(Serialize, Deserialize)]
struct Pruned {
    count: u32,
    first: Steady,
    last: Steady,
}

impl Leaks {
    /// Returns whether its table must be read.
    pub fn observe(&mut self, change: &Change, context: &Context, counters: &mut Counters) -> bool {
        let (resource, object, now) = (&change.api.resource, change.new, context.now);
        let is_deleted = change.event_type == EventType::Deleted;
        if resource == PODS || (change.old.is_some() && !is_deleted) {
            return false;
        }
        let is_old = || object.created().is_some_and(|at| now.age_of(at) > DAY);
        if is_deleted && self.found.contains_key(resource) && is_old() {
            let entry = self
                .pruned
                .entry((resource.clone(), object.creator), counters, |_, it| Rank::by(it.count));
            let pruned = entry.or_insert(Pruned { count: 0, first: now.steady, last: now.steady });
            (pruned.count, pruned.last) = (pruned.count.saturating_add(1), now.steady);
        }
        self.is_due(resource, context.cluster.count(resource) + 1, context)
    }

    fn is_due(&self, resource: &str, objects: usize, context: &Context) -> bool {
        let limit = context.config.thresholds.growth.leaked_objects as usize;
        self.found.get(resource).map_or(objects >= limit, |(read, had, leaks)| {
            let is_gone = |uid| context.cluster.get(resource, uid).is_none();
            context.now.steady.since(*read) >= READ_FOR_LEAKS_EVERY
                || objects.abs_diff(*had) * 10 > *had
                || leaks.iter().any(|leak| is_gone(leak.oldest) || is_gone(leak.newest))
        })
    }

    /// Reads the tables that are due, and returns when the next one is.
    pub fn update(&mut self, context: &Context) -> Option<Steady> {
        let (cluster, now) = (context.cluster, context.now.steady);
        let limit = context.config.thresholds.growth.leaked_objects as usize;
        self.pruned.retain(|_, it| now.since(it.last) < LATELY);
        self.found.retain(|resource, _| cluster.count(resource) >= limit);
        let accounts = Accounts::of(cluster);
        for table in cluster.tables().filter(|table| table.api.resource != PODS) {
            if self.is_due(&table.api.resource, table.len(), context) {
                let leaks = leaks::find(table, &accounts, context);
                self.found.insert(table.api.resource.clone(), (now, table.len(), leaks));
            }
        }
        self.found.values().map(|(read, ..)| read.plus(READ_FOR_LEAKS_EVERY)).min()
    }

    /// Without those that lose their old objects at least half as fast as they gain new ones.
    pub fn growing(&self, now: Steady) -> impl Iterator<Item = (&Name, &Leak)> {
        let all = self
            .found
            .iter()
            .flat_map(|(resource, (.., leaks))| leaks.iter().map(move |it| (resource, it)));
        all.filter(move |(resource, leak)| {
            self.pruned.get(&((*resource).clone(), leak.creator)).is_none_or(|pruned| {
                let gained = leak.gained as f64 * now.since(pruned.first).div_duration_f64(LATELY);
                f64::from(pruned.count) * 2.0 < gained
            })
        })
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.pruned.save(saver, PRUNED);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self { pruned: restorer.take(PRUNED), ..Self::default() }
    }
}

/// One account's creates of one resource in one namespace.
#[derive(Default, Serialize, Deserialize)]
pub struct Creates {
    pub caller: Caller,
    #[serde(rename = "creates")]
    pub count: u64,
    pub last: Wall,
    /// Hashes of the latest names. A record of a create with `generateName` has none.
    names: [Option<u32>; NAMES_KEPT],
}

/// From the audit log, by resource, namespace and user.
#[derive(Default)]
pub struct Creators(Table<(Name, Name, Name), Creates, limits::Creators>);

impl Creators {
    /// Returns whether the account may just have become known as a pile's creator.
    pub fn add(&mut self, request: &Request, context: &Context, counters: &mut Counters) -> bool {
        let Action::Write(write) = &request.action else { return false };
        if !write.has_created() || write.resource == PODS {
            return false;
        }
        let growth = &context.config.thresholds.growth;
        let is_busy = |it: &Creates| it.count * 2 >= growth.objects.min(growth.replica_sets).into();
        let key = (write.resource.clone(), write.namespace.clone(), request.caller.user.clone());
        let rank = |_: &_, it: &Creates| Rank::by(it.count).matters_if(is_busy(it));
        let creates = self.0.entry(key, counters, rank).or_default();
        creates.caller = request.caller.clone();
        creates.count += 1;
        creates.last = creates.last.max(request.completed);
        creates.names.rotate_right(1);
        creates.names[0] = (!write.name.is_empty()).then(|| value_hash(&write.name));
        is_busy(creates)
    }

    pub fn expire(&mut self, context: &Context) {
        let window = context.config.thresholds.growth.within;
        self.0.retain(|_, it| context.is_offline() || context.now.age_of(it.last) < window);
    }

    /// The one account that made these piles, which are of one kind and namespace.
    pub fn of(&self, piles: &[&Pile], managers: &[Name]) -> Option<&Creates> {
        let pile = piles.first()?;
        let gained: usize = piles.iter().map(|pile| pile.gained().len()).sum();
        let entries = piles.iter().flat_map(|pile| &pile.all);
        let names: HashSet<u32> = entries.map(|entry| value_hash(&entry.object.name)).collect();
        let made_them = |it: &&Creates| {
            if it.names.iter().any(Option::is_some) {
                let in_pile = it.names.iter().flatten().filter(|name| names.contains(*name));
                return in_pile.count() * 2 > NAMES_KEPT.min(gained);
            }
            let is_manager = managers.iter().any(|manager| manager == it.caller.program());
            it.count * 2 >= gained as u64 || (is_manager && it.count >= NAMES_KEPT as u64)
        };
        let of_kind = self.of_kind(pile.first);
        let mut fitting = of_kind.filter(made_them);
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// The account that made this object, or else the only one that makes its kind as that manager.
    pub fn of_object(&self, entry: Entry, manager: Option<&Name>) -> Option<&Creates> {
        let name = Some(value_hash(&entry.object.name));
        let mut namesakes =
            self.of_kind(entry).filter(|it| manager.is_some_and(|own| own == it.caller.program()));
        let only = namesakes.next().filter(|_| namesakes.next().is_none());
        self.of_kind(entry).find(|it| it.names.contains(&name)).or(only)
    }

    fn of_kind(&self, Entry { api, object }: Entry) -> impl Iterator<Item = &Creates> + use<'_> {
        let place = (api.resource.clone(), object.namespace().clone());
        let from_first = self.0.range((place.0.clone(), place.1.clone(), Name::new())..);
        let own = from_first.take_while(move |((resource, namespace, _), _)| {
            (resource, namespace) == (&place.0, &place.1)
        });
        own.map(|(_, creates)| creates)
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.0.save(saver, CREATORS);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self(restorer.take(CREATORS))
    }
}
