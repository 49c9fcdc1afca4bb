//! Gathers force deletes by account and owner, or by account and namespace if there is no owner.
//!
//! A finding starts before its actor is known, and a replica without an audit source never learns
//! it. So the id of a workload's first actor leaves the user out, and a late record gives no second
//! alert. Every other actor's id has the user in it. Who is first follows from the times of the
//! deletes alone, so that the daemon and `check` agree, in whatever order they learn of them.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::forced::{Blame, Forced, Reason};
use crate::activity::limits::{FirstActors, ForceDeletes};
use crate::activity::{Identity, Rank, Table};
use crate::checkpoint::{Restorer, Saver};
use crate::config::{Config, minutes};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::finding::{MAX_RELATED, ObjectRef, Severity};
use crate::model::Name;
use crate::model::time::Wall;

const INCIDENTS: &str = "force-delete/incidents";
const FIRST_ACTORS: &str = "force-delete/holders";

const MAX_UNVERIFIED: usize = 5;
/// An id passes from one known actor to another only after a pause this long.
const ACTOR_REMEMBERED_FOR: Duration = minutes(24 * 60);
/// Of deletes this close together, one whose record is still on its way is likely the same actor's.
const SAME_BATCH: TimeDelta = TimeDelta::seconds(2);

/// Namespace, reason, and the owner if there is one.
type Subject = (Name, Reason, String);

