//! Finds the objects of one kind and origin that were made at a runaway rate, and are still there.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::crowds::crowds;
use crate::checks::Context;
use crate::format::{count, span};
use crate::k8s::resources::{PODS, REPLICATORS};
use crate::model::Name;
use crate::model::catalog::{ApiType, split_api_version};
use crate::model::object::{Object, OwnerRef};
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;

pub struct Pile<'a> {
    /// The oldest, which stands for all: it stays the same while the pile grows.
    pub first: Entry<'a>,
    /// Oldest first.
    pub all: Vec<Entry<'a>>,
    /// The latest window in which it reached the threshold.
    pub spurt: Spurt,
    /// When it first reached the threshold.
    pub began: Wall,
}

pub struct Spurt {
    /// Positions in [`Pile::all`].
    pub range: Range<usize>,
    pub from: Wall,
    pub to: Wall,
    /// It took only a small part of the window, stragglers apart.
    pub is_burst: bool,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Origin {
    Owner(Uid),
    Creator(u32),
}

fn owner_of(object: &Object) -> Option<&OwnerRef> {
    object.controller().or(object.meta.owners.first())
}

fn origin(entry: Entry<'_>) -> Option<(&Name, Origin)> {
    let object = entry.object;
    let origin =
        owner_of(object).map_or(Origin::Creator(object.creator), |owner| Origin::Owner(owner.uid));
    (object.deletion.is_none() && object.created().is_some())
        .then_some((object.namespace(), origin))
}

pub fn find<'a>(context: &Context<'a>) -> Vec<Pile<'a>> {
    let growth = &context.config.thresholds.growth;
    let mut piles = Vec::new();
    for table in context.cluster.tables().filter(|table| table.api.resource != PODS) {
        let general = (growth.objects as usize, growth.within);
        let of_replica_sets = (growth.replica_sets as usize, growth.replica_sets_within);
        let is_replica_sets = REPLICATORS.contains(&table.api.resource.as_str());
        let lowest = if is_replica_sets { general.0.min(of_replica_sets.0) } else { general.0 };
        for ((_, origin), group) in crowds(table, lowest, origin) {
            let times: Vec<Wall> =
                group.iter().filter_map(|entry| entry.object.created()).collect();
            let has_own_rate = is_replica_sets && matches!(origin, Origin::Owner(_));
            let rates = has_own_rate.then_some(of_replica_sets).into_iter().chain([general]);
            let reached = rates.filter_map(|(limit, window)| spurt(&times, limit, window));
            if let Some((began, spurt)) = reached.max_by_key(|(_, spurt)| spurt.to)
                && let Some(&first) = group.first()
            {
                piles.push(Pile { first, all: group, spurt, began });
            }
        }
    }
    piles
}

/// `times` is sorted. Also returns when the threshold was first reached.
fn spurt(times: &[Wall], limit: usize, window: Duration) -> Option<(Wall, Spurt)> {
    let between = |from: &Wall, to: &Wall| (*to - *from).to_std().unwrap_or_default();
    let mut reached = (times.windows(limit.max(1)))
        .filter_map(|run| run.first().zip(run.last()))
        .filter(|(first, last)| between(first, last) < window)
        .map(|(_, last)| *last);
    let began = reached.next()?;
    let to = reached.next_back().unwrap_or(began);
    let range = times.partition_point(|at| between(at, &to) >= window)
        ..times.partition_point(|at| *at <= to);
    let within = times.get(range.clone())?;
    let tenth = within.len() / 10;
    let bulk = between(within.get(tenth)?, within.iter().nth_back(tenth)?);
    Some((began, Spurt { range, from: *within.first()?, to, is_burst: bulk <= window / 6 }))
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

    /// The objects of its spurt.
    pub fn gained(&self) -> &[Entry<'a>] {
        self.all.get(self.spurt.range.clone()).unwrap_or_default()
    }

    /// When it counts as having stopped, unless it grows on.
    pub fn stops(&self, context: &Context) -> Steady {
        context.now.steady_at(self.spurt.to).plus(context.config.thresholds.growth.within)
    }

    /// The same for the piles of one kind under owners of one kind.
    pub fn identity(&self) -> Vec<String> {
        let origin = match self.owner() {
            Some(owner) => format!("{}.{}", owner.kind, split_api_version(&owner.api_version).0),
            None => self.first.object.creator.to_string(),
        };
        vec![self.api().resource.to_string(), self.namespace().to_string(), origin]
    }
}

/// `1200 in 20m, about 60 a minute`.
pub fn rate(number: usize, from: Wall, to: Wall) -> String {
    let took = (to - from).to_std().unwrap_or_default().max(Duration::from_secs(1));
    let per_minute = number as u64 * 60 / took.as_secs();
    if took.as_secs() < 60 || per_minute == 0 {
        return format!("{number} in {}", span(took));
    }
    format!("{number} in {}, about {per_minute} a minute", span(took))
}

/// `3 Widget objects`, since a kind's plural cannot be told from its name.
pub fn objects(number: usize, api: &ApiType) -> String {
    count(number as u64, &format!("{} object", api.kind))
}
