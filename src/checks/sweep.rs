//! One pass over the model, and what a check reports in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;

use super::advice::related;
use super::reads::Reads;
use super::{Context, Proof, dump_advice};
use crate::evidence::{Investigation, Store, Testimony};
use crate::finding::descriptor::Descriptor;
use crate::finding::snapshot::Counters;
use crate::finding::{Finding, ObjectRef, Role};
use crate::model::catalog::ApiType;
use crate::model::cluster::{Cluster, NAMESPACES};
use crate::model::coverage::{Gap, GapReason};
use crate::model::facts::Unreadable;
use crate::model::object::SharedMeta;
use crate::model::ownership::Index;
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;
use crate::model::{Name, stable_hash};

/// Where suspicions go, one at a time, so that a flood of them is never held whole.
pub type Sink<'s> = dyn FnMut(Suspicion, &Context, &Index, &mut Reads) + 's;

pub struct Sweep<'a, 's> {
    pub context: Context<'a>,
    pub index: &'s Index<'a>,
    pub counters: &'s mut Counters,
    pub reads: &'s mut Reads,
    evidence: &'s Store,
    /// Workloads whose events a rollout storm explains.
    pub storming: HashSet<Uid>,
    /// Events that a finding cites as its evidence, by their object and reason.
    pub cited_events: HashSet<(Uid, Name)>,
    /// By the resource whose reads were missing for a verdict.
    pub gaps: BTreeMap<Name, Gap>,
    sink: &'s mut Sink<'s>,
    wake: Option<Steady>,
}

impl<'a, 's> Sweep<'a, 's> {
    pub fn new(
        context: Context<'a>,
        index: &'s Index<'a>,
        counters: &'s mut Counters,
        reads: &'s mut Reads,
        evidence: &'s Store,
        sink: &'s mut Sink<'s>,
    ) -> Self {
        Self {
            context,
            index,
            counters,
            reads,
            evidence,
            storming: HashSet::new(),
            cited_events: HashSet::new(),
            gaps: BTreeMap::new(),
            sink,
            wake: None,
        }
    }

    /// One for each suspicion, which takes it back with [`Suspicion::conclude`]. Each look-up may
    /// cost a request, so open it only for what is already overdue.
    pub fn investigate(&self) -> Investigation<'a, 's> {
        let Context { cluster, config, now, .. } = self.context;
        Investigation::new(self.evidence, cluster, self.index, config, now.steady)
    }

    pub fn report(&mut self, mut suspicion: Suspicion) {
        let Explained { events, storming } = std::mem::take(&mut suspicion.explains);
        if !(events.is_empty() && storming.is_empty() || self.is_ignored(&suspicion)) {
            self.cited_events.extend(events);
            self.storming.extend(storming);
        }
        let finding = &mut suspicion.finding;
        finding.namespaces.insert(finding.namespace.clone());
        finding.namespaces.remove("");
        if self.context.is_offline() {
            dump_advice::adapt(finding, &self.context, self.index, self.evidence);
        }
        (self.sink)(suspicion, &self.context, self.index, self.reads);
    }

    /// For an investigation that led to no suspicion. If a read failed, that is no proof of health,
    /// and opens a gap. `subjects` is a plural such as `webhooks`. Returns whether it did.
    pub fn note_unjudged(&mut self, subjects: &str, investigation: &Investigation) -> bool {
        let Some((resource, why)) = investigation.failure() else { return false };
        let reason = match why {
            Unreadable::TooMany => GapReason::Capped,
            Unreadable::Undecodable => GapReason::UndecodableObject,
            _ => GapReason::Unavailable,
        };
        let detail =
            format!("some could not be read, since {why}; so not all {subjects} are judged");
        self.gaps.insert(resource.clone(), Gap::new(resource.as_str(), reason, detail));
        true
    }

    /// Whether that moment has come. If not, there will be a sweep when it does.
    pub fn has_passed(&mut self, moment: Steady) -> bool {
        let passed = moment <= self.context.now.steady;
        if !passed {
            self.wake = Some(self.wake.map_or(moment, |earlier| earlier.min(moment)));
        }
        passed
    }

    /// Whether `span` has gone by since one of the server's timestamps.
    pub fn is_older(&mut self, since: Wall, span: Duration) -> bool {
        self.has_passed(self.context.now.steady_at(since).plus(span))
    }

    pub fn next_wake(&self) -> Option<Steady> {
        self.wake
    }
}

