//! What is wrong with the references to one owner, and what can safely be done to each.

use std::sync::Arc;

use super::state::{Incident, is_watched};
use crate::context::Context;
use crate::evidence::Investigation;
use crate::evidence::references::can_own;
use crate::evidence::repairs::{Child, Repairs, Target};
use crate::finding::evidence::{Citation, FullyRead};
use crate::finding::text::text;
use crate::finding::{Confidence, EvidenceSource, ObjectRef};
use crate::model::Name;
use crate::model::catalog::{Access, ApiType, Resolution, split_api_version};
use crate::model::cluster::Cluster;
use crate::model::coverage::{GapReason, SyncState};
use crate::model::facts::Unreadable;
use crate::model::object::OwnerRef;
use crate::model::ownership::{Owner, Verdict};
use crate::model::table::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    UnresolvableType,
    NamespacedOwner,
    OtherNamespace,
    WrongIdentity,
}

#[derive(Clone, Copy, Debug)]
pub enum OwnerState<'a> {
    Alive(Entry<'a>),
    /// The children have another owner, or they would be orphans.
    Gone(Option<&'a Arc<ApiType>>),
    /// With the type that is probably meant, and why its objects cannot be seen.
    Unseen(Option<(&'a Arc<ApiType>, Unreadable)>),
}

/// The references to one owner that have the same fault.
pub struct Broken<'a> {
    pub cluster: &'a Cluster,
    pub fault: Fault,
    pub owner: OwnerState<'a>,
    pub first: Child<'a>,
    pub children: Vec<Child<'a>>,
    /// The children that no reference could tie to this owner, because of where they are.
    pub out_of_reach: Vec<Child<'a>>,
    pub repairs: Repairs<'a>,
    pub read: Option<FullyRead>,
}

/// The children that the collector deleted under one living owner.
pub struct Collected<'i> {
    pub incident: &'i Incident,
    pub child: &'i ObjectRef,
    pub reference: &'i OwnerRef,
    /// The owner's type, as kubectl takes it.
    pub resource: Name,
}

impl<'a> Broken<'a> {
    pub fn diagnose(
        fault: Fault,
        owner: Owner<'a>,
        first: Child<'a>,
        children: Vec<Child<'a>>,
        investigation: &mut Investigation<'a, '_>,
    ) -> Self {
        let context = investigation.context;
        let cluster = context.cluster;
        let owner = match owner {
            Owner::Alive(owner) => OwnerState::Alive(owner),
            Owner::Gone(api) => OwnerState::Gone(api),
            Owner::Unknown => OwnerState::Unseen(
                meant_type(first, cluster).map(|api| (api, why_unseen(api, &context))),
            ),
        };
        let (in_reach, out_of_reach): (Vec<Child>, Vec<Child>) =
            children.iter().partition(|(child, _)| owner.can_reach(child.object.namespace()));
        let removable = |children: &[Child<'a>]| {
            children.iter().copied().filter(|child| survives_removal(*child, cluster)).collect()
        };
        let repairs = match owner {
            // A corrected reference would get the children deleted at once.
            OwnerState::Alive(owner) if owner.object.deletion.is_some() => Repairs::default(),
            OwnerState::Alive(owner) => Repairs {
                target: Some(owner.into()),
                to_correct: in_reach,
                to_remove: removable(&out_of_reach),
            },
            // A dump is not taken in one instant, so it cannot prove that the owner is gone.
            OwnerState::Gone(_) if context.is_offline() => Repairs::default(),
            OwnerState::Gone(_) => {
                Repairs { to_remove: removable(&children), ..Repairs::default() }
            }
            OwnerState::Unseen(meant) => {
                match meant.and_then(|(api, _)| presumed(api, &in_reach)) {
                    Some(target) => Repairs {
                        target: Some(target),
                        to_correct: in_reach,
                        to_remove: Vec::new(),
                    },
                    None => Repairs::default(),
                }
            }
        };
        investigation.cite_reference(first.0, first.1);
        investigation.cite_reference_writer(first.0, first.1);
        if let Some(&(child, reference)) = out_of_reach.first() {
            investigation.cite_reference(child, reference);
        }
        match owner {
            OwnerState::Alive(owner) => investigation.cite_owner(owner),
            OwnerState::Unseen(Some((api, why))) => investigation.note_unread(&api.resource, why),
            OwnerState::Gone(_) | OwnerState::Unseen(None) => {}
        }
        let read = investigation.fully_read();
        Self { cluster, fault, owner, first, children, out_of_reach, repairs, read }
    }

    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.children.iter().map(|(child, _)| *child).collect()
    }

    pub fn named_owner(&self) -> ObjectRef {
        match self.owner {
            OwnerState::Alive(owner) => owner.into(),
            _ => ObjectRef::named_by(self.first.1, ""),
        }
    }
}

