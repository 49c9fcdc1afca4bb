//! What is wrong with the references to one owner, and what can safely be done to each.

use std::sync::Arc;

use crate::checks::Context;
use crate::checks::repairs::{Child, Repairs, Target};
use crate::finding::ObjectRef;
use crate::model::catalog::{Access, ApiType, Resolution, split_api_version};
use crate::model::cluster::Cluster;
use crate::model::coverage::{GapReason, SyncState};
use crate::model::facts::Unreadable;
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

pub struct Diagnosis<'a> {
    pub fault: Fault,
    pub owner: OwnerState<'a>,
    pub first: Child<'a>,
    pub children: Vec<Child<'a>>,
    /// The children that no reference could tie to this owner, because of where they are.
    pub out_of_reach: Vec<Child<'a>>,
    pub repairs: Repairs<'a>,
}

impl Fault {
    pub fn reason(self) -> &'static str {
        match self {
            Self::UnresolvableType => "unresolvable-type",
            Self::WrongIdentity => "wrong-identity",
            Self::OtherNamespace | Self::NamespacedOwner => "wrong-scope",
        }
    }
}

impl<'a> Diagnosis<'a> {
    pub fn new(
        fault: Fault,
        owner: Owner<'a>,
        first: Child<'a>,
        children: Vec<Child<'a>>,
        context: &Context<'a>,
    ) -> Self {
        let cluster = context.cluster;
        let owner = match owner {
            Owner::Alive(owner) => OwnerState::Alive(owner),
            Owner::Gone(api) => OwnerState::Gone(api),
            Owner::Unknown => OwnerState::Unseen(
                meant_type(first, cluster).map(|api| (api, why_unseen(api, context))),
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
        Self { fault, owner, first, children, out_of_reach, repairs }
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

impl OwnerState<'_> {
    fn can_reach(self, namespace: &str) -> bool {
        match self {
            Self::Alive(owner) => crate::checks::references::can_own(owner, namespace),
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
