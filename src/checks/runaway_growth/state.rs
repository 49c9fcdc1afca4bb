//! Which tables need not be read again yet, and which accounts create how many objects.

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::detect::Pile;
use crate::activity::{Rank, Table, limits};
use crate::checkpoint::{Restorer, Saver};
use crate::config::Thresholds;
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::resources::PODS;
use crate::model::request::{Action, Caller, Request};
use crate::model::time::{Steady, Wall};
use crate::model::{Name, value_hash};

const CREATORS: &str = "runaway-growth/creators";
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
        let of_kind = self.0.iter().filter(|((resource, namespace, _), _)| {
            *resource == pile.api().resource && namespace == pile.namespace()
        });
        let mut fitting = of_kind.map(|(_, creates)| creates).filter(made_them);
        fitting.next().filter(|_| fitting.next().is_none())
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.0.save(saver, CREATORS);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self(restorer.take(CREATORS))
    }
}
