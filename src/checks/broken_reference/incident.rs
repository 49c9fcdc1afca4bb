//! One finding for the children that the collector deleted under one living owner.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::CHECK;
use crate::checks::Suspicion;
use crate::checks::advice::{fix, kubectl_on, related};
use crate::checks::references::{as_evidence, can_own, name_writer, why_misdirected};
use crate::finding::{
    Confidence, Evidence, EvidenceSource, Fix, MAX_RELATED, ObjectRef, Role, Severity,
};
use crate::format::{agree, and_others};
use crate::model::catalog::Catalog;
use crate::model::object::{OwnerRef, SharedMeta};
use crate::model::table::Entry;
use crate::model::time::{Steady, Wall};
use crate::model::uid::Uid;

const MAX_HEARD_OF: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Deletion {
    pub child: ObjectRef,
    pub meta: Arc<SharedMeta>,
    pub created: Option<Wall>,
    pub at: Wall,
    #[serde(skip)]
    pub noticed: Option<Steady>,
    /// Known only from the collector's Event, so the child may still exist.
    pub hearsay: Option<Uid>,
}

#[derive(Clone, Copy)]
pub enum Mistake {
    /// The uid is right, and the type, name or namespace is not.
    Misdirected,
    StaleUid,
}

/// The owner may be gone before the finding ends, so what is said of it is kept.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub children: Vec<ObjectRef>,
    /// The children that are known only from the collector's Events.
    pub heard_of: BTreeSet<Uid>,
    pub count: u64,
    pub meta: Arc<SharedMeta>,
    pub owner: ObjectRef,
    pub why: String,
    pub fix: Fix,
    pub evidence: Vec<Evidence>,
    pub confidence: Confidence,
    pub first: Wall,
    pub last: Wall,
}

impl Incident {
    pub fn new(
        deletion: &Deletion,
        reference: &OwnerRef,
        owner: Entry,
        mistake: Mistake,
        catalog: &Catalog,
    ) -> Self {
        let namespace = &deletion.meta.namespace;
        let why = match mistake {
            Mistake::Misdirected => why_misdirected(catalog, reference, owner, namespace),
            Mistake::StaleUid => format!(
                "it has the uid {}, while the owner of that name has {}, as after a restore or a re-creation",
                reference.uid_text(),
                owner.object.uid_text()
            ),
        };
        let advice = if can_own(owner, namespace) {
            "Create the child again with the owner's present apiVersion, kind, name and uid, and fix whatever writes the reference. The command prints those four. Until then every such child is deleted as it appears."
        } else {
            "Create the child again without this reference, and have the owner's controller clean up through a finalizer or a label instead. Until then every such child is deleted as it appears."
        };
        let identity = ["-o", "jsonpath={.apiVersion} {.kind} {.metadata.name} {.metadata.uid}"];
        let is_hearsay = deletion.hearsay.is_some();
        Self {
            children: Vec::new(),
            heard_of: BTreeSet::new(),
            count: 0,
            meta: deletion.meta.clone(),
            owner: owner.into(),
            why,
            fix: fix(advice, kubectl_on("get", owner, &identity)),
            evidence: evidence(deletion, reference, owner),
            confidence: if is_hearsay { Confidence::Inferred } else { Confidence::Observed },
            first: deletion.at,
            last: deletion.at,
        }
    }

    pub fn add(&mut self, deletion: &Deletion) {
        // Each list brings the collector's Events again, for children that are already counted.
        if let Some(child) = deletion.hearsay {
            let is_full = self.heard_of.len() >= MAX_HEARD_OF;
            let may_be_counted = self.confidence == Confidence::Observed || is_full;
            if self.heard_of.contains(&child) || (may_be_counted && deletion.at <= self.last) {
                return;
            }
            self.heard_of.extend(Some(child).filter(|_| !is_full));
        }
        self.count += 1;
        self.first = self.first.min(deletion.at);
        self.last = self.last.max(deletion.at);
        if self.children.len() <= MAX_RELATED {
            self.children.push(deletion.child.clone());
        }
    }

    pub fn suspicion(&self, hold: Duration) -> Option<Suspicion> {
        let (child, others) = self.children.split_first()?;
        let reference = self.meta.owners.first()?;
        let reason = "deleted-by-collector";
        let mut suspicion =
            Suspicion::new(&CHECK, reason, &[reason, &reference.uid_text()], child.clone());
        suspicion.began = Some(self.first);
        suspicion.metas = vec![self.meta.clone()];
        let finding = &mut suspicion.finding;
        finding.severity = Severity::Critical;
        finding.confidence = self.confidence;
        finding.count = self.count;
        finding.expires = Some(self.last + hold);
        let (children, owner) = (and_others(child, self.count, "object"), &self.owner);
        finding.summary = format!(
            "The garbage collector deleted {children} although {} owner, {owner}, is alive.",
            agree(self.count, "its", "their")
        );
        finding.cause = format!(
            "The owner reference is wrong: {}. The collector took the owner for gone.",
            self.why
        );
        finding.short_cause = format!("faulty reference to {} {}", owner.kind, owner.name);
        finding.related.push(owner.clone().in_role(Role::Owner));
        finding.related.extend(related(Role::Sibling, others.iter().cloned()));
        name_writer(finding, reference);
        finding.evidence = self.evidence.clone();
        finding.fix = self.fix.clone();
        Some(suspicion)
    }
}

fn evidence(deletion: &Deletion, reference: &OwnerRef, owner: Entry) -> Vec<Evidence> {
    let of_child = |source, text, at| Evidence {
        source,
        object: deletion.child.clone(),
        text,
        at,
        file: None,
    };
    let (source, sign) = match deletion.hearsay {
        Some(_) => (EvidenceSource::Event, "Warning OwnerRefInvalidNamespace, and it is gone now"),
        None => (EvidenceSource::Field, "The watch showed its deletion"),
    };
    let written = reference.writer.as_ref().map(|writer| {
        of_child(EvidenceSource::Write, format!("{writer} wrote its owner reference"), None)
    });
    let alive = format!("It exists, with uid {}", owner.object.uid_text());
    let mut evidence = vec![
        of_child(source, sign.to_owned(), Some(deletion.at)),
        of_child(EvidenceSource::Field, as_evidence(reference), None),
        Evidence { object: owner.into(), ..of_child(EvidenceSource::Field, alive, None) },
    ];
    evidence.extend(written);
    evidence.sort_by_key(|evidence| evidence.source);
    evidence
}
