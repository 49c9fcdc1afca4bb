//! Follows the writes in audit records, for the objects that are written often.

use std::time::Duration;

use super::attribution::STATUS;
use super::bounded::{Bounded, MAX_SIGHTINGS, MAX_SUSPECTS};
use super::log::{AT_ONCE, Log, Logged, Part};
use super::rate;
use super::suspect::{Address, Deed, Suspect};
use super::updates::{NOTABLE, Updates};
use crate::checks::{Context, Mode};
use crate::config::{Thresholds, minutes};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::is_custom_resource;
use crate::model::parts_hash;
use crate::model::request::{Caller, WriteRequest};
use crate::model::time::Steady;

const MAX_CALLERS: usize = 16;
const MAX_CHANGE_SPANS: usize = 128;

#[derive(Default)]
pub struct Audit {
    sightings: Bounded<Sighting, MAX_SIGHTINGS>,
    pub followed: Bounded<Box<Followed>, MAX_SUSPECTS>,
}

#[derive(Default)]
struct Sighting {
    /// The last two writes, the earlier first.
    writes: [Option<Logged>; 2],
    /// A creation that has left `writes`.
    creation: Option<Logged>,
}

pub struct Followed {
    pub log: Log,
    /// In a saved log, the loops among the writes that are no longer kept.
    pub past: Vec<Suspect>,
}

/// How long any write can count.
pub fn window(thresholds: &Thresholds) -> Duration {
    rate::hot_window(thresholds).max(thresholds.fight.within).max(thresholds.recreate_loop.within)
}

impl Audit {
    /// Returns whether the object has enough writes for a sweep to be worth it.
    pub fn note(
        &mut self,
        write: &WriteRequest,
        caller: &Caller,
        at: Steady,
        updates: &Updates,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let thresholds = &context.config.thresholds;
        let is_saved = context.scope.mode != Mode::Live;
        let key = parts_hash(&[&write.resource, &write.namespace, &write.name]);
        let logged = logged(write, caller, at);
        if !self.followed.contains_key(&key) {
            let Some(earlier) = self.sight(key, logged, updates.is_contested(key), thresholds)
            else {
                return false;
            };
            let lost = self
                .followed
                .make_room(NOTABLE, |followed| followed.worth(at, is_saved, thresholds));
            counters.drop("write-histories", lost);
            let WriteRequest { resource, namespace, name, version, .. } = write.clone();
            let log = Log {
                address: Address { resource, namespace, name },
                api_version: version,
                unbroken_since: earlier.first().map_or(at, |first| first.at),
                writes: earlier,
                callers: Vec::new(),
                changes: Vec::new(),
                watched_since: updates.last_change(key),
            };
            self.followed.insert(key, Box::new(Followed { log, past: Vec::new() }));
        }
        let Some(followed) = self.followed.get_mut(&key) else { return false };
        followed.add(logged, caller, is_saved, thresholds);
        followed.log.writes.len() >= rate::fewest_writes(thresholds)
    }

    /// Gives the writes before, if the object now deserves to be followed.
    fn sight(
        &mut self,
        key: u64,
        write: Logged,
        is_contested: bool,
        thresholds: &Thresholds,
    ) -> Option<Vec<Logged>> {
        if !self.sightings.contains_key(&key) {
            self.sightings.make_room(usize::MAX, |sighting| sighting.writes[0].is_some().into());
        }
        let sighting = self.sightings.entry(key).or_default();
        let earlier =
            [sighting.creation, sighting.writes[0], sighting.writes[1]].into_iter().flatten();
        let creates = |write: &Logged| write.deed() == Some(Deed::Created);
        let apart = |other: Logged| write.at.since(other.at).max(other.at.since(write.at));
        let is_quick =
            sighting.writes[0].is_some_and(|first| rate::is_quick(apart(first), thresholds));
        let is_recreated = creates(&write) && earlier.clone().any(|other| creates(&other));
        if !(is_quick || is_recreated || is_contested) {
            sighting.creation = sighting.writes[0].filter(creates).or(sighting.creation);
            sighting.writes = [sighting.writes[1], Some(write)];
            return None;
        }
        let mut earlier: Vec<Logged> = earlier.collect();
        earlier.sort_by_key(|write| write.at);
        self.sightings.remove(&key);
        Some(earlier)
    }

    /// The watch has shown a change, so the writes around that time were not all wasted.
    pub fn note_change(&mut self, key: u64, at: Steady) {
        let Some(Followed { log, .. }) = self.followed.get_mut(&key).map(Box::as_mut) else {
            return;
        };
        match log.changes.last_mut() {
            Some((_, last)) if at.since(*last) <= AT_ONCE => *last = at.max(*last),
            _ => log.changes.push((at, at)),
        }
        if log.changes.len() > MAX_CHANGE_SPANS {
            log.watched_since = log.watched_since.max(Some(log.changes.remove(0).1));
        }
    }

