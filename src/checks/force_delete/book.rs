//! Gathers force deletes by account and owner, or by account and namespace if there is no owner.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::forced::{Forced, Reason};
use super::holder::Holder;
use crate::checks::Context;
use crate::finding::{MAX_RELATED, ObjectRef};
use crate::model::Name;
use crate::model::request::{Caller, DeleteRoute, Grace};
use crate::model::time::Wall;

const MAX_CLAIMS: usize = 5;

/// The request behind a force delete.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blame {
    pub caller: Caller,
    pub route: DeleteRoute,
    pub grace: Grace,
    pub received: Wall,
    pub contested: bool,
}

/// Namespace, reason, and the owner if there is one.
pub type Subject = (Name, Reason, String);

/// With the user, if one is known.
pub type Key = (Subject, Option<Name>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub first: Forced,
    /// Never an unverified request, since it decides the finding's id and severity.
    pub blame: Option<Blame>,
    /// The unverified requests, one for each user.
    #[serde(default)]
    pub claims: Vec<Blame>,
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
    pub has_grown: bool,
}

#[derive(Default)]
pub struct Book {
    pub incidents: BTreeMap<Key, Incident>,
    pub holders: BTreeMap<Subject, Holder>,
    /// Expired before a sweep could report them.
    pub expired: Vec<(Key, Incident)>,
}

pub fn key(forced: &Forced, blame: Option<&Blame>) -> Key {
    let owner = match (&forced.owner, forced.metas.first()) {
        (Some(owner), _) => format!("{}/{}", owner.object.kind, owner.object.name),
        // One pod's team or ignore annotation must not speak for the others.
        (None, Some(meta))
            if meta.extras().ignore.is_some() || !meta.extras().labels.is_empty() =>
        {
            let labels = meta.extras().labels.iter().map(|(key, value)| format!(",{key}={value}"));
            meta.extras().ignore.as_deref().unwrap_or_default().to_owned()
                + &labels.collect::<String>()
        }
        (None, _) => String::new(),
    };
    let user = blame
        .filter(|blame| !blame.caller.is_unverified)
        .map(|blame| blame.caller.effective_user().clone());
    ((forced.namespace.clone(), forced.reason, owner), user)
}

impl Book {
    pub fn add(&mut self, key: Key, forced: &Forced, blame: Option<Blame>, context: &Context) {
        let hold = context.config.thresholds.incident_hold;
        let goes_on =
            |incident: &Incident| context.is_offline() || between(incident.last, forced.at) < hold;
        let (claim, blame) = match blame {
            Some(claim) if claim.caller.is_unverified => (Some(claim), None),
            blame => (None, blame),
        };
        // The log's time is the same for everyone who reads it.
        let at = blame.as_ref().map_or(forced.at, |blame| blame.received);
        let mut known = self.incidents.remove(&key);
        let earlier = known.take_if(|incident| !goes_on(incident));
        self.expired.extend(earlier.filter(|it| it.has_grown).map(|it| (key.clone(), it)));
        self.note_actor(&key, at, known.is_none(), hold);
        let mut incident = known.unwrap_or_else(|| Incident::new(forced, blame));
        incident.add(forced, claim);
        self.incidents.insert(key, incident);
    }

    /// A finding that has started keeps its id, so only one that `is_new` can become the holder.
    pub fn note_actor(&mut self, (subject, user): &Key, at: Wall, is_new: bool, hold: Duration) {
        let claim = Holder::new(user.clone(), at);
        let holder = self.holders.entry(subject.clone()).or_insert_with(|| claim.clone());
        if holder.user == *user {
            holder.note(at);
        } else if is_new && holder.yields_to(&claim, hold) {
            *holder = claim;
        }
    }

    /// Takes a copy of what `base` has under this key, unless it has its own.
    pub fn copy_from(&mut self, base: &Self, key: &Key) {
        if let Some(incident) = base.incidents.get(key) {
            self.incidents.entry(key.clone()).or_insert_with(|| incident.clone());
        }
        if let Some(holder) = base.holders.get(&key.0) {
            self.holders.entry(key.0.clone()).or_insert_with(|| holder.clone());
        }
    }
}

fn between(earlier: Wall, later: Wall) -> Duration {
    (later - earlier).to_std().unwrap_or_default()
}

impl Incident {
    fn new(forced: &Forced, blame: Option<Blame>) -> Self {
        Self {
            first: forced.clone(),
            blame,
            claims: Vec::new(),
            others: Vec::new(),
            count: 0,
            nodes: BTreeSet::new(),
            on_unready_nodes: 0,
            first_on_unready_node: None,
            began: forced.at,
            last: forced.at,
            has_grown: false,
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = &Blame> {
        self.blame.iter().chain(&self.claims)
    }

    pub fn user(&self) -> Option<&Name> {
        self.blame.as_ref().map(|blame| blame.caller.effective_user())
    }

    fn add(&mut self, forced: &Forced, claim: Option<Blame>) {
        let is_new = |claim: &Blame| {
            let user = claim.caller.effective_user();
            self.claims.len() < MAX_CLAIMS
                && self.claims.iter().all(|known| known.caller.effective_user() != user)
        };
        let claim = claim.filter(is_new);
        self.claims.extend(claim);
        if self.count > 0 && self.others.len() < MAX_RELATED {
            self.others.push(forced.pod.clone());
        }
        self.count += 1;
        self.has_grown = true;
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
