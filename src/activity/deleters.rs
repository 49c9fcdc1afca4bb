//! Who asked for an object's deletion. The server records no field manager for that.

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::limits::{DeletingCallers, RemovalEvents};
use super::{RECORD_DELAY, Rank, Table, address};
use crate::checkpoint::{Restorer, Saver};
use crate::context::Context;
use crate::finding::snapshot::Counters;
use crate::k8s::clock::WATCH_DELAY;
use crate::model::event::Event;
use crate::model::marks::Mark;
use crate::model::request::{Action, Caller, Request, WriteVerb};
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::{Name, parts_hash, value_hash};

const PART: &str = "deleters";
/// An Event that has one of these in its reason or its message tells of a removal.
const REMOVAL_WORDS: [&str; 6] = ["evict", "delet", "preempt", "deschedul", "kill", "terminating"];

#[derive(Serialize, Deserialize)]
pub struct Deletion {
    pub at: Wall,
    pub caller: Caller,
    /// A sweep has found its object terminating.
    #[serde(skip)]
    is_lasting: bool,
    /// A hash of the resource.
    #[serde(skip)]
    tenant: u32,
}

#[derive(Default)]
pub struct Deleters {
    /// The first delete at each address. It stays for as long as the object is terminating.
    requests: Table<u64, Deletion, DeletingCallers>,
    /// The latest source, by kind, namespace and name. A list of the Events brings them back.
    events: Table<u64, (Wall, Name), RemovalEvents>,
}

fn is_near(one: Wall, other: Wall) -> bool {
    one <= other + WATCH_DELAY && other <= one + WATCH_DELAY
}

fn address_of(Entry { api, object }: Entry) -> u64 {
    address(&api.resource, object.namespace(), &object.name)
}

impl Deleters {
    pub fn add_request(&mut self, request: &Request, counters: &mut Counters) {
        let Action::Write(write) = &request.action else { return };
        let address = || address(&write.resource, &write.namespace, &write.name);
        let deletes = write.verb == WriteVerb::Delete || write.subresource == "eviction";
        if write.has_created() {
            self.requests.remove(&address());
        } else if deletes && write.succeeded() && !request.caller.is_kubelet() {
            let entry = self.requests.entry(address(), counters, |_, it| {
                Rank::by((it.is_lasting, it.at)).of_tenant(it.tenant.to_le_bytes())
            });
            entry.or_insert_with(|| Deletion {
                at: request.completed,
                caller: request.caller.clone(),
                is_lasting: false,
                tenant: value_hash(&write.resource),
            });
        }
    }

    /// The kubelet tells of every pod that it stops, whoever asked for that.
    pub fn add_event(&mut self, event: &Event, counters: &mut Counters) {
        let Event { regarding: about, source, reason, message, last: Some(at), .. } = event else {
            return;
        };
        if event.is_own || ["", "kubelet"].contains(&source.as_str()) {
            return;
        }
        let words = [reason, message.to_parse()].join(" ").to_lowercase();
        let key = parts_hash(&[&about.kind, &about.namespace, &about.name]);
        let is_latest = || self.events.get(&key).is_none_or(|(known, _)| known <= at);
        if REMOVAL_WORDS.iter().any(|word| words.contains(word)) && is_latest() {
            self.events.insert(key, (*at, source.clone()), counters, |_, (at, _)| Rank::by(*at));
        }
    }

    /// The request that made this object terminating.
    pub fn request(&self, entry: Entry) -> Option<&Deletion> {
        let known = self.requests.get(&address_of(entry))?;
        is_near(known.at, entry.object.deletion_requested()).then_some(known)
    }

    /// The source of an Event that tells of an object's removal at about that time. `key` is the
    /// [`parts_hash`] of its kind, namespace and name.
    pub fn event_source(&self, key: u64, at: Wall) -> Option<&Name> {
        self.events.get(&key).filter(|(said, _)| is_near(*said, at)).map(|(_, source)| source)
    }

    /// Drops the requests whose objects have gone.
    pub fn expire(&mut self, context: &Context) {
        if self.requests.is_empty() {
            return;
        }
        let terminating: HashSet<u64> =
            context.cluster.marked(Mark::Terminating).map(address_of).collect();
        self.requests.retain(|address, it| {
            it.is_lasting = terminating.contains(address);
            it.is_lasting || context.now.age_of(it.at) < RECORD_DELAY
        });
    }

    pub fn save(&mut self, saver: &mut Saver) {
        self.requests.save(saver, PART);
    }

    pub fn restore(restorer: &mut Restorer) -> Self {
        Self { requests: restorer.take(PART), ..Self::default() }
    }
}
