//! For the checks that still write their findings themselves.
#![allow(dead_code, reason = "it goes with the last of them")]

use std::sync::Arc;
use std::time::Duration;

use super::advice::related;
use crate::evidence::Investigation;
use crate::finding::descriptor::Descriptor;
use crate::finding::explanation::{Citations, Explanation};
use crate::finding::{Finding, ObjectRef, Role};
use crate::k8s::resources::NAMESPACES;
use crate::model::Name;
use crate::model::catalog::ApiType;
use crate::model::cluster::Cluster;
use crate::model::object::SharedMeta;
use crate::model::table::Entry;
use crate::model::time::Wall;
use crate::model::uid::Uid;
use crate::sweep::{self, Proof, Suspect, Sweep, Symptom, Timing, key_of};

impl Sweep<'_, '_> {
    pub fn report_written(&mut self, old: Suspicion) -> bool {
        let mut finding = old.finding;
        finding.namespaces.insert(finding.namespace.clone());
        finding.namespaces.remove("");
        let timing = match finding.expires {
            _ if old.has_expired => Timing::Expired(finding.expires.unwrap_or_default()),
            _ if !old.settle.is_zero() => Timing::Settles(old.settle),
            expires => Timing::Happened { expires },
        };
        let suspect = Suspect {
            check: finding.check,
            key: old.key,
            wider_key: old.wider_id.and_then(|id| u64::from_str_radix(&id, 16).ok()),
            object: finding.object.clone(),
            namespace: finding.namespace.clone(),
            namespaces: finding.namespaces.clone(),
            cluster_wide: old.cluster_wide,
            count: finding.count,
            related: finding.related.clone(),
            file: None,
            timing,
            began: old.began,
            ended: None,
            may_start: old.may_start,
            metas: old.metas,
            basis: old.basis,
            proofs: old.proofs,
        };
        let (severity, actors) = (finding.severity, finding.actors.clone());
        let suspicion = sweep::Suspicion {
            suspect,
            reason: finding.reason,
            explanation: Explanation {
                severity,
                actors,
                summary: finding.summary.clone().into(),
                cause: finding.cause.clone().into(),
                short_cause: finding.short_cause.clone().into(),
                fix: match finding.fix.command.clone() {
                    Some(it) => {
                        crate::finding::fix::Advice::look(finding.fix.text.clone(), it.into())
                    }
                    None => crate::finding::fix::Advice::without_command(finding.fix.text.clone()),
                },
                ..Explanation::default()
            },
            citations: Citations { is_awaited: old.awaits_evidence, ..Citations::default() },
            tags: Default::default(),
            written: Some(Box::new(finding)),
        };
        let events = old.explains.events.into_iter().map(|(uid, why)| Symptom::Events(uid, why));
        let churn = old.explains.storming.into_iter().map(Symptom::Churn);
        self.hand_over(suspicion, events.chain(churn).collect())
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

    /// A suspicion about an object in the model, which rests on that object's view.
    pub fn about(
        check: &Descriptor,
        reason: &'static str,
        identity: &[&str],
        entry: Entry,
        cluster: &Cluster,
    ) -> Self {
        let mut suspicion = Self::new(check, reason, identity, entry.into());
        suspicion.metas = cluster.metas_above(entry.object);
        suspicion.rests_on(entry.api, entry.object.namespace());
        suspicion
    }

    /// Takes over the evidence, and holds the finding back while more is about to arrive.
    pub fn conclude(&mut self, investigation: Investigation) {
        let audience = investigation.context.audience();
        let citations = investigation.finish();
        let evidence = citations.render(audience);
        let Citations { unread, is_awaited, .. } = citations;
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
