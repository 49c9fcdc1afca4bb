//! Gathers the facts about one suspect, and notes which of them its cause rests on.

use std::fmt::Display;
use std::sync::Arc;

use super::store::Store;
use crate::activity::{Activity, Trace};
use crate::context::Context;
use crate::finding::evidence::{Citation, Citations, FullyRead};
use crate::finding::text::{Text, text};
use crate::finding::{EvidenceSource, ObjectRef};
use crate::k8s::resources::EVENTS;
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::event::Event;
use crate::model::facts::{
    Facts, InvolvedObject, Labels, ManagerWrite, ObjectFacts, Query, Selector, StatusCondition,
    Unreadable,
};
use crate::model::ownership::Index;
use crate::model::request::Caller;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::model::versions::{Sample, VersionDiff};

/// A finding with more than this is no longer read.
const MAX_EVIDENCE: usize = 12;

/// Each look-up gives `None` if the facts are awaited or cannot be read, and notes which. So a
/// diagnosis treats `None` as unknown and goes on; it never has to report the reason itself.
pub struct Investigation<'a, 's> {
    pub context: Context<'a>,
    pub index: &'s Index<'a>,
    pub activity: &'s Activity,
    store: &'s Store,
    is_late: bool,
    failure: Option<(Name, Unreadable)>,
    citations: Citations,
}

impl<'a, 's> Investigation<'a, 's> {
    pub fn new(
        store: &'s Store,
        context: Context<'a>,
        index: &'s Index<'a>,
        activity: &'s Activity,
    ) -> Self {
        let citations = Citations::default();
        Self { store, context, index, activity, is_late: false, failure: None, citations }
    }

    /// One that has asked for nothing yet, for another suspect.
    pub fn another(&self) -> Self {
        Self { is_late: false, failure: None, citations: Citations::default(), ..*self }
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

    /// Only the hashes of its labels, which a dump keeps of more objects.
    pub fn labels(&mut self, entry: Entry) -> Option<Labels> {
        let kept = match self.store {
            Store::Dump(dump) => dump.labels(entry.object.uid).cloned(),
            Store::Live(_) => None,
        };
        kept.or_else(|| Some(self.object(entry)?.labels.into()))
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
        let selector = Selector::Events(Arc::new(InvolvedObject {
            uid: object.uid,
            kind: of.kind.clone(),
            name: (*object.name).into(),
        }));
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
            selector: Selector::Versions(Arc::new(sample)),
        };
        match self.ask(&query, &format!("The versions of {object}"))? {
            Facts::Versions(diff) => Some(diff),
            _ => None,
        }
    }

    /// Follows a request's caller on to its pod, workload and image.
    pub fn trace(&self, caller: &Caller) -> Trace {
        self.activity.callers.trace(caller, &self.context)
    }

    /// `None` unless everything that was asked for has been read.
    pub fn fully_read(&self) -> Option<FullyRead> {
        self.citations.fully_read()
    }

    /// An answer is due within seconds.
    pub fn is_awaited(&self) -> bool {
        self.citations.is_awaited
    }

    /// A read has outlasted a finding's wait, and has neither been answered nor failed.
    pub fn is_late(&self) -> bool {
        self.is_late
    }

    /// A resource whose read failed, was unusable or found no room. Its watch is sound, so no gap says that yet.
    pub fn failure(&self) -> Option<&(Name, Unreadable)> {
        self.failure.as_ref()
    }

    pub fn cite_condition(&mut self, entry: Entry, condition: &StatusCondition) {
        let StatusCondition { kind, status, reason, message, since } = condition;
        let reason = (!reason.is_empty()).then(|| text!(" (" {reason} ")"));
        let text = text!({kind} " is " {status} {reason} {text!(": " {message}).beside(message)});
        self.cite(EvidenceSource::Condition, entry, text, *since);
    }

    /// Reads the object for its condition of that type, and cites and returns it.
    pub fn cite_condition_named(&mut self, entry: Entry, kind: &str) -> Option<StatusCondition> {
        let condition = self.object(entry)?.condition(kind)?.clone();
        self.cite_condition(entry, &condition);
        Some(condition)
    }

