//! The writes in audit records, and which of them changed nothing.
//!
//! An object gets a history once three writes come in quick succession, it is created a second
//! time, or the watch shows a conflict over its fields.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::updates::{NOTABLE, Updates};
use crate::activity::limits::{RecentlyWritten, WriteHistories};
use crate::activity::{Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::checks::write_loop::detect::{
    AT_ONCE, Address, Loop, Operation, Part, Source, Stream, Write, rates,
};
use crate::config::{Thresholds, minutes};
use crate::context::{Context, Mode};
use crate::finding::snapshot::Counters;
use crate::k8s::resources::is_custom_resource;
use crate::model::request::{Caller, Request, WriteRequest, WriteVerb};
use crate::model::time::Steady;
use crate::model::{Name, parts_hash};
use crate::sweep::Sweep;

const PART: &str = "write-loop/audited";
const MAX_CALLERS: usize = 16;
const MAX_CHANGE_SPANS: usize = 128;

/// From when to when a watch has shown every change of an object. `None` if there is no watch.
pub type Watched = Option<(Steady, Steady)>;

/// Both tables are by the key of an [`Address`].
#[derive(Default)]
pub struct Requests {
    recent: Table<u64, LastRecords, RecentlyWritten>,
    histories: Table<u64, Box<RequestHistory>, WriteHistories>,
}

#[derive(Default)]
struct LastRecords {
    /// The last two, the earlier first.
    writes: [Option<Record>; 2],
    /// A creation that has left `writes`.
    creation: Option<Record>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestHistory {
    address: Address,
    api_version: Name,
    /// Sorted by time.
    writes: Vec<Record>,
    /// By [`Record::client`]. The one that has been silent longest is first.
    callers: Vec<(u32, Caller)>,
    unbroken_since: Steady,
    /// The webhook that changed the object at its last creation.
    mutator: Option<Name>,
    /// The stretches of time in which the watch showed changes.
    #[serde(skip)]
    changes: Vec<(Steady, Steady)>,
    /// `changes` is complete from then on.
    #[serde(skip)]
    changes_since: Option<Steady>,
    /// In a saved log, the loops among the writes that are no longer kept.
    #[serde(skip)]
    earlier_loops: Vec<Loop>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    at: Steady,
    /// A hash of the user and the program.
    client: u32,
    /// A hash of the resourceVersion; 0 if the record has none.
    resource_version: u32,
    code: u16,
    verb: WriteVerb,
    part: Part,
    is_routine: bool,
    /// The watch of an earlier process showed no change for it.
    changed_nothing: bool,
}

impl Requests {
    /// Returns whether the object has enough writes to be in a loop.
    pub fn add(
        &mut self,
        Request { caller, completed, .. }: &Request,
        write: &WriteRequest,
        updates: &Updates,
        context: &Context,
        counters: &mut Counters,
    ) -> bool {
        let (now, thresholds) = (context.now.steady, &context.config.thresholds);
        let (is_live, wanted) = (context.scope.mode == Mode::Live, &context.scope.namespaces);
        let at = context.now.steady_at(*completed);
        let is_in_scope = wanted.is_empty() || wanted.contains(&write.namespace);
        let is_too_old = is_live && now.since(at) > rates::any_window(thresholds);
        if write.name.is_empty() || !is_in_scope || is_too_old {
            return false;
        }
        let record = Record::new(write, caller, if is_live { at.min(now) } else { at });
        let key = parts_hash(&[&write.resource, &write.namespace, &write.name]);
        if !self.histories.contains_key(&key) {
            let rank = |_: &u64, last: &LastRecords| {
                let client = last.writes[1].map_or(0, |record| record.client);
                Rank::by(last.writes[0].is_some()).matters_if(false).of_tenant(client.to_le_bytes())
            };
            let last = self.recent.entry(key, counters, rank).or_default();
            let Some(writes) = last.add(record, updates.has_conflicts(key), thresholds) else {
                return false;
            };
            self.recent.remove(&key);
            let WriteRequest { resource, namespace, name, version, .. } = write.clone();
            let history = RequestHistory {
                address: Address { resource, namespace, name },
                api_version: version,
                unbroken_since: writes.first().unwrap_or(&record).at,
                writes,
                callers: Vec::new(),
                mutator: None,
                changes: Vec::new(),
                changes_since: updates.last_change(key),
                earlier_loops: Vec::new(),
            };
            self.histories
                .insert(key, history.into(), counters, |_, it| it.rank(record.at, context));
        }
        self.histories.get_mut(&key).is_some_and(|history| {
            history.add(record, caller, context);
            if record.creates() {
                history.mutator.clone_from(&write.mutated_by);
            }
            history.writes.len() >= rates::fewest_writes(thresholds)
        })
    }

    /// The watch has shown a change, so the writes around that time were not all wasted.
    pub fn note_change(&mut self, key: u64, at: Steady) {
        let Some(history) = self.histories.get_mut(&key) else { return };
        match history.changes.last_mut() {
            Some((_, last)) if at.since(*last) <= AT_ONCE => *last = at.max(*last),
            _ => history.changes.push((at, at)),
        }
        if history.changes.len() > MAX_CHANGE_SPANS {
            history.changes_since = history.changes_since.max(Some(history.changes.remove(0).1));
        }
    }

    /// A list hides the steps that led to what it shows.
    pub fn note_listing(&mut self, key: u64, now: Steady) {
        if let Some(history) = self.histories.get_mut(&key) {
            history.changes_since = Some(now);
        }
    }

    /// A saved log is judged whole, however old it is.
    pub fn expire(&mut self, context: &Context) {
        if context.scope.mode == Mode::Live {
            let thresholds = &context.config.thresholds;
            let (fast, slow) = (rates::fast_window(thresholds), rates::any_window(thresholds));
            let age = |record: &Record| context.now.steady.since(record.at);
            self.recent.retain(|_, last| last.writes[1].as_ref().is_some_and(|it| age(it) <= slow));
            self.histories.retain(|_, history| {
                let older_than = |window| history.writes.partition_point(|it| age(it) > window);
                let spare =
                    history.writes.len().saturating_sub(rates::slow_writes_to_keep(thresholds));
                history.writes.drain(..older_than(fast).min(spare).max(older_than(slow)));
                !history.writes.is_empty()
            });
        }
    }

    pub fn of(&self, address: &Address) -> Vec<Write<'_>> {
        self.histories.get(&address.key()).map(|it| it.stream(None).writes).unwrap_or_default()
    }

    pub fn mutator(&self, address: &Address) -> Option<Name> {
        self.histories.get(&address.key())?.mutator.clone()
    }

    /// The loops that no watch can show.
    pub fn loops(&self, watched: impl Fn(&Address) -> Watched, sweep: &mut Sweep) -> Vec<Loop> {
        let thresholds = &sweep.context.config.thresholds;
        let (mut loops, mut next_verdict) = (Vec::new(), None);
        for history in self.histories.values() {
            let watched = watched(&history.address);
            if watched.is_some() {
                if history.writes.len() < rates::fewest_hot_writes(thresholds) {
                    continue;
                }
                // A write proves wasted only as time passes without a change.
                sweep.follow_all_changes();
                next_verdict = next_verdict.max(history.awaits_change_until());
            }
            loops.extend(history.loops(thresholds, watched));
        }
        if let Some(moment) = next_verdict {
            sweep.has_passed(moment);
        }
        loops
    }

    /// Each write is saved with the watch's verdict, which a later process cannot reach.
    pub fn save(&mut self, saver: &mut Saver, few: usize, watched: impl Fn(&Address) -> Watched) {
        if !self.histories.needs_saving(saver) {
            return;
        }
        let mut histories = Vec::from_iter(self.histories.values().filter(|history| {
            history.writes.len() > few
                || history.writes.iter().filter(|it| it.creates()).count() > 1
        }));
        histories.sort_by_key(|history| Reverse(history.writes.len()));
        let judged = histories.into_iter().map(|history| {
            let watched = watched(&history.address);
            let mut judged = history.clone();
            for record in &mut judged.writes {
                record.changed_nothing = history.changed_nothing(record, watched);
            }
            judged
        });
        saver.put(PART, judged);
    }

    pub fn restore(&mut self, restorer: &mut Restorer) {
        let saved: Vec<Box<RequestHistory>> = restorer.take(PART);
        self.histories = saved.into_iter().map(|it| (it.address.key(), it)).collect();
    }
}

impl Record {
    fn new(write: &WriteRequest, caller: &Caller, at: Steady) -> Self {
        Self {
            at,
            client: parts_hash(&[&caller.user, caller.program()]) as u32,
            resource_version: write.resource_version.unwrap_or_default(),
            code: write.code,
            verb: write.verb,
            part: match write.subresource.as_str() {
                "" => Part::Object,
                "status" => Part::Status,
                _ => Part::Other,
            },
            is_routine: caller.is_built_in_controller() && !is_custom_resource(&write.resource),
            changed_nothing: false,
        }
    }

    fn operation(&self) -> Operation {
        match (self.verb, self.part, self.code) {
            (_, _, code) if !(200..300).contains(&code) => Operation::Refused,
            (WriteVerb::Create, Part::Object, _) | (_, Part::Object, 201) => Operation::Create,
            (WriteVerb::Delete | WriteVerb::DeleteCollection, ..) => Operation::Delete,
            (WriteVerb::Create, ..) => Operation::Evict,
            (WriteVerb::Update | WriteVerb::Patch, ..) => Operation::Update,
        }
    }

    fn creates(&self) -> bool {
        self.operation() == Operation::Create
    }
}

impl LastRecords {
    /// Gives the earlier writes, if the object now needs a history.
    fn add(
        &mut self,
        new: Record,
        has_conflicts: bool,
        thresholds: &Thresholds,
    ) -> Option<Vec<Record>> {
        let earlier = [self.creation, self.writes[0], self.writes[1]].into_iter().flatten();
        let apart = |other: Record| new.at.since(other.at).max(other.at.since(new.at));
        let is_quick = self.writes[0].is_some_and(|it| rates::is_quick(apart(it), thresholds));
        let is_recreated = new.creates() && earlier.clone().any(|record| record.creates());
        if is_quick || is_recreated || has_conflicts {
            let mut earlier = Vec::from_iter(earlier);
            earlier.sort_by_key(|record| record.at);
            return Some(earlier);
        }
        self.creation = self.writes[0].filter(Record::creates).or(self.creation);
        self.writes = [self.writes[1], Some(new)];
        None
    }
}

impl RequestHistory {
    fn add(&mut self, new: Record, caller: &Caller, context: &Context) {
        let thresholds = &context.config.thresholds;
        let keep = rates::writes_to_keep(thresholds);
        if context.scope.mode != Mode::Live {
            // Each API server has a log of its own, so time starts over with the next file.
            let starts_over =
                self.writes.first().zip(self.writes.last()).is_some_and(|(first, last)| {
                    let is_far_back = last.at.since(new.at) > rates::fast_window(thresholds);
                    new.at < first.at && (self.writes.len() >= keep || is_far_back)
                });
            if starts_over || self.writes.len() >= 2 * keep {
                self.earlier_loops = self.loops(thresholds, None);
            }
            if starts_over {
                self.writes.clear();
            }
        }
        rates::trim(&mut self.writes, keep);
        if self.writes.last().is_none_or(|last| new.at.since(last.at) > minutes(1)) {
            self.unbroken_since = new.at;
        }
        self.writes.insert(self.writes.partition_point(|earlier| earlier.at <= new.at), new);

        self.callers.retain(|(client, _)| *client != new.client);
        self.callers.drain(..self.callers.len().saturating_sub(MAX_CALLERS));
        self.callers.push((new.client, caller.clone()));
    }

    /// The latest loop of each identity. With a watch, only the wasted writes are left to find here.
    fn loops(&self, thresholds: &Thresholds, watched: Watched) -> Vec<Loop> {
        if self.writes.len() < rates::fewest_writes(thresholds) {
            return self.earlier_loops.clone();
        }
        let stream = self.stream(watched);
        let mut loops = stream.wasted_writes(thresholds);
        if watched.is_none() {
            loops.extend(stream.loops(&stream.writes, thresholds));
        }
        loops.extend_from_slice(&self.earlier_loops);
        loops.sort_by_cached_key(|found| (found.identity(), Reverse(found.burst.last)));
        loops.dedup_by_key(|found| found.identity());
        loops.truncate(MAX_CALLERS);
        loops
    }

    fn stream(&self, watched: Watched) -> Stream<'_> {
        let mut last_version = 0;
        let writes = self.writes.iter().map(|record| {
            let Record {
                at, client, resource_version: version, code, verb, part, is_routine, ..
            } = *record;
            let operation = record.operation();
            let is_wasted = match operation {
                Operation::Update => {
                    let is_repeat = std::mem::replace(&mut last_version, version) == version;
                    (is_repeat && version != 0) || self.changed_nothing(record, watched)
                }
                other => other == Operation::Refused,
            };
            let caller = self.callers.iter().find(|(known, _)| *known == client).map(|it| &it.1);
            let wasted = is_wasted.then_some((verb, code));
            Write { at, operation, part, manager: None, caller, is_routine, wasted }
        });
        let source = Source::AuditLog(self.api_version.clone());
        let stream = Stream::new(self.address.clone(), source, writes);
        Stream { unbroken_since: self.unbroken_since, ..stream }
    }

    /// Whether the watch has shown no change for that write, although it would have.
    fn changed_nothing(&self, record: &Record, watched: Watched) -> bool {
        let at = record.at;
        let is_near = |(first, last): &(Steady, Steady)| {
            *first <= at.plus(AT_ONCE) && at <= last.plus(AT_ONCE)
        };
        let is_unseen = watched.is_some_and(|(since, now)| since < at && at.plus(AT_ONCE) <= now)
            && self.changes_since.is_none_or(|since| since.plus(AT_ONCE) < at)
            && !self.changes.iter().any(is_near);
        record.changed_nothing || is_unseen
    }

    /// When it is clear whether the last write changed anything, unless the watch has shown that.
    fn awaits_change_until(&self) -> Option<Steady> {
        let last = self.writes.last()?.at;
        let is_seen = self.changes.last().is_some_and(|(_, changed)| last <= changed.plus(AT_ONCE));
        (!is_seen).then(|| last.plus(AT_ONCE))
    }

    /// `now` is the time of the record that is being read.
    fn rank(&self, now: Steady, context: &Context) -> Rank<usize> {
        let thresholds = &context.config.thresholds;
        if context.scope.mode != Mode::Live && !self.loops(thresholds, None).is_empty() {
            return Rank::by(usize::MAX);
        }
        let worth = |record: &Record| match now.since(record.at) {
            age if record.creates() && age <= thresholds.recreate_loop.within => 4,
            age => usize::from(age <= minutes(1)),
        };
        let worth: usize = self.writes.iter().map(worth).sum();
        let creations = self.writes.iter().filter(|record| record.creates()).count();
        Rank::by(worth + creations).matters_if(worth >= NOTABLE)
    }
}