/// With the user, if one is known.
pub type Key = (Subject, Option<Name>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub first: Forced,
    /// Never an unverified request, since it decides the finding's id and severity.
    pub blame: Option<Blame>,
    /// One request for each user.
    #[serde(default, rename = "claims")]
    pub unverified: Vec<Blame>,
    pub others: Vec<ObjectRef>,
    pub count: u64,
    pub nodes: BTreeSet<Name>,
    /// How many of the pods were on a node that was not ready, and the first of them.
    pub on_unready_nodes: u64,
    pub first_on_unready_node: Option<Box<Forced>>,
    pub began: Wall,
    pub last: Wall,
    /// A delete has been added since it was last reported.
    #[serde(skip)]
    pub has_grown: Cell<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
struct FirstActor {
    /// `None` if unknown.
    user: Option<Name>,
    first: Wall,
    last: Wall,
}

#[derive(Default)]
pub struct Incidents {
    pub current: Table<Key, Incident, ForceDeletes>,
    /// They expired before a sweep could report them.
    pub expired: Vec<(Key, Incident)>,
    first_actors: Table<Subject, FirstActor, FirstActors>,
}

fn key(forced: &Forced, blame: Option<&Blame>) -> Key {
    let owner = match (&forced.owner, forced.metas.first().map(|meta| meta.extras())) {
        (Some(owner), _) => format!("{}/{}", owner.object.kind, owner.object.name),
        // One pod's team or ignore annotation must not speak for the others.
        (None, Some(extras)) => {
            let labels = extras.labels.iter().map(|(key, value)| format!(",{key}={value}"));
            extras.ignore.as_deref().unwrap_or_default().to_owned() + &labels.collect::<String>()
        }
        (None, None) => String::new(),
    };
    let user = blame
        .filter(|blame| !blame.caller.is_unverified)
        .map(|blame| blame.caller.effective_user().clone());
    ((forced.namespace.clone(), forced.reason, owner), user)
}

impl Incidents {
    pub fn add(
        &mut self,
        forced: &Forced,
        blame: Option<Blame>,
        context: &Context,
        counters: &mut Counters,
    ) {
        let key = key(forced, blame.as_ref());
        let (unverified, blame) = match blame {
            Some(review) if review.caller.is_unverified => (Some(review), None),
            blame => (None, blame),
        };
        let mut known = self.current.remove(&key);
        let hold = context.config.thresholds.incident_hold;
        let ended = known.take_if(|it| !context.is_offline() && it.last + hold <= forced.at);
        self.expired.extend(ended.filter(|it| it.has_grown.get()).map(|it| (key.clone(), it)));
        // The log's time is the same for everyone who reads it.
        let at = blame.as_ref().map_or(forced.at, |blame| blame.received);
        self.note_actor(&key, at, known.is_none(), context, counters);
        let mut incident = known.unwrap_or_else(|| Incident::new(forced, blame));
        incident.add(forced, unverified);
        self.current.insert(key, incident, counters, |_, it| {
            Rank::by((it.severity(context.config), it.last)).counting(it.count as usize)
        });
    }

    /// A log goes further back than what is reported, and still says who was first.
    pub fn add_only_actor(
        &mut self,
        forced: &Forced,
        blame: Option<&Blame>,
        context: &Context,
        counters: &mut Counters,
    ) {
        let key = key(forced, blame);
        self.note_actor(&key, forced.at, !self.current.contains_key(&key), context, counters);
    }

    /// A finding that has started keeps its id, so only one that `is_new` can become the first.
    fn note_actor(
        &mut self,
        (subject, user): &Key,
        at: Wall,
        is_new: bool,
        context: &Context,
        counters: &mut Counters,
    ) {
        let actor = FirstActor { user: user.clone(), first: at, last: at };
        let rank = |subject: &Subject, it: &FirstActor| {
            Rank::by((self.current.contains_key(&(subject.clone(), it.user.clone())), it.last))
        };
        let first = self.first_actors.entry(subject.clone(), counters, rank);
        let first = first.or_insert_with(|| actor.clone());
        if first.user == *user {
            (first.first, first.last) = (first.first.min(at), first.last.max(at));
        } else if is_new && first.yields_to(&actor, context.config.thresholds.incident_hold) {
            *first = actor;
        }
    }

    /// The incidents that these force deletes would add to, with them added. It stays as it is.
    pub fn preview<'a>(
        &self,
        deletes: impl Iterator<Item = (&'a Forced, Option<Blame>)>,
        context: &Context,
    ) -> Self {
        let deletes = Vec::from_iter(deletes);
        let keys = BTreeSet::from_iter(deletes.iter().map(|(it, blame)| key(it, blame.as_ref())));
        let incident = |key: &Key| Some((key.clone(), self.current.get(key)?.clone()));
        let actor = |(of, _): &Key| Some((of.clone(), self.first_actors.get(of)?.clone()));
        let mut preview = Self {
            current: keys.iter().filter_map(incident).collect(),
            expired: Vec::new(),
            first_actors: keys.iter().filter_map(actor).collect(),
        };
        for (forced, blame) in deletes {
            // Fewer deletes are open than the tables hold, so nothing is dropped.
            preview.add(forced, blame, context, &mut Counters::default());
        }
        preview
    }

    /// Whether this is its subject's first actor. `None` if the subject is unknown.
    pub fn is_first_actor(&self, (subject, user): &Key) -> Option<bool> {
        Some(self.first_actors.get(subject)?.user == *user)
    }

    /// Drops what is too old, unless it is in `preview`.
    pub fn expire(&mut self, preview: &Self, context: &Context) {
        let (now, hold) = (context.now, context.config.thresholds.incident_hold);
        let expired = self.current.take_where(|key, incident| {
            !preview.current.contains_key(key) && now.age_of(incident.last) >= hold
        });
        self.expired.extend(expired.filter(|(_, incident)| incident.has_grown.get()));
        self.first_actors.retain(|subject, actor| {
            now.age_of(actor.last) < hold.max(ACTOR_REMEMBERED_FOR)
                || preview.first_actors.contains_key(subject)
        });
    }

    /// The most severe come first, in case they do not all fit.
    pub fn save(&mut self, saver: &mut Saver, config: &Config) {
        if self.current.needs_saving(saver) {
            let mut incidents = Vec::from_iter(self.current.values());
            incidents.sort_by_cached_key(|incident| Reverse(incident.severity(config)));
            saver.put(INCIDENTS, incidents);
        }
        self.first_actors.save(saver, FIRST_ACTORS);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        let incidents = restorer.take::<Vec<Incident>>(INCIDENTS).into_iter();
        Self {
            current: incidents.map(|it| (key(&it.first, it.blame.as_ref()), it)).collect(),
            expired: Vec::new(),
            first_actors: restorer.take(FIRST_ACTORS),
        }
    }
}

impl FirstActor {
    /// Whether `other` came earlier, or so much later that this one is forgotten. `hold` is how
    /// long an incident is reported.
    fn yields_to(&self, other: &Self, hold: Duration) -> bool {
        let are_known = self.user.is_some() && other.user.is_some();
        let memory = if are_known { hold.max(ACTOR_REMEMBERED_FOR) } else { hold };
        let is_forgotten = |pause: TimeDelta| pause.to_std().is_ok_and(|pause| pause >= memory);
        let lead = self.first - other.first + self.delay() - other.delay();
        is_forgotten(other.first - self.last) || (lead > TimeDelta::zero() && !is_forgotten(lead))
    }

    /// An unknown actor counts as a little later than it was.
    fn delay(&self) -> TimeDelta {
        if self.user.is_some() { TimeDelta::zero() } else { SAME_BATCH }
    }
}

impl Incident {
    fn new(forced: &Forced, blame: Option<Blame>) -> Self {
        Self {
            first: forced.clone(),
            blame,
            unverified: Vec::new(),
            others: Vec::new(),
            count: 0,
            nodes: BTreeSet::new(),
            on_unready_nodes: 0,
            first_on_unready_node: None,
            began: forced.at,
            last: forced.at,
            has_grown: Cell::new(false),
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = &Blame> {
        self.blame.iter().chain(&self.unverified)
    }

    pub fn is_by_person(&self, config: &Config) -> bool {
        self.blame.as_ref().is_some_and(|it| Identity::of(&it.caller, config) == Identity::Person)
    }

    pub fn severity(&self, config: &Config) -> Severity {
        if self.first.reason == Reason::ZeroInSpec || self.is_by_person(config) {
            return Severity::Info;
        }
        if self.first.stateful { Severity::Critical } else { Severity::Warning }
    }

    fn add(&mut self, forced: &Forced, unverified: Option<Blame>) {
        let is_new = |review: &Blame| {
            let user = review.caller.effective_user();
            self.unverified.len() < MAX_UNVERIFIED
                && self.unverified.iter().all(|known| known.caller.effective_user() != user)
        };
        let unverified = unverified.filter(is_new);
        self.unverified.extend(unverified);
        if self.count > 0 && self.others.len() < MAX_RELATED {
            self.others.push(forced.pod.clone());
        }
        self.count += 1;
        self.has_grown.set(true);
        self.began = self.began.min(forced.at);
        self.last = self.last.max(forced.at);
        self.first.stateful |= forced.stateful;
        if !forced.node.is_empty() {
            self.nodes.insert(forced.node.clone());
        }
        if forced.node_not_ready {
            self.on_unready_nodes += 1;
            self.first_on_unready_node.get_or_insert_with(|| Box::new(forced.clone()));
        }
    }
}