    /// A list hides the steps that led to what it shows.
    pub fn note_listing(&mut self, key: u64, now: Steady) {
        if let Some(followed) = self.followed.get_mut(&key) {
            followed.log.watched_since = Some(now);
        }
    }

    /// When it is clear whether the latest of the writes that the watch has not shown changed nothing.
    pub fn next_verdict(&self) -> Option<Steady> {
        let unseen = self.followed.values().filter_map(|followed| {
            let (log, last) = (&followed.log, followed.log.writes.last()?.at);
            let is_seen =
                log.changes.last().is_some_and(|(_, changed)| last <= changed.plus(AT_ONCE));
            (log.writes.len() >= NOTABLE / 2 && !is_seen).then(|| last.plus(AT_ONCE))
        });
        unseen.max()
    }

    pub fn is_empty(&self) -> bool {
        self.followed.is_empty()
    }

    pub fn expire(&mut self, now: Steady, window: Duration) {
        let is_recent = |write: &Logged| now.since(write.at) <= window;
        self.sightings.keep(|sighting| sighting.writes[1].as_ref().is_some_and(is_recent));
        self.followed.keep(|followed| {
            followed.log.writes.retain(is_recent);
            !followed.log.writes.is_empty()
        });
    }

    pub fn log_of(&self, address: &Address) -> Option<&Log> {
        self.followed.get(&address.key()).map(|followed| &followed.log)
    }

    /// `watched` gives the time in which a watch has shown every change at an address.
    pub fn suspects(
        &self,
        thresholds: &Thresholds,
        watched: impl Fn(&Address) -> Option<(Steady, Steady)>,
    ) -> Vec<Suspect> {
        let each = self
            .followed
            .values()
            .flat_map(|followed| followed.suspects(thresholds, watched(&followed.log.address)));
        each.collect()
    }
}

fn logged(write: &WriteRequest, caller: &Caller, at: Steady) -> Logged {
    Logged {
        at,
        client: parts_hash(&[&caller.user, caller.program()]) as u32,
        resource_version: write.resource_version.unwrap_or_default(),
        code: write.code,
        verb: write.verb,
        part: match write.subresource.as_str() {
            "" => Part::Object,
            STATUS => Part::Status,
            _ => Part::Other,
        },
        is_routine: caller.is_built_in_controller() && !is_custom_resource(&write.resource),
        changed_nothing: false,
    }
}

impl Followed {
    fn add(&mut self, write: Logged, caller: &Caller, is_saved: bool, thresholds: &Thresholds) {
        let keep = rate::writes_to_keep(thresholds);
        let writes = &self.log.writes;
        // Each API server has a log of its own, so time starts over with the next file.
        let starts_over = writes.first().zip(writes.last()).is_some_and(|(first, last)| {
            write.at < first.at
                && (writes.len() >= keep || last.at.since(write.at) > window(thresholds))
        });
        if is_saved && (starts_over || writes.len() >= 2 * keep) {
            self.past = self.suspects(thresholds, None);
        }
        let log = &mut self.log;
        if is_saved && starts_over {
            log.writes.clear();
        }
        rate::trim(&mut log.writes, keep);
        if log.writes.last().is_none_or(|last| write.at.since(last.at) > minutes(1)) {
            log.unbroken_since = write.at;
        }
        log.writes.insert(log.writes.partition_point(|earlier| earlier.at <= write.at), write);

        // The one that has been silent longest makes room.
        log.callers.retain(|(client, _)| *client != write.client);
        log.callers.drain(..log.callers.len().saturating_sub(MAX_CALLERS));
        log.callers.push((write.client, caller.clone()));
    }

    /// The latest loop of each reason and set of clients.
    fn suspects(&self, thresholds: &Thresholds, watched: Option<(Steady, Steady)>) -> Vec<Suspect> {
        let mut suspects = self.log.suspects(thresholds, watched);
        suspects.extend(self.past.iter().cloned());
        suspects.sort_by_cached_key(|suspect| {
            (suspect.identity(), std::cmp::Reverse(suspect.burst.last))
        });
        suspects.dedup_by_key(|suspect| suspect.identity());
        suspects.truncate(MAX_CALLERS);
        suspects
    }

    fn worth(&self, now: Steady, is_saved: bool, thresholds: &Thresholds) -> usize {
        if is_saved && !self.suspects(thresholds, None).is_empty() {
            return usize::MAX;
        }
        let worth = |write: &Logged| match (write.deed(), now.since(write.at)) {
            (Some(Deed::Created), age) if age <= thresholds.recreate_loop.within => 4,
            (_, age) => usize::from(age <= minutes(1)),
        };
        self.log.writes.iter().map(worth).sum()
    }
}
