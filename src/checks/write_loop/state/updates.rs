//! The updates that the watches deliver.
//!
//! An object gets a history once three updates come in quick succession, its fields go back to the
//! managers that they had before, or it is picked for a survey.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::last_updates::LastUpdates;
use super::managed_fields::{Conflicts, Step, USUAL_DELAY, recent_writer};
use super::surveys::{Survey, Surveys};
use crate::activity::limits::{RecentlyWritten, WriteHistories};
use crate::activity::{Change, EventType, Rank, Series, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::write_loop::detect::{
    self, Address, Hints, Part, Source, Stream, is_routine, rates,
};
use crate::config::{Rate, Thresholds, minutes};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::TIMESTAMP_PRECISION;
use crate::k8s::control_plane::is_component;
use crate::k8s::resources::{SECRETS, has_derived_status};
use crate::model::time::{Now, Steady};
use crate::model::uid::Uid;
use crate::model::versions::SAMPLE_SIZE;
use crate::model::write::{ManagerEntry, Write};
use crate::model::{Name, parts_hash};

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
    surveys: Surveys,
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
    /// Its fields have gone back to earlier managers, so the next round is worth a long wait.
    #[serde(default)]
    has_returned: bool,
    #[serde(default)]
    is_surveyed: bool,
    /// See [`Hints::contested`].
    #[serde(default)]
    contested: Vec<Name>,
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
        let resource = &change.api.resource;
        let writer = recent_writer(write, now);
        let group = parts_hash(&[resource, writer.map_or("", Name::as_str)]);
        // A Secret's values are never read.
        let is_by_controller = resource != SECRETS && writer.is_some_and(|it| !is_component(it));
        let mut gets_survey = |interval: Option<Duration>, counters: &mut Counters| {
            let interval =
                interval.filter(|it| is_by_controller && !rates::is_hot_pace(*it, thresholds));
            let survey =
                interval.map(|interval| Survey { object: key, interval, began: now.steady });
            survey.is_some_and(|survey| self.surveys.admit(group, survey, counters))
        };
        if let Some(history) = self.histories.get_mut(&key).filter(|it| it.uid == change.new.uid) {
            let attributed = history.add(write, is_backlog(), now, thresholds);
            let may_return = !history.is_surveyed && history.conflicts.reverts.is_empty();
            let interval =
                history.interval(thresholds.fight.changes as usize / 2).filter(|_| may_return);
            history.is_surveyed |= gets_survey(interval, counters);
            return Some(Attributed {
                has_enough: attributed.has_enough || history.is_surveyed,
                ..attributed
            });
        }
        let Some(last) = self.recent.get_mut(&key) else {
            let first = LastUpdates::new(write, group as u32, now.steady);
            self.recent.insert(key, first, counters, |_, last| last.rank());
            return None;
        };
        let times = [last.times[0], last.times[1], now.steady];
        let signs = last.add(write, is_by_controller, now.steady, thresholds);
        // Kubernetes' own components change the shape of a status all the time.
        let [of_object, of_status] = signs.has_returned;
        let has_returned = of_object || (of_status && !writer.is_some_and(|it| is_component(it)));
        let is_surveyed = gets_survey(signs.interval, counters);
        if !(signs.is_quick || has_returned || is_surveyed) {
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
            has_returned,
            is_surveyed,
            contested: Vec::new(),
        };
        self.histories
            .insert(key, Box::new(history), counters, |_, it| it.rank(now.steady, thresholds));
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
        self.histories.get(&key).is_some_and(|it| it.conflicts.count() > 0 || it.is_surveyed)
    }

    /// Takes the verdict of a comparison. With no fields, the object has to earn a new suspicion.
    pub fn note_contested(&mut self, key: u64, fields: Vec<Name>) {
        let is_new =
            self.histories.get(&key).is_some_and(|it| fields.is_empty() || it.contested != fields);
        let Some(history) = is_new.then(|| self.histories.get_mut(&key)).flatten() else { return };
        if fields.is_empty() {
            (history.is_surveyed, history.has_returned) = (false, false);
            history.conflicts = Conflicts::default();
        }
        history.contested = fields;
    }

    /// The objects that are being written at a hot loop's pace, for however long.
    pub fn busy(&self, context: &Context) -> impl Iterator<Item = (&Name, Uid)> {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        let busy = self
            .histories
            .values()
            .filter(move |it| now.since(it.arrived) < KEEP_DELETED && it.is_busy(thresholds));
        busy.map(|history| (&history.address.resource, history.uid))
    }

    pub fn expire(&mut self, context: &Context) {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        let (hot_window, fight) =
            (rates::hot_window(thresholds), rates::slow(thresholds.fight, thresholds));
        let longest_pause = 2 * fight.within / fight.changes;
        self.recent.retain(|_, last| {
            now.since(last.times[1]) < longest_pause.max(thresholds.fight.within)
        });
        self.histories.retain(|_, history| {
            let older_than =
                |age| history.writes.partition_point(|write| now.since(write.at) > age);
            let spare = history.writes.len().saturating_sub(rates::slow_writes_to_keep(thresholds));
            let expired =
                older_than(hot_window).min(spare).max(older_than(fight.within.max(hot_window)));
            history.writes.drain(..expired);
            history.conflicts.expire(now, fight.within);
            let silence = now.since(history.arrived);
            history.is_surveyed =
                history.is_surveyed && history.is_still_written(now, fight, longest_pause);
            let may_go_on =
                history.is_surveyed || (history.has_returned && silence < longest_pause);
            (silence <= hot_window || may_go_on || history.conflicts.count() > 0)
                && history.deleted.is_none_or(|at| now.since(at) < KEEP_DELETED)
        });
        let undecided =
            self.histories.values().filter(|it| it.is_surveyed && it.contested.is_empty());
        self.surveys.open = undecided.count();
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
        let was_busy = self.is_busy(thresholds);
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
        Attributed {
            at,
            manager,
            has_enough: self.has_enough(thresholds) || (!was_busy && self.is_busy(thresholds)),
        }
    }

    fn has_enough(&self, thresholds: &Thresholds) -> bool {
        self.writes.len() >= rates::fewest_hot_writes(thresholds)
            || self.conflicts.reverts.len() >= thresholds.fight.changes as usize
            || self.is_surveyed
    }

    /// The mean of so many of the latest intervals.
    fn interval(&self, intervals: usize) -> Option<Duration> {
        let first = self.writes.iter().nth_back(intervals)?;
        self.writes.last()?.at.since(first.at).checked_div(intervals as u32)
    }

    fn is_busy(&self, thresholds: &Thresholds) -> bool {
        self.interval(NOTABLE / 2).is_some_and(|interval| rates::is_hot_pace(interval, thresholds))
    }

    fn is_still_written(&self, now: Steady, fight: Rate, longest_pause: Duration) -> bool {
        let times = Series::from_iter(self.writes.iter().map(|write| write.at));
        let burst = times.latest_burst(&[Rate { changes: 2, ..fight }]);
        now.since(self.arrived) < longest_pause && burst.is_none_or(|burst| burst.ends > now)
    }

    fn rank(&self, now: Steady, thresholds: &Thresholds) -> Rank<usize> {
        let older = self.writes.partition_point(|write| now.since(write.at) > minutes(1));
        let worth = |conflicts: usize| self.writes.len() - older + conflicts * NOTABLE / 4;
        let signs = usize::from(self.has_returned) + 4 * usize::from(self.is_surveyed);
        // Healthy objects share fields too, so over hours only a comparison makes one matter.
        let recent =
            self.conflicts.reverts.iter().filter(|it| now.since(it.at) < thresholds.fight.within);
        let matters = worth(recent.count()) >= NOTABLE || !self.contested.is_empty();
        Rank::by(worth(self.conflicts.count() + signs)).matters_if(matters)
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
            is_surveyed: self.is_surveyed,
            hints: Hints { contested: self.contested.clone(), ..Hints::default() },
            ..Stream::new(self.address.clone(), source, writes)
        }
    }
}
