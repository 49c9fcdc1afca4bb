//! Saves the engine's state as of one moment, and goes on from such a checkpoint.
//!
//! A source's position arrives as an observation, after all the changes up to it. So the checks'
//! state and the positions always describe the same moment, and what a later process reads from
//! those positions on is exactly what the state lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use crate::activity::{Deleters, Journal};
use crate::checkpoint::{Parts, Restorer, Saver};
use crate::context::Context;
use crate::model::Name;
use crate::model::coverage::WatchTarget;
use crate::model::observation::Item;
use crate::model::position::{Bookmark, Positions, WatchPosition};
use crate::model::time::{Now, Wall};

const WATCHES: &str = "watches";
const AUDIT_LOGS: &str = "audit-logs";
const SEEN_REQUESTS: &str = "seen-requests";
const SEEN_WRITES: &str = "seen-writes";
const SAVED_STATE: &str = "saved-state";

/// What only the daemon keeps.
pub struct Restart {
    saver: Saver,
    positions: Positions,
    has_moved: bool,
    /// The logs of which requests beyond their bookmarks have been applied.
    being_read: BTreeSet<String>,
    /// For each resumed watch that is still catching up, the time that its events have reached.
    replays: BTreeMap<(Name, Name), Wall>,
    /// A hash of the last sweep's incidents, storms and callers. The first sweep counts as a change:
    /// it follows the lists, whose positions a later process needs.
    reported: Option<u64>,
    /// The next checkpoint should not wait for its routine time.
    is_urgent: bool,
}

fn key(target: &WatchTarget) -> (Name, Name) {
    (target.api.resource.clone(), target.namespace.clone())
}

impl Engine {
    /// Call it before any observation, with no parts if nothing was saved. Gives the positions
    /// from which the sources must go on.
    pub fn restore(&mut self, parts: &Parts, now: Now) -> Positions {
        let mut restorer = Restorer::new(parts, now);
        let mut positions =
            Positions { watches: restorer.take(WATCHES), logs: restorer.take(AUDIT_LOGS) };
        let stopped = restorer.saved_at.unwrap_or(now.wall);
        if restorer.losses.is_empty() {
            self.restore_state(&mut restorer, now);
        } else {
            // The state is of no use without knowing what it has counted.
            positions = Positions::default();
            restorer.losses.push("so nothing else was restored".to_owned());
        }
        if !restorer.losses.is_empty() {
            let losses = restorer.losses.join("; ");
            let detail = format!("findings from before the restart may be missing: {losses}");
            self.past_gaps.note_missed(SAVED_STATE, detail, now.steady);
        }
        self.restart = Some(Restart {
            saver: Saver::new(now),
            positions: positions.clone(),
            has_moved: false,
            being_read: BTreeSet::new(),
            replays: positions.watches.keys().map(|key| (key.clone(), stopped)).collect(),
            reported: None,
            is_urgent: false,
        });
        positions
    }

    fn restore_state(&mut self, restorer: &mut Restorer, now: Now) {
        self.past_gaps.restore(restorer);
        self.ledger.restore_alerts(restorer);
        self.activity.requests.restore(restorer);
        self.activity.journal = Journal::restore(restorer);
        self.activity.deleters = Deleters::restore(restorer);
        for (name, seen) in
            [(SEEN_REQUESTS, &mut self.seen_requests), (SEEN_WRITES, &mut self.seen_writes)]
        {
            for id in restorer.take::<Vec<u64>>(name) {
                seen.insert(id, now.steady);
            }
        }
        self.checks.running().for_each(|(_, check)| check.restore(restorer));
    }

    /// Whether a checkpoint would save what has been reported, or what no source would repeat.
    /// All else can wait, since a later process would be told of it again.
    pub fn should_save_soon(&self) -> bool {
        self.restart.as_ref().is_some_and(|restart| restart.is_urgent || self.past_gaps.has_changed)
    }

