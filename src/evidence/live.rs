//! The queries on a live cluster: which to send, and their answers.
//!
//! An object is read once, and again only after the watch shows a change to it. Its Events are
//! listed once, and the watch of Events keeps them current from then on. Its versions come from a
//! short watch of their own, which answers again as it sees more.

use std::time::Duration;

use hashbrown::HashMap;

use super::recent::keep_recent;
use crate::model::event::Event;
use crate::model::facts::{Facts, Query, Selector, Unreadable};
use crate::model::parts_hash;
use crate::model::time::Steady;

/// A finding waits no longer than this for its evidence.
const MAX_WAIT: Duration = Duration::from_secs(4);
/// At about a kilobyte each.
const MAX_QUERIES: usize = 4000;
const MAX_IN_FLIGHT: usize = 64;
const MIN_REFRESH: Duration = Duration::from_secs(3);
/// Each query adds this to the time between reads, so all of them make two reads a second.
const REFRESH_PER_QUERY: Duration = Duration::from_millis(500);
/// In case the watch has missed a change.
const MAX_AGE: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(20);
/// A source always answers; this covers the case where it could not.
const GIVE_UP: Duration = Duration::from_secs(120);

struct Slot {
    first_asked: Steady,
    sent: Option<Steady>,
    answer: Option<(Result<Facts, Unreadable>, Steady)>,
    refresh_failed: Option<Steady>,
    /// The watch has shown a change since the query was last sent.
    changed: bool,
    /// Events that the watch brought while their list was being read.
    newer_events: Vec<Event>,
    /// Asked for in the sweep under way. The others are dropped at its end.
    needed: bool,
}

#[derive(Default)]
pub struct Live {
    slots: HashMap<Query, Slot>,
    /// The queries that a change concerns, by [`address`].
    by_address: HashMap<u64, Vec<Query>>,
    to_send: Vec<Query>,
    /// For a short run, in which more than the sweeps ask.
    pub keeps_all: bool,
}

/// An empty name stands for every object of the resource in that namespace.
fn address(resource: &str, namespace: &str, name: &str) -> u64 {
    parts_hash(&[resource, namespace, name])
}

fn address_of(query: &Query) -> u64 {
    match &query.selector {
        Selector::Named(name) => address(&query.api.resource, &query.namespace, name),
        Selector::Versions(sample) => address(&query.api.resource, &query.namespace, &sample.name),
        Selector::Events(_, kind, name) => address(kind, &query.namespace, name),
        Selector::OfService(_) | Selector::All => {
            address(&query.api.resource, &query.namespace, "")
        }
    }
}

impl Live {
    /// `None` while the answer is worth waiting for.
    pub fn get(&mut self, query: &Query, now: Steady) -> Option<Result<Facts, Unreadable>> {
        if !self.slots.contains_key(query) {
            if self.slots.len() >= MAX_QUERIES {
                return Some(Err(Unreadable::TooMany));
            }
            self.by_address.entry(address_of(query)).or_default().push(query.clone());
        }
        let new = || (query.clone(), Slot::new(now));
        let (_, slot) = self.slots.raw_entry_mut().from_key(query).or_insert_with(new);
        slot.needed = true;
        match &slot.answer {
            Some((answer, _)) => Some(answer.clone()),
            None if now.since(slot.first_asked) < MAX_WAIT => None,
            None => Some(Err(Unreadable::Waiting)),
        }
    }

    /// Returns whether it is the query's first answer, for which a finding may be waiting.
    pub fn answer(
        &mut self,
        query: &Query,
        answer: Result<Facts, Unreadable>,
        now: Steady,
    ) -> bool {
        let Some(slot) = self.slots.get_mut(query) else { return false };
        slot.sent = None;
        let is_first = slot.answer.is_none();
        // One failed request must not turn a diagnosis into "unknown" and back.
        if let (Err(Unreadable::Failed), Some((Ok(_), read_at))) = (&answer, &slot.answer)
            && now.since(*read_at) < MAX_AGE + GIVE_UP
        {
            slot.refresh_failed = Some(now);
            return false;
        }
        slot.answer = Some((answer, now));
        slot.refresh_failed = None;
        for event in std::mem::take(&mut slot.newer_events) {
            slot.add_event(event);
        }
        is_first
    }