impl<'i> Collected<'i> {
    pub fn diagnose(incident: &'i Incident, investigation: &mut Investigation) -> Option<Self> {
        let (child, reference) = (incident.children.first()?, incident.meta.owners.first()?);
        let (source, sign) = match incident.confidence {
            Confidence::Observed => (EvidenceSource::Field, "The watch showed its deletion"),
            _ if is_watched(child, &investigation.context) => {
                (EvidenceSource::Event, "Warning OwnerRefInvalidNamespace, and it is gone now")
            }
            _ => (
                EvidenceSource::Event,
                "Warning OwnerRefInvalidNamespace, after which the collector deletes a child that has no other owner. Its type is not in view",
            ),
        };
        let at = incident.first_child_at.unwrap_or(incident.first);
        investigation.cite(source, child.clone(), sign, Some(at));
        investigation.cite_reference(child.clone(), reference);
        investigation.cite_reference_writer(child.clone(), reference);
        let owner = &incident.owner;
        investigation.add(Citation {
            source: EvidenceSource::Field,
            object: owner.clone(),
            text: text!("It exists, with uid " {owner.uid}),
            at: None,
            file: None,
        });
        let catalog = &investigation.context.cluster.catalog;
        let resource = match catalog.resolve(&owner.api_version, &owner.kind) {
            Resolution::Served(api) => api.resource.clone(),
            Resolution::Unserved | Resolution::Unknown => owner.kind.to_lowercase().into(),
        };
        Some(Self { incident, child, reference, resource })
    }
}

impl OwnerState<'_> {
    /// Whether any reference from that namespace could name it.
    pub fn can_reach(self, namespace: &str) -> bool {
        match self {
            Self::Alive(owner) => can_own(owner, namespace),
            Self::Gone(Some(api)) | Self::Unseen(Some((api, _))) => {
                !(api.namespaced && namespace.is_empty())
            }
            Self::Gone(None) | Self::Unseen(None) => true,
        }
    }
}

/// The one type that discovery offers for the reference's kind, among those that are not in view.
fn meant_type<'a>((child, reference): Child, cluster: &'a Cluster) -> Option<&'a Arc<ApiType>> {
    let catalog = &cluster.catalog;
    if let Resolution::Served(api) = catalog.resolve(&reference.api_version, &reference.kind) {
        return Some(api);
    }
    let is_unseen = |api: &ApiType| {
        let namespace = if api.namespaced { child.object.namespace().as_str() } else { "" };
        api.access != Access::CreateOnly && !cluster.coverage.is_listed(&api.resource, namespace)
    };
    let mut candidates: Vec<_> =
        catalog.answering_to(&reference.kind).filter(|api| is_unseen(api)).collect();
    if candidates.len() > 1 {
        let (group, _) = split_api_version(&reference.api_version);
        candidates.retain(|api| api.group == group || api.group == reference.api_version);
    }
    (candidates.len() == 1).then(|| candidates[0])
}

fn why_unseen(api: &ApiType, context: &Context) -> Unreadable {
    if context.is_offline() {
        return Unreadable::NotInDump;
    }
    let mut watches = context.cluster.coverage.iter();
    let watch = watches.find(|(resource, _, state)| **resource == api.resource && !state.listed);
    match watch.map(|(_, _, state)| &state.sync) {
        Some(SyncState::Blind(GapReason::Forbidden, _)) => Unreadable::Forbidden,
        Some(SyncState::Blind(GapReason::Unavailable | GapReason::Unauthorized, _)) => {
            Unreadable::Failed
        }
        Some(SyncState::Syncing) => Unreadable::Waiting,
        _ => Unreadable::NotWatched,
    }
}

/// Where the owner must be for the references to work, if the children agree on that.
fn presumed<'a>(api: &'a ApiType, children: &[Child<'a>]) -> Option<Target<'a>> {
    let place = |&(child, reference): &Child<'a>| -> (&'a str, &'a str) {
        (if api.namespaced { child.object.namespace().as_str() } else { "" }, &reference.name)
    };
    let first = children.first()?;
    let (namespace, name) = place(first);
    let agree = children.iter().all(|child| place(child) == (namespace, name));
    agree.then(|| Target { api, namespace, name, uid: first.1.uid_text() })
}

/// A faulty reference keeps the collector away. Without it, the child's other owners decide.
fn survives_removal((child, reference): Child, cluster: &Cluster) -> bool {
    let others = child.object.meta.owners.iter().filter(|other| *other != reference);
    let mut verdicts = others.map(|other| cluster.verdict(child.object.namespace(), other));
    verdicts.clone().any(|verdict| matches!(verdict, Verdict::Present(_)))
        || verdicts.all(|verdict| matches!(verdict, Verdict::Frozen(_, Owner::Alive(_))))
}
