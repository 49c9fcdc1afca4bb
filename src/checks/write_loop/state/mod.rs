//! Remembers the writes that the watches and an audit log show, and hands them to the detector.
//!
//! Most objects are written only a few times. So each kind of write first leaves a few bytes, in a
//! table of its own that no flood of another kind can empty. Only an object that may be in a loop
//! gets a history.

mod creations;
mod inputs;
mod last_updates;
mod lost_pods;
mod managed_fields;
mod metrics;
mod requests;
mod surveys;
mod updates;

use std::time::Duration;

use hashbrown::HashMap;

use super::detect::{Address, Loop, rates};
use crate::activity::{Change, EventType, Input};
use crate::checkpoint::{Restorer, Saver};
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::{EVENTS, LEASES};
use crate::model::coverage::SyncState;
use crate::model::request::{Action, Request};
use crate::model::time::Steady;
use crate::model::{Name, parts_hash};
use crate::sweep::Sweep;
pub use lost_pods::is_rolled_by_others;
use managed_fields::recent_writer;
use requests::Watched;

/// For this long, a watch that has reopened may still be delivering what it missed.
const CATCHING_UP: Duration = Duration::from_secs(3);
/// About as many as a pod's start takes. A history of no more is not saved, so a loop that begins
/// just before a restart is found that many writes later.
const FEW_WRITES: usize = 5;

#[derive(Default)]
pub struct State {
    pub updates: updates::Updates,
    creations: creations::Creations,
    lost_pods: lost_pods::LostPods,
    requests: requests::Requests,
    inputs: inputs::Inputs,
    metrics: metrics::WriteMetrics,
    watches: Watches,
}

impl State {
    /// Returns whether an object has enough writes to be in a loop.
    pub fn observe(&mut self, input: &Input, context: &Context, counters: &mut Counters) -> bool {
        match input {
            Input::Object(change) => self.observe_change(change, context, counters),
            Input::Request(request @ Request { action: Action::Write(write), .. }) => {
                self.requests.add(request, write, &self.updates, context, counters)
            }
            Input::Event { event, rise: 1.., .. } => {
                let source = Some(event.source.clone()).filter(|source| !source.is_empty());
                self.metrics.count(&EVENTS.into(), source, context.now.steady, counters);
                false
            }
            _ => false,
        }
    }

    fn observe_change(
        &mut self,
        change: &Change,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (resource, object, now) = (&change.api.resource, change.new, context.now);
        let key = parts_hash(&[resource, object.namespace(), &object.name]);
        let Some(write) = change.write else {
            self.requests.note_listing(key, now.steady);
            return false;
        };
        let is_deletion = change.event_type == EventType::Deleted || change.starts_deletion();
        let mut manager = recent_writer(write, now).filter(|_| !is_deletion).cloned();
        let mut written = now.steady;
        let has_enough = if resource == LEASES {
            false
        } else if is_deletion {
            self.updates.note_deletion(key, change, now.steady);
            self.creations.note_deletion(key, change, now.steady, counters);
            self.lost_pods.note_deletion(change, context, counters);
            false
        } else if change.old.is_none() {
            self.lost_pods.note_creation(object, context)
                | self.creations.add(key, change, context, counters)
        } else {
            self.lost_pods.note_update(change, now.steady);
            let is_backlog = || self.watches.is_catching_up(resource, object.namespace(), context);
            let update = self.updates.add(key, change, write, is_backlog, context, counters);
            update.is_some_and(|update| {
                (written, manager) = (update.at, update.manager);
                update.has_enough
            })
        };
        self.inputs.add(change, context, counters);
        self.requests.note_change(key, written);
        // Whoever watches some namespaces does not ask about the rest of the cluster.
        if context.scope.namespaces.is_empty() || !object.namespace().is_empty() {
            self.metrics.count(resource, manager, now.steady, counters);
        }
        has_enough
    }

    /// Drops what is too old, and finds the loops in the rest.
    pub fn loops(&mut self, sweep: &mut Sweep) -> Vec<Loop> {
        let context = sweep.context;
        let thresholds = &context.config.thresholds;
        self.watches.update(&context);
        self.updates.expire(&context);
        self.creations.expire(&context);
        self.requests.expire(&context);
        self.inputs.expire(&context);
        self.lost_pods.update(sweep);

        let mut loops = self.lost_pods.loops(sweep);
        for stream in self.updates.streams(thresholds).chain(self.creations.streams(sweep)) {
            loops.extend(stream.loops(&self.requests.of(&stream.address), thresholds));
        }
        loops.extend(self.requests.loops(|address| self.watches.watched(address, &context), sweep));
        for found in &mut loops {
            found.hints.mutator = self.requests.mutator(&found.address);
            found.hints.follows_input = (found.meta(&context))
                .is_some_and(|meta| self.inputs.are_followed_by(found, meta, &context));
        }
        loops
    }

    pub fn save(&mut self, saver: &mut Saver, context: &Context) {
        let few = FEW_WRITES.min(rates::fewest_writes(&context.config.thresholds) / 2);
        self.updates.save(saver, few);
        self.creations.save(saver);
        self.lost_pods.save(saver);
        self.inputs.save(saver);
        self.requests.save(saver, few, |address| self.watches.watched(address, context));
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.updates.restore(restorer);
        self.creations.restore(restorer);
        self.lost_pods.restore(restorer);
        self.inputs.restore(restorer);
        self.requests.restore(restorer);
    }
}

/// Since when the watches have delivered each change as it happened.
#[derive(Default)]
struct Watches {
    first_sweep: Option<Steady>,
    /// For each resource whose watch has been behind, since when it is current again.
    recovered: HashMap<Name, Option<Steady>>,
}

impl Watches {
    /// Each change of the coverage is followed by a sweep, which calls this.
    fn update(&mut self, context: &Context) {
        let (coverage, now) = (&context.cluster.coverage, context.now.steady);
        self.first_sweep.get_or_insert(now);
        self.recovered.retain(|resource, since| {
            since.get_or_insert(now);
            coverage.has(resource)
        });
        let behind = coverage.iter().filter(|(_, _, state)| state.sync != SyncState::Current);
        self.recovered.extend(behind.map(|(resource, ..)| (resource.clone(), None)));
    }

    fn is_catching_up(&self, resource: &Name, namespace: &Name, context: &Context) -> bool {
        let now = context.now.steady;
        self.recovered.get(resource).is_some_and(|it| now.since(it.unwrap_or(now)) < CATCHING_UP)
            || context.cluster.coverage.is_behind(resource, namespace)
    }

    fn watched(&self, address: &Address, context: &Context) -> Watched {
        let now = context.now.steady;
        let is_watched = context.scope.mode == Mode::Live
            && context.cluster.coverage.is_listed(&address.resource, &address.namespace);
        let since = self.recovered.get(&address.resource).copied().unwrap_or(self.first_sweep);
        is_watched.then(|| (since.unwrap_or(now), now))
    }
}
