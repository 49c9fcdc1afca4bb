//! Many new Events from one source, each of which may occur only once.
//!
//! Anyone can write any source, so each namespace's Events are counted apart. Those that flood no
//! namespace may still flood the cluster together, and that finding is no namespace's.

use std::collections::BTreeMap;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::CHECK;
use super::routine::is_routine;
use super::standing::is_progress;
use super::text::{list_events, source_name};
use super::window::Window;
use crate::checks::advice::fix;
use crate::checks::{Context, Suspicion, Sweep};
use crate::config::minutes;
use crate::finding::snapshot::Counters;
use crate::finding::{Actor, ObjectRef};
use crate::format::{count, span};
use crate::k8s::resources::EVENTS;
use crate::model::Name;
use crate::model::bounded::make_room_fairly;
use crate::model::event::{Event, Regarding};
use crate::model::own::MAX_OWN_EVENTS_PER_MINUTE;

const MAX_SOURCES: usize = 2000;
const MAX_REASONS: usize = 16;
/// Routine Events flood only at this many times the number, in as many times less time.
const ROUTINE_FACTOR: u32 = 2;
/// Unless the other namespaces have one part in so many of a flood, it is the busiest one's to come.
const MIN_SHARE_OF_OTHERS: u64 = 10;

#[derive(Default)]
pub struct Floods {
    pub sources: HashMap<Key, Source>,
    /// At least the sum of all their windows.
    total: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub source: Name,
    class: Class,
    /// That of the objects which the Events are about.
    namespace: Name,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Class {
    Ordinary,
    Routine,
    Own,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub new_events: Window,
    pub example: Regarding,
    /// The latest Event of the commonest reason.
    pub typical: Event,
    #[serde(with = "crate::checkpoint::pairs")]
    pub reasons: BTreeMap<Name, u64>,
}

impl Key {
    pub fn of(event: &Event) -> Self {
        let class = match event {
            _ if event.is_own => Class::Own,
            _ if is_routine(event) || is_progress(&event.reason) => Class::Routine,
            _ => Class::Ordinary,
        };
        Self { source: event.source.clone(), class, namespace: event.regarding.namespace.clone() }
    }

    /// A healthy cluster writes the others all the time.
    pub fn is_worth_saving(&self) -> bool {
        self.class == Class::Ordinary
    }

    /// More new Events than this within that time are a flood.
    fn limit(&self, context: &Context) -> (u32, Duration) {
        let thresholds = &context.config.thresholds;
        let (number, window) = (thresholds.event_flood, thresholds.event_flood_window);
        match self.class {
            Class::Ordinary => (number, window),
            Class::Routine => (number.saturating_mul(ROUTINE_FACTOR), window / ROUTINE_FACTOR),
            Class::Own => (number.max(MAX_OWN_EVENTS_PER_MINUTE), window.min(minutes(1))),
        }
    }
}

impl Floods {
    /// Returns whether there may be a flood.
    pub fn add(&mut self, event: &Event, context: &Context, counters: &mut Counters) -> bool {
        let key = Key::of(event);
        if !self.sources.contains_key(&key) {
            let describe = |key: &Key, source: &Source| {
                let sum = source.new_events.sum();
                (key.namespace.clone(), sum * 2 > key.limit(context).0.into(), sum)
            };
            let dropped = make_room_fairly(&mut self.sources, MAX_SOURCES, describe);
            let notable = dropped.iter().filter(|(key, source)| describe(key, source).1).count();
            counters.drop("event-sources", notable);
            counters.skip("event-sources", dropped.len() - notable);
        }
        let (limit, window) = key.limit(context);
        let source = self.sources.entry(key).or_insert_with(|| Source {
            new_events: Window::default(),
            example: event.regarding.clone(),
            typical: event.clone(),
            reasons: BTreeMap::new(),
        });
        source.new_events.add(1, context.now.steady, window);
        if source.reasons.len() < MAX_REASONS || source.reasons.contains_key(&event.reason) {
            *source.reasons.entry(event.reason.clone()).or_default() += 1;
        }
        if source.reasons.get(&event.reason) >= source.reasons.get(&source.typical.reason) {
            source.typical = event.clone();
        }
        self.total += 1;
        self.total > limit.into()
    }

