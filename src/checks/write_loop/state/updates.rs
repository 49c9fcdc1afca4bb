//! The updates that the watches deliver.
//!
//! An object gets a history once three updates come in quick succession, or its fields go back to
//! the managers that they had before.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::managed_fields::{Conflicts, Step, USUAL_DELAY, ownership};
use crate::activity::limits::{RecentlyWritten, WriteHistories};
use crate::activity::{Change, EventType, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::write_loop::detect::{self, Address, Part, Source, Stream, is_routine, rates};
use crate::config::{Thresholds, minutes};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::k8s::resources::has_derived_status;
use crate::model::Name;
use crate::model::time::{Now, Steady};
use crate::model::uid::Uid;
use crate::model::versions::SAMPLE_SIZE;
use crate::model::write::{ManagerEntry, Write};

const PART: &str = "write-loop/updates";
/// Tests delete what they made, and its loop must still be reported.
const KEEP_DELETED: Duration = Duration::from_secs(15);
/// To lose a history with this many recent writes opens a gap.
pub const NOTABLE: usize = 20;

/// Both tables are by the key of an [`Address`].
#[derive(Default)]
pub struct Updates {
    recent: Table<u64, LastUpdates, RecentlyWritten>,
    histories: Table<u64, Box<UpdateHistory>, WriteHistories>,
}

struct LastUpdates {
    /// Of the last two, the earlier first. They are equal after one.
    times: [Steady; 2],
    has_two: bool,
    /// The last two states of who owns what, for the object and for its status.
    ownership: [[u32; 2]; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateHistory {
    address: Address,
    uid: Uid,
    last: Write,
    arrived: Steady,
    /// How late the last write arrived.
    #[serde(skip)]
    lag: Duration,
    /// Without the routine ones.
    writes: Vec<Update>,
    resource_versions: VecDeque<u64>,
    unbroken_since: Steady,
    #[serde(rename = "contest")]
    conflicts: Conflicts,
    deleted: Option<Steady>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Update {
    at: Steady,
    manager: Option<Name>,
    is_status: bool,
}

/// What an object's history tells of its latest update.
pub struct Attributed {
    pub at: Steady,
    pub manager: Option<Name>,
    /// The object has enough writes to be in a loop.
    pub has_enough: bool,
}

impl Updates {
    /// `is_backlog`: the watch has just been reopened, so that when a write arrives says nothing.
    /// Returns `None` if the object had no history.
    pub fn add(
        &mut self,
        key: u64,
        change: &Change,
        write: &Write,
        is_backlog: impl Fn() -> bool,
        context: &Context,
        counters: &mut Counters,
    ) -> Option<Attributed> {
        let (now, thresholds) = (context.now, &context.config.thresholds);
        if let Some(history) = self.histories.get_mut(&key).filter(|it| it.uid == change.new.uid) {
            return Some(history.add(write, is_backlog(), now, thresholds));
        }
        let ownership = ownership(write);
        let Some(last) = self.recent.get_mut(&key) else {
            let ownership = ownership.map(|state| [state; 2]);
            let first = LastUpdates { times: [now.steady; 2], has_two: false, ownership };
            self.recent.insert(key, first, counters, |_, last| Rank::by(last.has_two));
            return None;
        };
        let times = [last.times[0], last.times[1], now.steady];
        if !last.add(ownership, now.steady, thresholds) {
            return None;
        }
        self.recent.remove(&key);
        let is_uncounted = |entry: &ManagerEntry| {
            is_routine(&entry.manager, &change.api.resource)
                || entry.at.is_some_and(|at| now.age_of(at) > USUAL_DELAY)
        };
        let is_counted = !is_backlog() && !write.newest().any(is_uncounted);
        let times = times.into_iter().filter(|_| is_counted);
        let history = UpdateHistory {
            address: Address::of(change.api, change.new),
            uid: change.new.uid,
            last: write.clone(),
            arrived: now.steady,
            lag: Duration::ZERO,
            writes: times.map(|at| Update { at, manager: None, is_status: false }).collect(),
            resource_versions: write.resource_version.into_iter().collect(),
            unbroken_since: now.steady,
            conflicts: Conflicts::default(),
            deleted: None,
        };
        self.histories.insert(key, Box::new(history), counters, |_, it| it.rank(now.steady));
        None
    }

    pub fn note_deletion(&mut self, key: u64, change: &Change, now: Steady) {
        if change.event_type != EventType::Deleted {
            return;
        }
        self.recent.remove(&key);
        let Some(history) = self.histories.get_mut(&key) else { return };
        history.deleted = Some(now);
        if history.writes.len() + history.conflicts.count() < NOTABLE / 2 {
            self.histories.remove(&key);
        }
    }

    pub fn last_change(&self, key: u64) -> Option<Steady> {
        let in_history = self.histories.get(&key).map(|history| history.arrived);
        in_history.max(self.recent.get(&key).map(|last| last.times[1]))
    }

    pub fn has_conflicts(&self, key: u64) -> bool {
        self.histories.get(&key).is_some_and(|history| history.conflicts.count() > 0)
    }

    pub fn expire(&mut self, context: &Context) {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        let (hot_window, fight_window) = (rates::hot_window(thresholds), thresholds.fight.within);
        self.recent.retain(|_, last| now.since(last.times[1]) < fight_window);
        self.histories.retain(|_, history| {
            let expired = history.writes.partition_point(|write| now.since(write.at) > hot_window);
            history.writes.drain(..expired);
            history.conflicts.expire(now, fight_window);
            (now.since(history.arrived) <= hot_window || history.conflicts.count() > 0)
                && history.deleted.is_none_or(|at| now.since(at) < KEEP_DELETED)
        });
    }

    /// Those that are long enough for a loop.
    pub fn streams(&self, thresholds: &Thresholds) -> impl Iterator<Item = Stream<'_>> {
        let histories = self.histories.values().filter(|history| history.has_enough(thresholds));
        histories.map(|history| history.stream())
    }

    pub fn save(&mut self, saver: &mut Saver, few: usize) {
        if self.histories.needs_saving(saver) {
            let mut histories = Vec::from_iter(self.histories.iter());
            histories.retain(|(_, it)| it.writes.len() > few || it.conflicts.count() > 0);
            histories.sort_by_key(|(_, history)| Reverse(history.writes.len()));
            saver.put(PART, histories);
        }
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        self.histories = restorer.take(PART);
    }
}

impl LastUpdates {
    /// Returns whether the object now needs a history.
    fn add(&mut self, ownership: [u32; 2], now: Steady, thresholds: &Thresholds) -> bool {
        let mut may_loop = self.has_two && rates::is_quick(now.since(self.times[0]), thresholds);
        for (states, state) in self.ownership.iter_mut().zip(ownership) {
            if states[1] != state {
                may_loop |= states[0] == state;
                *states = [states[1], state];
            }
        }
        (self.times, self.has_two) = ([self.times[1], now], true);
        may_loop
    }
}

impl UpdateHistory {
    fn add(
        &mut self,
        write: &Write,
        is_backlog: bool,
        now: Now,
        thresholds: &Thresholds,
    ) -> Attributed {
        // A watch that catches up delivers minutes of writes at once, so the server's times count.
        let is_same_batch = now.steady.since(self.arrived) < TIMESTAMP_PRECISION;
        let lag = if is_same_batch { self.lag } else { Duration::ZERO };
        let age = |entry: &ManagerEntry| entry.at.map(|at| now.age_of(at));
        let step = Step::between(&self.last, write, |entry| {
            age(entry).is_some_and(|age| age <= lag + USUAL_DELAY)
        });
        // A write that only drops fields leaves an older time behind.
        let mut recorded = step.writers.iter().filter(|entry| write.managers.contains(entry));
        let lag = recorded.find_map(|entry| age(entry)).unwrap_or(lag);
        self.lag = if lag > USUAL_DELAY { lag } else { Duration::ZERO };
        let written = now.steady_at(now.wall - self.lag);
        let at = self.writes.last().map_or(written, |last| last.at.max(written));

        let resource = &self.address.resource;
        let is_routine = match &step.writers[..] {
            [] => is_backlog || (has_derived_status(resource) && !step.changed_generation),
            writers => writers.iter().all(|entry| is_routine(&entry.manager, resource)),
        };
        let manager = step.writer().map(|entry| entry.manager.clone());
        self.conflicts.add(&step, at);
        if !is_routine || !step.losers.is_empty() {
            let versions = &mut self.resource_versions;
            versions.extend(write.resource_version);
            versions.drain(..versions.len().saturating_sub(SAMPLE_SIZE + 1));
        }
        if !is_routine {
            if self.writes.last().is_none_or(|last| at.since(last.at) > minutes(1)) {
                self.unbroken_since = at;
            }
            // One copy of the name serves all of its writes.
            let known = self.writes.iter().rev().take(4).find(|known| known.manager == manager);
            let manager = known.map_or(&manager, |known| &known.manager).clone();
            self.writes.push(Update { at, manager, is_status: step.is_status() });
            rates::trim(&mut self.writes, rates::writes_to_keep(thresholds));
        }
        self.last.generation = write.generation;
        self.last.managers.clone_from(&write.managers);
        self.arrived = now.steady;
        Attributed { at, manager, has_enough: self.has_enough(thresholds) }
    }

    fn has_enough(&self, thresholds: &Thresholds) -> bool {
        self.writes.len() >= rates::fewest_hot_writes(thresholds)
            || self.conflicts.reverts.len() >= thresholds.fight.changes as usize
    }

    fn rank(&self, now: Steady) -> Rank<usize> {
        let older = self.writes.partition_point(|write| now.since(write.at) > minutes(1));
        let worth = self.writes.len() - older + self.conflicts.count() * NOTABLE / 4;
        Rank::by(worth).matters_if(worth >= NOTABLE)
    }

    fn stream(&self) -> Stream<'_> {
        let recent_version = self.resource_versions.front().copied();
        let source = Source::Watch { uid: self.uid, recent_version, meta: None };
        let writes = self.writes.iter().map(|update| detect::Write {
            at: update.at,
            part: if update.is_status { Part::Status } else { Part::Object },
            manager: update.manager.as_ref(),
            ..detect::Write::default()
        });
        Stream {
            unbroken_since: self.unbroken_since,
            ends_by: self.deleted.map(|at| at.plus(KEEP_DELETED)),
            reverts: &self.conflicts.reverts,
            self_remover: self.conflicts.self_remover.as_ref(),
            ..Stream::new(self.address.clone(), source, writes)
        }
    }
}