    /// The parts that differ from the last checkpoint's. `None` in the middle of an audit file,
    /// when the state is ahead of its bookmark.
    pub fn checkpoint(&mut self, now: Now) -> Option<Parts> {
        let Self { cluster, config, scope, sources, checks, seen_requests, seen_writes, .. } = self;
        let restart = self.restart.as_mut().filter(|restart| restart.being_read.is_empty())?;
        let context = Context { cluster, config, scope, sources: *sources, now };
        restart.is_urgent = false;
        Some(restart.saver.collect(now, |saver| {
            if saver.wants(&mut restart.has_moved) {
                saver.put(WATCHES, &restart.positions.watches);
                saver.put(AUDIT_LOGS, &restart.positions.logs);
            }
            for (name, seen) in [(SEEN_REQUESTS, seen_requests), (SEEN_WRITES, seen_writes)] {
                if saver.wants(&mut seen.has_changed) {
                    saver.put(name, seen.latest());
                }
            }
            self.past_gaps.save(saver);
            self.ledger.save_alerts(saver);
            self.activity.requests.save(saver, &context);
            self.activity.journal.save(saver);
            self.activity.deleters.save(saver);
            checks.all().for_each(|check| check.save(saver, &context));
        }))
    }

    /// Has the next checkpoint hold every part.
    pub fn save_all_again(&mut self) {
        if let Some(restart) = &mut self.restart {
            restart.saver.forget();
        }
    }

    pub(super) fn note_sweep(&mut self) {
        let Some(restart) = &mut self.restart else { return };
        let reported = self.ledger.digest();
        restart.is_urgent |=
            restart.reported.replace(reported) != Some(reported) || self.ledger.has_new_alerts();
        let coverage = &self.cluster.coverage;
        let is_watched =
            |(resource, namespace): &(Name, Name)| coverage.is_watched_exactly(resource, namespace);
        restart.positions.watches.retain(|key, _| is_watched(key));
        restart.replays.retain(|key, _| is_watched(key));
    }
}

impl Restart {
    pub fn save_soon(&mut self) {
        self.is_urgent = true;
    }

    pub fn note_watch(&mut self, target: &WatchTarget, position: WatchPosition) {
        self.positions.watches.insert(key(target), position);
        self.has_moved = true;
    }

    pub fn note_log(&mut self, log: String, bookmarks: Option<Vec<Bookmark>>) {
        let Some(bookmarks) = bookmarks else {
            self.being_read.insert(log);
            return;
        };
        self.being_read.remove(&log);
        self.positions.logs.insert(log, bookmarks);
        self.has_moved = true;
    }

    pub fn end_replay(&mut self, target: &WatchTarget) {
        self.replays.remove(&key(target));
    }

    /// A resumed watch delivers minutes of changes at once, which would look like a storm. So each
    /// is taken in at the time that the server gave it, or else at that of the one before.
    pub fn time_of(&mut self, target: &WatchTarget, item: &Item, now: Now) -> Now {
        if self.replays.is_empty() {
            return now;
        }
        let Some(reached) = self.replays.get_mut(&key(target)) else { return now };
        *reached = last_written(item).unwrap_or(*reached).max(*reached).min(now.wall);
        Now { steady: now.steady_at(*reached), wall: *reached }
    }
}

fn last_written(item: &Item) -> Option<Wall> {
    let (object, authorship) = match item {
        Item::Event(event) => return event.last,
        Item::Object(object, authorship) => (object, authorship),
    };
    let deleted = object.deletion.as_ref().and_then(|deletion| {
        let grace = chrono::TimeDelta::try_seconds(deletion.grace_seconds.unwrap_or(0))?;
        deletion.deadline.checked_sub_signed(grace)
    });
    let managers = authorship.iter().flat_map(|authorship| &authorship.write.managers);
    managers.map(|entry| entry.at).chain([object.created(), deleted]).max().flatten()
}