    pub fn cite_field(&mut self, entry: Entry, text: impl Into<Text>) {
        self.cite(EvidenceSource::Field, entry, text, None);
    }

    pub fn cite_event(&mut self, event: &Event) {
        let Event { regarding: about, reason, source, message, .. } = event;
        let kind = if event.warning { "Warning" } else { "Normal" };
        let source = (!source.is_empty()).then(|| text!(" from " {source}));
        let text = text!({kind} " " {reason} {source} {text!(": " {message}).beside(message)});
        let object = ObjectRef::from(about);
        let file = self.file_of(event.uid);
        self.add(Citation { source: EvidenceSource::Event, object, text, at: event.last, file });
    }

    pub fn cite_write(&mut self, entry: Entry, write: &ManagerWrite) {
        let part = if write.wrote_status { "its status" } else { "it" };
        self.cite(EvidenceSource::Write, entry, text!({write.manager} " wrote " {part}), write.at);
    }

    /// For evidence in our own words. `at` is a time that was seen, never one that was worked out.
    pub fn cite(
        &mut self,
        source: EvidenceSource,
        about: impl Into<ObjectRef>,
        text: impl Into<Text>,
        at: Option<Wall>,
    ) {
        let object: ObjectRef = about.into();
        let is_saved = self.context.is_offline() && !object.uid.is_empty();
        let file = is_saved.then(|| self.file_of(Uid::of(&object.uid))).flatten();
        self.add(Citation { source, object, text: text.into(), at, file });
    }

    /// The file of a dump that holds this object or Event.
    pub fn file_of(&self, uid: Uid) -> Option<Name> {
        self.store.file_of(uid).cloned()
    }

    pub fn add(&mut self, citation: Citation) {
        let all = &mut self.citations.cited;
        if all.len() < MAX_EVIDENCE && !all.contains(&citation) {
            all.push(citation);
        }
    }

    /// Takes over what another has cited and missed, for a finding that covers several suspects.
    pub fn absorb(&mut self, Citations { cited, mut unread, is_awaited }: Citations) {
        self.citations.cited.extend(cited);
        unread.retain(|sentence| !self.citations.unread.contains(sentence));
        self.citations.unread.extend(unread);
        self.citations.is_awaited |= is_awaited;
    }

    /// Takes over from another only that an answer is due.
    pub fn wait_with(&mut self, other: &Self) {
        self.citations.is_awaited |= other.citations.is_awaited;
    }

    pub fn finish(self) -> Citations {
        self.citations
    }

    fn api(&mut self, resource: &str, what: &dyn Display) -> Option<Arc<ApiType>> {
        let api = self
            .context
            .cluster
            .catalog
            .types()
            .iter()
            .find(|api| api.resource == resource)
            .cloned();
        if api.is_none() {
            let is_dump = matches!(self.store, Store::Dump(_));
            self.note_unread(
                what,
                if is_dump { Unreadable::NotInDump } else { Unreadable::NotWatched },
            );
        }
        api
    }

    fn ask(&mut self, query: &Query, what: &dyn Display) -> Option<Facts> {
        match self.store.get(query, self.context.cluster, self.index, self.context.now.steady) {
            Some(Ok(facts)) => return Some(facts),
            Some(Err(why)) => {
                if matches!(why, Unreadable::Failed | Unreadable::TooMany | Unreadable::Undecodable)
                {
                    self.note_failure(query.api.resource.clone(), why);
                }
                self.note_unread(what, why);
            }
            None => self.citations.is_awaited = true,
        }
        None
    }

    /// See [`Self::failure`].
    pub fn note_failure(&mut self, resource: Name, why: Unreadable) {
        self.failure = Some((resource, why));
    }

    /// For what the diagnosis needs, and knows without asking that it cannot read.
    pub fn note_unread(&mut self, what: &dyn Display, why: Unreadable) {
        self.is_late |= why == Unreadable::Waiting;
        let sentence = format!("{what} could not be read: {why}.");
        if !self.citations.unread.contains(&sentence) {
            self.citations.unread.push(sentence);
        }
    }
}
