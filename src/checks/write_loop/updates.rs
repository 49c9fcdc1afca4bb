//! Hot loops and fights, from the updates that the watches deliver.
//!
//! An update leaves only a sighting of a few bytes. An object gets a history once three updates come
//! in quick succession, or its fields go back to the managers that they had before.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::attribution::{STATUS, Step};
use super::bounded::{Bounded, MAX_SIGHTINGS, MAX_SUSPECTS};
use super::control_plane::follows_the_cluster;
use super::fight::Contest;
use super::rate::{self, Burst};
use super::suspect::{Address, Source, Suspect, Symptom, commonest};
use crate::checks::{Change, Context};
use crate::config::{Thresholds, minutes};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::has_derived_status;
use crate::model::Name;
use crate::model::time::{Now, Steady};
use crate::model::uid::Uid;
use crate::model::versions::SAMPLE_SIZE;
use crate::model::write::{ManagerEntry, Write};

/// A write arrives within this of the whole second that the server recorded for it.
pub const USUAL_DELAY: Duration = Duration::from_secs(3);
/// Tests delete what they made, and its loop must still be reported.
const KEEP_DELETED: Duration = Duration::from_secs(15);
/// To lose a history with this many recent writes is worth counting.
pub const NOTABLE: usize = 20;

#[derive(Default)]
pub struct Updates {
    sightings: Bounded<Sighting, MAX_SIGHTINGS>,
    pub histories: Bounded<Box<History>, MAX_SUSPECTS>,
}