    /// Returns the sources and namespaces whose floods stand for their storms.
    pub fn report(&mut self, sweep: &mut Sweep) -> HashSet<(Name, Name)> {
        let context = sweep.context;
        self.sources.retain(|key, source| {
            source.new_events.expire(context.now.steady, key.limit(&context).1);
            source.new_events.sum() > 0
        });
        self.total = self.sources.values().map(|source| source.new_events.sum()).sum();
        let mut sources = Vec::from_iter(&self.sources);
        sources.sort_unstable_by_key(|(key, _)| *key);
        // A source that floods with two classes of Events has one finding.
        let (mut reported, mut covered) = (HashSet::new(), HashSet::new());
        for alike in sources.chunk_by(|(a, _), (b, _)| (&a.source, a.class) == (&b.source, b.class))
        {
            let mut rest = Vec::new();
            for &(key, source) in alike {
                let Some(flood) = source.suspicion(key, &source.new_events, None, sweep) else {
                    rest.push((key, source));
                    continue;
                };
                let stands = !reported.insert(flood.key) || sweep.report_written(flood);
                if key.class == Class::Ordinary && stands {
                    covered.insert((key.source.clone(), key.namespace.clone()));
                }
            }
            if let Some(flood) =
                across_namespaces(&rest, sweep).filter(|it| reported.insert(it.key))
            {
                sweep.report_written(flood);
            }
        }
        covered
    }
}

fn across_namespaces(sources: &[(&Key, &Source)], sweep: &mut Sweep) -> Option<Suspicion> {
    let &(key, busiest) = sources.iter().max_by_key(|(_, source)| source.new_events.sum())?;
    let all = Window::merged(sources.iter().map(|(_, source)| &source.new_events));
    let others = all.sum() - busiest.new_events.sum();
    if others * MIN_SHARE_OF_OTHERS < key.limit(&sweep.context).0.into() {
        return None;
    }
    busiest.suspicion(key, &all, Some(sources.len()), sweep)
}

impl Source {
    /// `namespaces` says how many the window counts, if more than this one's.
    fn suspicion(
        &self,
        key: &Key,
        new_events: &Window,
        namespaces: Option<usize>,
        sweep: &mut Sweep,
    ) -> Option<Suspicion> {
        let ((limit, window), now) = (key.limit(&sweep.context), sweep.context.now);
        let ends = new_events.above_until(limit, window)?;
        sweep.has_passed(ends);
        let Regarding { api_version, kind, namespace, name, .. } = &self.example;
        let example = ObjectRef::new(api_version, kind, namespace, name);
        let (source, commonest) = (source_name(&self.typical), &self.typical.reason);
        // Events about many Namespaces are not the first one's.
        let is_everyones = namespaces.is_some() || (kind == "Namespace" && namespace.is_empty());
        let object =
            if is_everyones { ObjectRef::new("", "", "", source) } else { example.clone() };
        let mut suspicion = Suspicion::new(&CHECK, "flood", &["flood", &key.source], object);
        if namespaces.is_none() {
            suspicion.narrow(&["flood", &key.source, &key.namespace]);
        }
        let home = if is_everyones { "" } else { &self.typical.namespace };
        suspicion.cluster_wide = is_everyones;
        suspicion.rests_on_resource(EVENTS, home);
        suspicion.began = new_events.start().map(|start| now.wall_at(start));
        let mut investigation = sweep.investigate();
        investigation.cite_event(&self.typical);
        suspicion.conclude(investigation);

        let finding = &mut suspicion.finding;
        finding.expires = Some(now.wall_at(ends));
        finding.count = new_events.sum();
        finding.summary = format!(
            "{source} wrote {}{} within {}.",
            count(finding.count, "new Event"),
            namespaces.map(|number| format!(" in {number} namespaces")).unwrap_or_default(),
            span(window)
        );
        finding.cause = format!(
            "Most have the reason {commonest}, on objects such as {example}, and no rollout or scaling explains them. Each is stored in etcd for an hour, so this loads the API server and buries other events."
        );
        finding.short_cause = format!("flood from {source}");
        finding.actors.extend((!key.source.is_empty()).then(|| Actor::manager(&key.source)));
        finding.fix = fix(
            "Fix what it reports, or make it deduplicate and rate-limit its events. The EventRateLimit admission plugin protects the cluster meanwhile.",
            list_events(home, None, commonest),
        );
        Some(suspicion)
    }
}
