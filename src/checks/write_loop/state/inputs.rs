//! How often each manager changes the spec of each custom resource.
//!
//! A controller's resources are in one API group, and are its input. What it writes as often as
//! others change those may be its work, and no loop.

use std::time::Duration;

use super::managed_fields::USUAL_DELAY;
use crate::activity::limits::LoopInputs;
use crate::activity::{Change, EventType, Rank, Series, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::write_loop::detect::{Loop, rates};
use crate::config::{Rate, Thresholds};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::resources::{is_custom_resource, split};
use crate::model::Name;
use crate::model::catalog::split_api_version;
use crate::model::object::{Object, SharedMeta};

const PART: &str = "write-loop/inputs";
/// How long a controller may take to act on a change.
const ANSWERS_WITHIN: Duration = Duration::from_secs(30);

/// By group, resource and manager. A deletion has no manager.
#[derive(Default)]
pub struct Inputs(Table<(Name, Name, Name), Series, LoopInputs>);

fn windows(thresholds: &Thresholds) -> [Rate; 2] {
    [thresholds.recreate_loop, rates::slow(thresholds.recreate_loop, thresholds)]
}

impl Inputs {
    pub fn add(&mut self, change: &Change, context: &Context, counters: &mut Counters) {
        let Change { api, old, new, write: Some(write), .. } = *change else { return };
        if !is_custom_resource(&api.resource) {
            return;
        }
        let generation = |object: &Object| object.status().map(|status| status.generation);
        let is_same_spec = generation(new).is_some() && old.and_then(generation) == generation(new);
        let manager = if change.event_type == EventType::Deleted {
            // What has an owner was deleted by a controller.
            new.meta.owners.is_empty().then(Name::new)
        } else {
            let mut fresh = write.newest().filter(|entry| {
                entry.subresource.is_empty()
                    && entry.at.is_some_and(|at| context.now.age_of(at) <= USUAL_DELAY)
            });
            fresh.next().filter(|_| !is_same_spec).map(|entry| entry.manager.clone())
        };
        if let Some(manager) = manager {
            let key = (api.group.clone(), api.resource.clone(), manager);
            let series = self.0.entry(key, counters, |_, it| Rank::by(it.count())).or_default();
            series.add(1, Duration::ZERO, context.now, &windows(&context.config.thresholds));
        }
    }

    /// Whether others have changed the resources of its owners' groups, or of its own, about as
    /// often as the loop went round.
    pub fn are_followed_by(&self, found: &Loop, meta: &SharedMeta, context: &Context) -> bool {
        let (own, now) = (&found.address.resource, context.now);
        let is_related = |group: &str| {
            let mut owners = meta.owners.iter();
            split(own).1 == group || owners.any(|it| split_api_version(&it.api_version).0 == group)
        };
        let of_others = self.0.iter().filter(|((group, resource, manager), _)| {
            is_related(group) && resource != own && !found.managers.contains(manager)
        });
        let since = now.steady_at(now.wall_at(found.burst.first) - ANSWERS_WITHIN);
        let changes: u64 = of_others.map(|(_, series)| series.count_since(since, now.steady)).sum();
        changes * 4 >= found.burst.count * 3
    }

    pub fn expire(&mut self, context: &Context) {
        self.0.retain(|_, series| {
            series.expire(context.now.steady, &windows(&context.config.thresholds));
            series.count() > 0
        });
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.0.save(saver, PART);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.0 = restorer.take(PART);
    }
}