/// Something that a check holds to be wrong now. The ledger decides when it becomes a finding.
pub struct Suspicion {
    pub key: u64,
    pub finding: Finding,
    /// How long it must last.
    pub settle: Duration,
    /// When it began, where the cluster's own timestamps tell. For what is found at the start,
    /// it counts towards `settle`.
    pub began: Option<Wall>,
    /// False while the check would rather wait. One that already fires goes on.
    pub may_start: bool,
    /// Its diagnosis is incomplete for a few seconds, so it neither starts nor changes.
    pub awaits_evidence: bool,
    /// An incident that has expired. If it never fired, as when it happened while Plumbline was
    /// down, it goes straight into the history.
    pub has_expired: bool,
    /// Resources, each with a namespace or none, without whose current view it is frozen.
    pub basis: Vec<(Name, Name)>,
    /// Must hold, in this order, before it starts. The last is read again while it lasts.
    pub proofs: Vec<Proof>,
    /// The object's metadata and its workload's, for team labels and ignore rules.
    pub metas: Vec<Arc<SharedMeta>>,
    /// It covers many namespaces, so that no one of them may ignore it or claim it for a team.
    pub cluster_wide: bool,
    pub explains: Explained,
    /// The id of the finding that it would be a part of if its fault were more widespread.
    pub wider_id: Option<String>,
}

/// What later checks leave to a suspicion's finding, unless that is ignored.
#[derive(Default)]
pub struct Explained {
    /// For [`Sweep::cited_events`].
    pub events: Vec<(Uid, Name)>,
    /// For [`Sweep::storming`].
    pub storming: Vec<Uid>,
}

fn key_of(check: &str, identity: &[&str]) -> u64 {
    stable_hash([&[check], identity].concat().join("\0").as_bytes())
}

impl Suspicion {
    /// `identity` must name the cause the same way in every process.
    pub fn new(
        check: &Descriptor,
        reason: &'static str,
        identity: &[&str],
        object: ObjectRef,
    ) -> Self {
        let key = key_of(check.name, identity);
        let namespace = if object.kind == "Namespace" { &object.name } else { &object.namespace };
        let finding = Finding {
            id: Finding::id_of(key),
            check: check.name,
            reason,
            namespace: namespace.clone(),
            object,
            count: 1,
            ..Finding::default()
        };
        Self {
            key,
            finding,
            settle: Duration::ZERO,
            began: None,
            may_start: true,
            awaits_evidence: false,
            has_expired: false,
            basis: Vec::new(),
            proofs: Vec::new(),
            metas: Vec::new(),
            cluster_wide: false,
            explains: Explained::default(),
            wider_id: None,
        }
    }

    /// Makes it one part of what it stood for. A rule or a baseline with its former id still applies.
    pub fn narrow(&mut self, identity: &[&str]) {
        self.key = key_of(self.finding.check, identity);
        self.wider_id = Some(std::mem::replace(&mut self.finding.id, Finding::id_of(self.key)));
    }

    /// Those by which a rule can name it.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.finding.id.as_str()).chain(self.wider_id.as_deref())
    }

    /// A suspicion about an object in the model, which rests on that object's view.
    pub fn about(
        check: &Descriptor,
        reason: &'static str,
        identity: &[&str],
        entry: Entry,
        cluster: &Cluster,
    ) -> Self {
        let mut suspicion = Self::new(check, reason, identity, entry.into());
        suspicion.metas = metas(cluster, entry.object);
        suspicion.rests_on(entry.api, entry.object.namespace());
        suspicion
    }

    /// Takes over the evidence, and holds the finding back while more is about to arrive.
    pub fn conclude(&mut self, investigation: Investigation) {
        let Testimony { evidence, unread, is_awaited } = investigation.finish();
        self.finding.evidence.extend(evidence);
        self.finding.evidence.sort_by_key(|evidence| evidence.source);
        self.finding.unread_evidence.extend(unread);
        self.awaits_evidence |= is_awaited;
    }

    /// Makes it stand for all of these objects, of which its own is the first.
    pub fn covers(&mut self, entries: &[Entry]) {
        self.finding.count = entries.len() as u64;
        self.finding.related.extend(related(Role::Sibling, entries.iter().skip(1).copied()));
        self.spans(entries);
    }

    /// Makes it rest on these objects' views, and notes if they lie in several namespaces.
    pub fn spans(&mut self, entries: &[Entry]) {
        for entry in entries {
            let home = if entry.api.resource == NAMESPACES {
                &*entry.object.name
            } else {
                entry.object.namespace()
            };
            self.cluster_wide |= !home.is_empty() && home != self.finding.namespace;
            if !self.finding.concerns(home) {
                self.finding.namespaces.insert(home.to_owned());
            }
        }
        for entry in entries {
            let namespace = if self.cluster_wide { &Name::new() } else { entry.object.namespace() };
            self.rests_on(entry.api, namespace);
        }
    }

    pub fn rests_on(&mut self, api: &ApiType, namespace: &Name) {
        self.rests_on_resource(&api.resource, if api.namespaced { namespace } else { "" });
    }

    pub fn rests_on_resource(&mut self, resource: impl Into<Name>, namespace: &str) {
        let view = (resource.into(), namespace.into());
        if !self.basis.contains(&view) {
            self.basis.push(view);
        }
    }
}

/// An object's metadata, then that of each controller above it.
pub fn metas(cluster: &Cluster, object: &crate::model::object::Object) -> Vec<Arc<SharedMeta>> {
    let above = cluster.controllers(object).map(|entry| entry.object);
    std::iter::once(object).chain(above).map(|it| it.meta.clone()).collect()
}