struct Sighting {
    /// Of the last two updates, the earlier first. They are equal after one.
    times: [Steady; 2],
    is_repeat: bool,
    /// The last two states of who owns what, for the object and for its status.
    ownership: [[u32; 2]; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub address: Address,
    pub uid: Uid,
    pub last: Write,
    pub arrived: Steady,
    /// How late the last write arrived.
    #[serde(skip)]
    pub lag: Duration,
    pub writes: Vec<Counted>,
    pub resource_versions: VecDeque<u64>,
    pub unbroken_since: Steady,
    pub contest: Contest,
    pub deleted: Option<Steady>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Counted {
    pub at: Steady,
    pub manager: Option<Name>,
    pub is_status: bool,
}

/// What became known of an update.
pub struct Update {
    pub at: Steady,
    pub manager: Option<Name>,
}

/// The manager of an update, going by that version alone.
pub fn recent_writer(write: &Write, now: Now) -> Option<&ManagerEntry> {
    write.latest().filter(|entry| entry.at.is_some_and(|at| now.age_of(at) <= USUAL_DELAY))
}

impl Updates {
    /// `is_backlog`: the watch has just been reopened, so that when a write arrives says nothing.
    pub fn note(
        &mut self,
        key: u64,
        change: &Change,
        write: &Write,
        is_backlog: bool,
        context: &Context,
        counters: &mut Counters,
    ) -> Update {
        let (now, thresholds) = (context.now, &context.config.thresholds);
        if let Some(history) =
            self.histories.get_mut(&key).filter(|history| history.uid == change.new.uid)
        {
            return history.add(write, is_backlog, now, thresholds);
        }
        if let Some(earlier) = self.sight(key, write, now.steady, thresholds) {
            let lost = self.histories.make_room(NOTABLE, |history| history.worth(now.steady));
            counters.drop("write-histories", lost);
            let times = earlier.into_iter().chain([now.steady]);
            let mut history = History::new(change, write, now.steady);
            history.writes.extend(times.map(|at| Counted { at, manager: None, is_status: false }));
            let is_routine =
                |entry: &ManagerEntry| follows_the_cluster(&entry.manager, &change.api.resource);
            let is_late =
                |entry: &ManagerEntry| entry.at.is_some_and(|at| now.age_of(at) > USUAL_DELAY);
            if is_backlog || write.newest().any(|entry| is_routine(entry) || is_late(entry)) {
                history.writes.clear();
            }
            self.histories.insert(key, Box::new(history));
        }
        Update {
            at: now.steady,
            manager: recent_writer(write, now).map(|entry| entry.manager.clone()),
        }
    }

    /// Gives the times of the two updates before, if the object now deserves a history.
    fn sight(
        &mut self,
        key: u64,
        write: &Write,
        now: Steady,
        thresholds: &Thresholds,
    ) -> Option<[Steady; 2]> {
        let ownership = ownership(write);
        let Some(sighting) = self.sightings.get_mut(&key) else {
            self.sightings.make_room(usize::MAX, |sighting| sighting.is_repeat.into());
            let ownership = ownership.map(|state| [state; 2]);
            self.sightings.insert(key, Sighting { times: [now; 2], is_repeat: false, ownership });
            return None;
        };
        let times = sighting.times;
        let mut is_suspect = sighting.is_repeat && rate::is_quick(now.since(times[0]), thresholds);
        for (states, state) in sighting.ownership.iter_mut().zip(ownership) {
            if states[1] != state {
                is_suspect |= states[0] == state;
                *states = [states[1], state];
            }
        }
        sighting.times = [times[1], now];
        sighting.is_repeat = true;
        is_suspect.then(|| self.sightings.remove(&key)).map(|_| times)
    }

    pub fn note_deletion(&mut self, key: u64, now: Steady) {
        self.sightings.remove(&key);
        let Some(history) = self.histories.get_mut(&key) else { return };
        history.deleted = Some(now);
        if history.writes.len() + history.contest.size() < NOTABLE / 2 {
            self.histories.remove(&key);
        }
    }

    pub fn last_change(&self, key: u64) -> Option<Steady> {
        let followed = self.histories.get(&key).map(|history| history.arrived);
        followed.max(self.sightings.get(&key).map(|sighting| sighting.times[1]))
    }

    pub fn is_contested(&self, key: u64) -> bool {
        self.histories.get(&key).is_some_and(|history| history.contest.size() > 0)
    }

    /// Whether the object is written often enough for a sweep to be worth it.
    pub fn is_busy(&self, key: u64, thresholds: &Thresholds) -> bool {
        let fewest = thresholds.write_loop.iter().map(|rate| rate.changes as usize).min();
        let fewest = thresholds.sustained_loop.map(|_| 3).or(fewest).unwrap_or(usize::MAX);
        self.histories.get(&key).is_some_and(|history| {
            history.writes.len() >= fewest
                || history.contest.size() >= thresholds.fight.changes as usize
        })
    }

    pub fn expire(&mut self, now: Steady, thresholds: &Thresholds) {
        let (hot_window, fight_window) = (rate::hot_window(thresholds), thresholds.fight.within);
        self.sightings.keep(|sighting| now.since(sighting.times[1]) < fight_window);
        self.histories.keep(|history| {
            let expired = history.writes.partition_point(|write| now.since(write.at) > hot_window);
            history.writes.drain(..expired);
            history.contest.expire(now, fight_window);
            let is_active = now.since(history.arrived) <= hot_window || history.contest.size() > 0;
            is_active && history.deleted.is_none_or(|at| now.since(at) < KEEP_DELETED)
        });
    }

    pub fn suspects(&self, thresholds: &Thresholds) -> Vec<Suspect> {
        let both = |history: &History| [history.fight(thresholds), history.hot_loop(thresholds)];
        self.histories.values().flat_map(|history| both(history)).flatten().collect()
    }
}

/// A hash of who owns which fields: for the object, and for its status.
fn ownership(write: &Write) -> [u32; 2] {
    let mut states = [0_u32; 2];
    for entry in &write.managers {
        let hash =
            xxhash_rust::xxh3::xxh3_64_with_seed(entry.manager.as_bytes(), entry.fields.hash);
        let state = &mut states[usize::from(entry.subresource == STATUS)];
        *state = state.wrapping_add(hash as u32);
    }
    states
}

impl History {
    fn new(change: &Change, write: &Write, now: Steady) -> Self {
        Self {
            address: Address::of(change),
            uid: change.new.uid,
            last: write.clone(),
            arrived: now,
            lag: Duration::ZERO,
            writes: Vec::new(),
            resource_versions: write.resource_version.into_iter().collect(),
            unbroken_since: now,
            contest: Contest::default(),
            deleted: None,
        }
    }

    fn add(
        &mut self,
        write: &Write,
        is_backlog: bool,
        now: Now,
        thresholds: &Thresholds,
    ) -> Update {
        // A watch that catches up delivers minutes of writes at once, so the server's times count.
        let lag = if now.steady.since(self.arrived) < Duration::from_secs(1) {
            self.lag
        } else {
            Duration::ZERO
        };
        let age = |entry: &ManagerEntry| entry.at.map(|at| now.age_of(at));
        let step = Step::between(&self.last, write, |entry| {
            age(entry).is_some_and(|age| age <= lag + USUAL_DELAY)
        });
        // A write that only drops fields leaves an older time behind.
        let timed = step
            .writers
            .iter()
            .filter(|entry| write.managers.contains(entry))
            .find_map(|entry| age(entry));
        self.lag = Some(timed.unwrap_or(lag)).filter(|lag| *lag > USUAL_DELAY).unwrap_or_default();
        let written = now.steady_at(now.wall - self.lag);
        let at = self.writes.last().map_or(written, |last| last.at.max(written));

        let resource = &self.address.resource;
        let is_routine = match &step.writers[..] {
            [] => is_backlog || (has_derived_status(resource) && !step.changed_generation),
            writers => writers.iter().all(|entry| follows_the_cluster(&entry.manager, resource)),
        };
        let manager = step.writer().map(|entry| entry.manager.clone());
        self.contest.note(&step, at);
        if !is_routine || !step.losers.is_empty() {
            self.resource_versions.extend(write.resource_version);
            self.resource_versions
                .drain(..self.resource_versions.len().saturating_sub(SAMPLE_SIZE + 1));
        }
        if !is_routine {
            if self.writes.last().is_none_or(|last| at.since(last.at) > minutes(1)) {
                self.unbroken_since = at;
            }
            // One copy of the name serves all of its writes.
            let known = self.writes.iter().rev().take(4).find(|known| known.manager == manager);
            let manager = known.map_or(&manager, |known| &known.manager).clone();
            self.writes.push(Counted { at, manager, is_status: step.is_status() });
            rate::trim(&mut self.writes, rate::writes_to_keep(thresholds));
        }
        self.last.generation = write.generation;
        self.last.managers.clone_from(&write.managers);
        self.arrived = now.steady;
        Update { at, manager }
    }

    fn worth(&self, now: Steady) -> usize {
        let older = self.writes.partition_point(|write| now.since(write.at) > minutes(1));
        self.writes.len() - older + self.contest.size() * NOTABLE / 4
    }

    fn hot_loop(&self, thresholds: &Thresholds) -> Option<Suspect> {
        let times: Vec<Steady> = self.writes.iter().map(|write| write.at).collect();
        let burst = rate::hot_burst(&times, thresholds)?;
        let writes: Vec<&Counted> = self
            .writes
            .iter()
            .filter(|write| burst.covers(write.at) && write.manager.is_some())
            .collect();
        let managers = commonest(writes.iter().filter_map(|write| write.manager.clone()));
        let symptom = Symptom::Hot {
            is_status: commonest(writes.iter().map(|write| write.is_status))
                .iter()
                .any(|(is_status, _)| *is_status),
            lasted: burst.last.since(self.unbroken_since),
        };
        Some(self.suspect(
            symptom,
            burst,
            managers.into_iter().map(|(manager, _)| manager).collect(),
        ))
    }

    fn fight(&self, thresholds: &Thresholds) -> Option<Suspect> {
        let fight = self.contest.fight(thresholds.fight)?;
        let symptom = Symptom::Fight { shape: fight.shape, is_status: fight.is_status };
        Some(self.suspect(symptom, fight.burst, fight.managers))
    }

    fn suspect(&self, symptom: Symptom, mut burst: Burst, managers: Vec<Name>) -> Suspect {
        if let Some(deleted) = self.deleted {
            burst.ends = burst.ends.min(deleted.plus(KEEP_DELETED));
        }
        let recent_version = self.resource_versions.front().copied();
        let seen_in = Source::Watch { uid: self.uid, recent_version, meta: None };
        Suspect {
            address: self.address.clone(),
            symptom,
            burst,
            seen_in,
            managers,
            clients: Vec::new(),
        }
    }
}
