//! Counts each source's new Events, of which each may occur only once.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::routine::{is_progress, is_routine};
use crate::activity::limits::EventSources;
use crate::activity::{Rank, Series, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::{Rate, minutes};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::model::Name;
use crate::model::event::{Event, Regarding};
use crate::model::own::MAX_OWN_EVENTS_PER_MINUTE;

const PART: &str = "event-storm/sources";
const MAX_REASONS: usize = 16;
/// Routine Events flood only at this many times the number, in as many times less time.
const ROUTINE_FACTOR: u32 = 2;

#[derive(Default)]
pub struct Floods {
    samples: Table<Key, Sample, EventSources>,
    /// So many more Events cannot make a flood, whichever source writes them.
    headroom: u64,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub source: Name,
    pub class: Class,
    /// That of the objects which the Events are about.
    pub namespace: Name,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Class {
    Ordinary,
    Routine,
    /// Plumbline's own.
    Own,
}

/// What is kept of the Events with one [`Key`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub new_events: Series,
    pub example: Regarding,
    /// The latest Event of the commonest reason.
    pub typical: Event,
    #[serde(with = "crate::checkpoint::pairs")]
    reasons: BTreeMap<Name, u64>,
}

impl Key {
    fn of(event: &Event) -> Self {
        let class = match event {
            _ if event.is_own => Class::Own,
            _ if is_routine(event) || is_progress(&event.reason) => Class::Routine,
            _ => Class::Ordinary,
        };
        Self { source: event.source.clone(), class, namespace: event.regarding.namespace.clone() }
    }

    /// The lowest that is a flood.
    pub fn rate(&self, context: &Context) -> Rate {
        let thresholds = &context.config.thresholds;
        let (limit, window) = (thresholds.event_flood, thresholds.event_flood_window);
        let (limit, within) = match self.class {
            Class::Ordinary => (limit, window),
            Class::Routine => (limit.saturating_mul(ROUTINE_FACTOR), window / ROUTINE_FACTOR),
            Class::Own => (limit.max(MAX_OWN_EVENTS_PER_MINUTE), window.min(minutes(1))),
        };
        Rate { changes: limit.saturating_add(1), within }
    }
}

impl Floods {
    /// Returns whether there may be a flood.
    pub fn add(&mut self, event: &Event, context: &Context, counters: &mut Counters) -> bool {
        let key = Key::of(event);
        let rate = key.rate(context);
        let entry = self.samples.entry(key, counters, |key, sample| {
            let count = sample.new_events.count();
            let is_halfway = count * 2 >= key.rate(context).changes.into();
            Rank::by(count).matters_if(is_halfway).of_tenant(key.namespace.as_str())
        });
        let sample = entry.or_insert_with(|| Sample {
            new_events: Series::default(),
            example: event.regarding.clone(),
            typical: event.clone(),
            reasons: BTreeMap::new(),
        });
        sample.new_events.add(1, Duration::ZERO, context.now, &[rate]);
        if sample.reasons.len() < MAX_REASONS || sample.reasons.contains_key(&event.reason) {
            *sample.reasons.entry(event.reason.clone()).or_default() += 1;
        }
        if sample.reasons.get(&event.reason) >= sample.reasons.get(&sample.typical.reason) {
            sample.typical = event.clone();
        }
        self.headroom = self.headroom.saturating_sub(1);
        self.headroom == 0
    }

    /// For each source and class, the samples of its namespaces.
    pub fn by_source(&self) -> Vec<Vec<(&Key, &Sample)>> {
        let all = Vec::from_iter(self.samples.iter());
        let alike = all.chunk_by(|(a, _), (b, _)| (&a.source, a.class) == (&b.source, b.class));
        alike.map(<[_]>::to_vec).collect()
    }

    pub fn typical_like(&mut self, event: &Event) -> Option<&mut Event> {
        self.samples.get_mut(&Key::of(event)).map(|sample| &mut sample.typical)
    }

    pub fn expire(&mut self, context: &Context) {
        self.samples.retain(|key, sample| {
            sample.new_events.expire(context.now.steady, &[key.rate(context)]);
            sample.new_events.count() > 0
        });
        let headrooms = self.by_source().into_iter().map(|namespaces| {
            let count = namespaces.iter().map(|(_, sample)| sample.new_events.count()).sum();
            u64::from(namespaces[0].0.rate(context).changes).saturating_sub(count)
        });
        self.headroom = headrooms.fold(context.config.thresholds.event_flood.into(), u64::min);
    }

    /// Only ordinary Events are saved. A healthy cluster writes the others all the time.
    pub fn save(&mut self, saver: &mut Saver) {
        if self.samples.needs_saving(saver) {
            let ordinary = self.samples.iter().filter(|(key, _)| key.class == Class::Ordinary);
            saver.put(PART, ordinary.map(|(key, sample)| (&key.source, sample)));
        }
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        let saved: Vec<(Name, Sample)> = restorer.take(PART);
        let samples = saved.into_iter().map(|(_, sample)| (Key::of(&sample.typical), sample));
        Self { samples: samples.collect(), headroom: 0 }
    }
}
