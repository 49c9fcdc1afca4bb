//! Gathers the facts about one suspect, and notes which of them its cause rests on.

use std::fmt::Display;
use std::sync::Arc;

use super::store::Store;
use crate::config::Config;
use crate::finding::{Evidence, EvidenceSource, ObjectRef};
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::cluster::{Cluster, EVENTS};
use crate::model::event::Event;
use crate::model::facts::{
    Facts, ManagerWrite, ObjectFacts, Query, Selector, StatusCondition, Unreadable,
};
use crate::model::message::Message;
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::model::versions::{Sample, VersionDiff};

/// A finding with more than this is no longer read.
const MAX_EVIDENCE: usize = 12;

/// Each look-up gives `None` if the facts are awaited or cannot be read, and notes which. So a
/// diagnosis treats `None` as unknown and goes on; it never has to report the reason itself.
pub struct Investigation<'a, 's> {
    store: &'s Store,
    cluster: &'a Cluster,
    index: &'s Index<'a>,
    now: Steady,
    shows_messages: bool,
    is_late: bool,
    failure: Option<(Name, Unreadable)>,
    testimony: Testimony,
}

/// What an investigation adds to its suspicion.
#[derive(Default)]
pub struct Testimony {
    pub evidence: Vec<Evidence>,
    /// A sentence for each thing that could not be read.
    pub unread: Vec<String>,
    /// An answer is due within seconds, so the finding should not start yet.
    pub is_awaited: bool,
}

impl<'a, 's> Investigation<'a, 's> {
    pub fn new(
        store: &'s Store,
        cluster: &'a Cluster,
        index: &'s Index<'a>,
        config: &Config,
        now: Steady,
    ) -> Self {
        let shows_messages = config.evidence.messages;
        Self {
            store,
            cluster,
            index,
            now,
            shows_messages,
            is_late: false,
            failure: None,
            testimony: Testimony::default(),
        }
    }

    /// The object's conditions, phase, writers and listed fields.
    pub fn object(&mut self, entry: Entry) -> Option<ObjectFacts> {
        let object = ObjectRef::from(entry);
        let selector = Selector::Named((*entry.object.name).into());
        let query =
            Query { api: entry.api.clone(), namespace: entry.object.namespace().clone(), selector };
        let Facts::Objects(found) = self.ask(&query, &object)? else { return None };
        let facts = found.iter().find(|facts| facts.uid == entry.object.uid).cloned();
        if facts.is_none() {
            self.note_unread(&object, Unreadable::Gone);
        }
        facts
    }

    /// The selected objects of a resource such as `endpointslices.discovery.k8s.io`. An empty
    /// answer proves that there are none.
    pub fn objects(
        &mut self,
        resource: &str,
        namespace: &str,
        selector: Selector,
    ) -> Option<Arc<[ObjectFacts]>> {
        let what = match namespace {
            "" => resource.to_owned(),
            _ => format!("{resource} in {namespace}"),
        };
        let api = self.api(resource, &what)?;
        match self.ask(&Query { api, namespace: namespace.into(), selector }, &what)? {
            Facts::Objects(objects) => Some(objects),
            _ => None,
        }
    }

    /// The object's latest Event of each reason, newest first.
    pub fn events(&mut self, entry: Entry) -> Option<Arc<[Event]>> {
        let what = format!("The Events of {}", ObjectRef::from(entry));
        let Entry { api: of, object } = entry;
        let selector = Selector::Events(object.uid, of.kind.clone(), (*object.name).into());
        let api = self.api(EVENTS, &what)?;
        match self.ask(&Query { api, namespace: object.namespace().clone(), selector }, &what)? {
            Facts::Events(events) => Some(events),
            _ => None,
        }
    }

    /// The fields that change between the object's versions, as far as they have been compared.
    pub fn versions(
        &mut self,
        api: &Arc<ApiType>,
        namespace: &Name,
        sample: Sample,
    ) -> Option<Arc<VersionDiff>> {
        let object = ObjectRef::new("", &api.kind, namespace, &sample.name);
        let query = Query {
            api: api.clone(),
            namespace: namespace.clone(),
            selector: Selector::Versions(sample),
        };
        match self.ask(&query, &format!("The versions of {object}"))? {
            Facts::Versions(diff) => Some(diff),
            _ => None,
        }
    }