    /// Returns whether some query concerns the object.
    pub fn note_change(&mut self, resource: &str, namespace: &str, name: &str) -> bool {
        if self.slots.is_empty() {
            return false;
        }
        let mut is_concerned = false;
        for name in [name, ""] {
            for query in
                self.by_address.get(&address(resource, namespace, name)).into_iter().flatten()
            {
                if let Some(slot) = self.slots.get_mut(query) {
                    slot.changed = true;
                }
                is_concerned = true;
            }
        }
        is_concerned
    }

    /// Returns whether some query concerns the Event's object.
    pub fn note_event(&mut self, event: &Event) -> bool {
        let about = &event.regarding;
        let queries = self.by_address.get(&address(&about.kind, &about.namespace, &about.name));
        for query in queries.into_iter().flatten() {
            if let Selector::Events(uid, kind, name) = &query.selector
                && about.is(*uid, kind, name)
                && let Some(slot) = self.slots.get_mut(query)
            {
                slot.add_event(event.clone());
            }
        }
        queries.is_some()
    }

    /// Chooses the queries to send, and returns when it next has something to do.
    pub fn end_sweep(&mut self, now: Steady) -> Option<Steady> {
        self.slots.retain(|_, slot| std::mem::take(&mut slot.needed) || self.keeps_all);
        self.by_address.retain(|_, queries| {
            queries.retain(|query| self.slots.contains_key(query));
            !queries.is_empty()
        });
        if self.slots.is_empty() {
            self.slots.shrink_to_fit();
            self.by_address.shrink_to_fit();
        }
        let refresh = MIN_REFRESH.max(REFRESH_PER_QUERY * self.slots.len() as u32);
        let in_flight = self.slots.values().filter(|slot| slot.is_in_flight(now)).count();
        let is_due =
            |query: &Query, slot: &Slot| slot.due(query, refresh).is_some_and(|due| due <= now);
        let mut due: Vec<_> =
            self.slots.iter_mut().filter(|(query, slot)| is_due(query, slot)).collect();
        due.sort_by_key(|(_, slot)| (slot.answer.as_ref().map(|(_, at)| *at), slot.first_asked));
        for (query, slot) in due.into_iter().take(MAX_IN_FLIGHT.saturating_sub(in_flight)) {
            slot.sent = Some(now);
            slot.changed = false;
            self.to_send.push(query.clone());
        }
        let moments = self.slots.iter().flat_map(|(query, slot)| {
            let wait_ends = slot.answer.is_none().then(|| slot.first_asked.plus(MAX_WAIT));
            [wait_ends, slot.due(query, refresh)]
        });
        // What is due already waits for room, and the answer that makes room brings a sweep.
        moments.flatten().filter(|moment| *moment > now).min()
    }

    pub fn take_queries(&mut self) -> Vec<Query> {
        std::mem::take(&mut self.to_send)
    }

    /// Whether first answers are outstanding, from a server that is answering.
    pub fn is_reading(&self, now: Steady) -> bool {
        let latest_progress = self.slots.values().map(|slot| match &slot.answer {
            Some((_, at)) => *at,
            None => slot.first_asked,
        });
        self.slots.values().any(|slot| slot.answer.is_none())
            && latest_progress.max().is_some_and(|at| now.since(at) < MAX_WAIT)
    }
}

impl Slot {
    fn new(now: Steady) -> Self {
        Self {
            first_asked: now,
            sent: None,
            answer: None,
            refresh_failed: None,
            changed: false,
            newer_events: Vec::new(),
            needed: true,
        }
    }

    fn is_in_flight(&self, now: Steady) -> bool {
        self.sent.is_some_and(|sent| now.since(sent) < GIVE_UP)
    }

    /// When the query should next be sent.
    fn due(&self, query: &Query, refresh: Duration) -> Option<Steady> {
        if let Some(sent) = self.sent {
            return Some(sent.plus(GIVE_UP));
        }
        if let Some(failed) = self.refresh_failed {
            return Some(failed.plus(RETRY.max(refresh)));
        }
        match &self.answer {
            None => Some(self.first_asked),
            Some((Err(_), at)) => Some(at.plus(RETRY.max(refresh))),
            Some(_) if matches!(query.selector, Selector::Events(..) | Selector::Versions(_)) => {
                None
            }
            Some((_, at)) if self.changed => Some(at.plus(refresh)),
            Some((_, at)) => Some(at.plus(MAX_AGE.max(refresh))),
        }
    }

    fn add_event(&mut self, event: Event) {
        match &mut self.answer {
            Some((Ok(Facts::Events(known)), _)) => {
                let mut events = known.to_vec();
                keep_recent(&mut events, event);
                *known = events.into();
            }
            _ => keep_recent(&mut self.newer_events, event),
        }
    }
}