    /// Everything that was asked for has been read. A destructive command needs at least that.
    pub fn is_complete(&self) -> bool {
        self.testimony.unread.is_empty() && !self.testimony.is_awaited
    }

    /// A read has outlasted a finding's wait, and has neither been answered nor failed.
    pub fn is_late(&self) -> bool {
        self.is_late
    }

    /// A resource whose read failed, was unusable or found no room. Its watch is sound, so no gap says that yet.
    pub fn failure(&self) -> Option<&(Name, Unreadable)> {
        self.failure.as_ref()
    }

    /// A controller's words, unless the config keeps them out of the outputs.
    pub fn quote<'m>(&self, message: &'m Message) -> Option<&'m str> {
        message.shown(self.shows_messages)
    }

    pub fn cite_condition(&mut self, entry: Entry, condition: &StatusCondition) {
        let StatusCondition { kind, status, reason, message, since } = condition;
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
        let text = self.with_message(format!("{kind} is {status}{reason}"), message);
        self.cite(EvidenceSource::Condition, entry, text, *since);
    }

    pub fn cite_event(&mut self, event: &Event) {
        let kind = if event.warning { "Warning" } else { "Normal" };
        let source =
            if event.source.is_empty() { String::new() } else { format!(" from {}", event.source) };
        let text = self.with_message(format!("{kind} {}{source}", event.reason), &event.message);
        let about = &event.regarding;
        let object = ObjectRef::new(&about.api_version, &about.kind, &about.namespace, &about.name);
        self.add(EvidenceSource::Event, (object, event.uid), text, event.last);
    }

    pub fn cite_write(&mut self, entry: Entry, write: &ManagerWrite) {
        let part = if write.wrote_status { "its status" } else { "it" };
        self.cite(
            EvidenceSource::Write,
            entry,
            format!("{} wrote {part}", write.manager),
            write.at,
        );
    }

    /// For evidence in our own words. `at` is a time that was seen, never one that was worked out.
    pub fn cite(&mut self, source: EvidenceSource, entry: Entry, text: String, at: Option<Wall>) {
        self.add(source, (entry.into(), entry.object.uid), text, at);
    }

    pub fn finish(self) -> Testimony {
        self.testimony
    }

    /// `uid` is that of the record which holds the evidence: for an Event, its own.
    fn add(
        &mut self,
        source: EvidenceSource,
        (object, uid): (ObjectRef, Uid),
        text: String,
        at: Option<Wall>,
    ) {
        let file = self.store.file_of(uid).map(Name::to_string);
        let evidence = Evidence { source, object, text, at, file };
        let all = &mut self.testimony.evidence;
        if all.len() < MAX_EVIDENCE && !all.contains(&evidence) {
            all.push(evidence);
        }
    }

    fn with_message(&self, lead: String, message: &Message) -> String {
        match self.quote(message) {
            Some(message) => format!("{lead}: {message}"),
            None => lead,
        }
    }

    fn api(&mut self, resource: &str, what: &dyn Display) -> Option<Arc<ApiType>> {
        let api = self.cluster.catalog.types().iter().find(|api| api.resource == resource).cloned();
        if api.is_none() {
            let is_dump = matches!(self.store, Store::Saved(_));
            self.note_unread(
                what,
                if is_dump { Unreadable::NotInDump } else { Unreadable::NotWatched },
            );
        }
        api
    }

    fn ask(&mut self, query: &Query, what: &dyn Display) -> Option<Facts> {
        match self.store.get(query, self.cluster, self.index, self.now) {
            Some(Ok(facts)) => return Some(facts),
            Some(Err(why)) => {
                if matches!(why, Unreadable::Failed | Unreadable::TooMany | Unreadable::Undecodable)
                {
                    self.failure = Some((query.api.resource.clone(), why));
                }
                self.note_unread(what, why);
            }
            None => self.testimony.is_awaited = true,
        }
        None
    }

    fn note_unread(&mut self, what: &dyn Display, why: Unreadable) {
        self.is_late |= why == Unreadable::Waiting;
        let sentence = format!("{what} could not be read: {why}.");
        if !self.testimony.unread.contains(&sentence) {
            self.testimony.unread.push(sentence);
        }
    }
}
